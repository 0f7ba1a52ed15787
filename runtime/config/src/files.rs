//! Reads the files that `${file:PATH}` names, and notes them so that they can be watched.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

use router_core::Problem;

use super::{Limits, text_file};

pub struct Files {
    folder: PathBuf,
    limits: Limits,
    /// Counted each time that it is named, or a short config could stand for a huge one.
    bytes: Cell<usize>,
    paths: RefCell<Vec<PathBuf>>,
}

impl Files {
    /// Paths start from the folder of `config`.
    pub fn beside(config: &Path, limits: &Limits) -> Self {
        let folder = config.parent().unwrap_or(Path::new("")).to_owned();
        Self { folder, limits: limits.clone(), bytes: Cell::new(0), paths: RefCell::default() }
    }

    /// Without the line end that an editor, or `echo`, puts after a secret.
    pub fn read(&self, written: &str) -> Result<String, Problem> {
        let (path, limit) = (self.folder.join(written.trim()), self.limits.config_size);
        let too_much = || {
            Problem::invalid(format!("the files that it names are over `limits.config_size` ({limit}) together"))
                .help("raise it with `--limit config_size=SIZE`")
        };
        if self.bytes.get() > limit.0 {
            return Err(too_much());
        }
        self.paths.borrow_mut().push(path.clone());
        // A pipe would give nothing when it is read again at a reload.
        if path.exists() && !path.is_file() {
            return Err(Problem::invalid(format!("`{}` is not a regular file", path.display())).help("check its path"));
        }
        let text = text_file::read(&path, "the included file", &self.limits)?;
        self.bytes.set(self.bytes.get() + text.len());
        if self.bytes.get() > limit.0 {
            return Err(too_much());
        }
        Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
    }

    pub fn into_paths(self) -> Vec<PathBuf> {
        let mut paths = self.paths.into_inner();
        paths.sort();
        paths.dedup();
        paths
    }
}
