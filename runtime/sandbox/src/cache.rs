//! Keeps compiled modules on disk, so that a large one starts at once the second time, and pulled ones too.
//!
//! Wasmtime's own cache trusts what it reads, and would run a damaged file as machine code.
//! Each entry here is checked first. The cache is only an aid: any failure means compiling, or pulling.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use router_config::digest_of;
use tracing::{debug, warn};
use wasmtime::Engine;
use wasmtime::component::Component;

const COMPILED: &str = "cwasm";
const PULLED: &str = "blob";
const MAX_BYTES: u64 = 1 << 30;

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn open() -> Option<Self> {
        let folder = match std::env::var_os("ROUTER_CACHE_DIR") {
            Some(folder) if folder.is_empty() => return None,
            Some(folder) => PathBuf::from(folder),
            None => dirs::cache_dir()?.join("wasm-router"),
        };
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        let own_file = made.and_then(|()| tempfile::tempfile_in(&folder)?.metadata());
        let (own_file, metadata) = own_file
            .and_then(|own_file| Ok((own_file, folder.metadata()?)))
            .inspect_err(|error| debug!("no compile cache in `{}`: {error}", folder.display()))
            .ok()?;
        // Whoever can write here can run code outside the sandbox.
        if metadata.mode() & 0o022 != 0 || metadata.uid() != own_file.uid() {
            warn!("not using the compile cache `{}`, because other users can write to it", folder.display());
            return None;
        }
        Some(Self { folder })
    }

    fn compiled_path(&self, engine: &Engine, digest: &str) -> PathBuf {
        let mut compiler = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), engine.precompile_compatibility_hash()).hash(&mut compiler);
        self.folder.join(format!("{}-{:016x}.{COMPILED}", digest.replace(':', "-"), compiler.finish()))
    }

    fn pulled_path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{}.{PULLED}", digest.replace(':', "-")))
    }

    /// The bytes that have this digest, which must be well-formed.
    pub fn load_pulled(&self, digest: &str) -> Option<Vec<u8>> {
        let path = self.pulled_path(digest);
        let bytes = read(&path)?;
        if digest_of(&bytes) != digest {
            warn!("the cache's `{}` is damaged; pulling it again", path.display());
            return None;
        }
        Some(bytes)
    }

    pub fn store_pulled(&self, bytes: &[u8]) {
        self.write(&self.pulled_path(&digest_of(bytes)), &[bytes]);
    }

    pub(super) fn load(&self, engine: &Engine, digest: &str) -> Option<Component> {
        let path = self.compiled_path(engine, digest);
        let entry = read(&path)?;
        let whole = entry.split_last_chunk().filter(|(code, sum)| checksum(digest, code) == **sum);
        let Some((code, _)) = whole else {
            warn!("the compile cache's `{}` is damaged; compiling again", path.display());
            return None;
        };
        #[allow(unsafe_code)]
        // SAFETY: only this user can write to the folder, and the checksum shows that these are
        // the bytes which `store` got from `Component::serialize`.
        let component = unsafe { Component::deserialize(engine, code) };
        component.ok()
    }

    pub(super) fn store(&self, digest: &str, component: &Component) {
        if let Ok(code) = component.serialize() {
            self.write(&self.compiled_path(component.engine(), digest), &[&code, &checksum(digest, &code)]);
        }
    }

    fn write(&self, path: &Path, parts: &[&[u8]]) {
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            parts.iter().try_for_each(|part| file.write_all(part))?;
            file.persist(path)?;
            self.evict()
        };
        if let Err(error) = write() {
            debug!("cannot write to the compile cache `{}`: {error}", self.folder.display());
        }
    }

    /// Removes the entries that were used longest ago.
    fn evict(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let is_ours = entry.file_name().to_str().is_some_and(|name| {
                name.starts_with("sha256-") && (name.ends_with(COMPILED) || name.ends_with(PULLED))
            });
            if is_ours {
                let metadata = entry.metadata()?;
                entries.push((metadata.modified()?, metadata.len(), entry.path()));
            }
        }
        entries.sort();
        let mut total = 0;
        for (_, length, path) in entries.into_iter().rev() {
            total += length;
            if total > MAX_BYTES {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn read(path: &Path) -> Option<Vec<u8>> {
    // Eviction goes by this time.
    let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    fs::read(path).ok()
}

fn checksum(digest: &str, code: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(digest.as_bytes());
    hasher.update(code);
    hasher.finalize().to_le_bytes()
}
