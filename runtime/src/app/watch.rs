//! Notices when files have changed and then stopped changing.
//!
//! It polls what each path leads to. That treats in-place writes, renames, delete-then-create and
//! swapped symlinks alike, and works on mounts that send no events.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub const INTERVAL: Duration = Duration::from_millis(50);
/// For the jobs of a folder, which would else spend most of their idle time on it.
pub const FOLDER_INTERVAL: Duration = Duration::from_secs(1);
/// A missing file is usually about to be written again.
pub const MISSING_PATIENCE: Duration = Duration::from_secs(2);

/// Device, inode, size, and the time of the last change, which no tool can set back.
type Stamp = (u64, u64, u64, i64, i64);

struct Watched {
    path: PathBuf,
    /// How long it must rest before it is taken to be whole.
    patience: Duration,
    stamp: Option<Stamp>,
}

#[derive(Default)]
pub struct Watch {
    files: Vec<Watched>,
    due: Option<Instant>,
}

fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((metadata.dev(), metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
}

/// Returns once a file has stayed as it is for this long.
pub fn await_rest(path: &Path, patience: Duration) {
    let mut last = stamp(path);
    loop {
        std::thread::sleep(patience);
        if std::mem::replace(&mut last, stamp(path)) == last {
            return;
        }
    }
}

impl Watch {
    /// Call it before reading the files, so that a later change cannot be missed.
    pub fn follow(&mut self, files: impl Iterator<Item = (PathBuf, Duration)>) {
        let earlier = std::mem::take(&mut self.files);
        self.files.extend(files.map(|(path, patience)| {
            let stamp = earlier.iter().find(|file| file.path == path).map_or_else(|| stamp(&path), |file| file.stamp);
            Watched { path, patience, stamp }
        }));
    }

    /// It has seen a change, and waits for that to come to rest.
    pub fn is_waiting(&self) -> bool {
        self.due.is_some()
    }

    /// True once for each change that has come to rest.
    pub fn has_changed(&mut self, now: Instant) -> bool {
        let mut is_missing = false;
        for file in &mut self.files {
            let stamp = stamp(&file.path);
            is_missing |= stamp.is_none();
            if std::mem::replace(&mut file.stamp, stamp) != stamp {
                self.due = self.due.max(Some(now + file.patience));
            }
        }
        let extra = if is_missing { MISSING_PATIENCE } else { Duration::ZERO };
        self.due.take_if(|due| now >= *due + extra).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_still_being_written_is_not_reported() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("m.wasm");
        fs::write(&path, "old").unwrap();
        let mut watch = Watch::default();
        watch.follow([(path.clone(), INTERVAL)].into_iter());
        let start = Instant::now();
        let mut poll = |tick| watch.has_changed(start + INTERVAL * tick);

        assert!(!poll(0));
        fs::remove_file(&path).unwrap();
        assert!(!poll(1) && !poll(2));
        fs::write(&path, "half").unwrap();
        assert!(!poll(3));
        fs::write(&path, "half, and the rest").unwrap();
        assert_eq!([poll(4), poll(5), poll(6)], [false, true, false]);
    }
}
