//! Keeps compiled modules on disk, so that a large one starts at once the second time.
//!
//! Wasmtime's own cache trusts what it reads, and would run a damaged file as machine code.
//! Each entry here ends in a checksum. The cache is only an aid: any failure means compiling.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::SystemTime;

use tracing::{debug, warn};
use wasmtime::Engine;
use wasmtime::component::Component;

const EXTENSION: &str = "cwasm";
const MAX_BYTES: u64 = 1 << 30;

pub struct Cache {
    folder: PathBuf,
    /// Stands for the router's version, the engine's settings and the processor.
    compiler: u64,
}

impl Cache {
    pub fn open(engine: &Engine) -> Option<Self> {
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
        let mut compiler = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), engine.precompile_compatibility_hash()).hash(&mut compiler);
        Some(Self { folder, compiler: compiler.finish() })
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{}-{:016x}.{EXTENSION}", digest.replace(':', "-"), self.compiler))
    }

    pub fn load(&self, engine: &Engine, digest: &str) -> Option<Component> {
        let path = self.path(digest);
        let entry = fs::read(&path).ok()?;
        let whole = entry.split_last_chunk().filter(|(code, sum)| checksum(digest, code) == **sum);
        let Some((code, _)) = whole else {
            warn!("the compile cache's `{}` is damaged; compiling again", path.display());
            return None;
        };
        // Eviction goes by this time.
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        #[allow(unsafe_code)]
        // SAFETY: only this user can write to the folder, and the checksum shows that these are
        // the bytes which `store` got from `Component::serialize`.
        let component = unsafe { Component::deserialize(engine, code) };
        component.ok()
    }

    pub fn store(&self, digest: &str, component: &Component) {
        let write = || -> anyhow::Result<()> {
            let code = component.serialize()?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&code)?;
            file.write_all(&checksum(digest, &code))?;
            file.persist(self.path(digest))?;
            Ok(self.evict()?)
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
            let is_ours =
                entry.file_name().to_str().is_some_and(|name| name.starts_with("sha256-") && name.ends_with(EXTENSION));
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

fn checksum(digest: &str, code: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(digest.as_bytes());
    hasher.update(code);
    hasher.finalize().to_le_bytes()
}
