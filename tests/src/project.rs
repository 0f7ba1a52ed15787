//! A module's project, made and built as a user would, in a folder outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Router;

pub const LANGUAGES: [&str; 6] = ["rust", "c", "go", "python", "js", "ts"];

/// It is the folder that its routers run in.
pub struct Project(Router);

impl Project {
    pub fn new(language: &str) -> Self {
        Self::made_by(Router::new(""), language)
    }

    pub fn made_by(router: Router, language: &str) -> Self {
        // The scripts put a toolchain with the WebAssembly target here, if the default one has none.
        let path = std::env::var("GUEST_PATH").or_else(|_| std::env::var("PATH")).expect("a PATH");
        let project = Self(router.env("PATH", &path).env("ROUTER_CACHE_DIR", ".cache"));
        project.router(&format!("new . --lang {language}")).run().succeeds();
        project
    }

    pub fn router(&self, line: &str) -> Router {
        self.0.with(line)
    }

    /// Another program, in the project's folder.
    pub fn tool(&self, program: &str, line: &str) -> Router {
        self.0.with(line).program(Path::new(program))
    }

    /// Returns the module's path.
    #[track_caller]
    pub fn build(&self) -> PathBuf {
        let log = self.router("build").spawn().wait_as_long_as_it_takes().succeeds().log;
        assert!(!log.contains("sdk/") || !log.contains("warning"), "the SDK gives a warning:\n{log}");
        self.0.path("module.wasm")
    }

    /// Copies a file, or what a folder holds, over the project's own.
    pub fn overlay(&self, from: &Path) {
        copy(
            from,
            &self.0.path(if from.is_dir() {
                ""
            } else {
                from.file_name().and_then(|name| name.to_str()).expect("a name")
            }),
        );
    }
}

fn copy(from: &Path, to: &Path) {
    let Ok(entries) = fs::read_dir(from) else {
        // Written anew, so that build tools see it as changed.
        return fs::write(to, fs::read(from).expect("a file")).expect("a copy");
    };
    fs::create_dir_all(to).expect("a folder");
    entries.map(|entry| entry.expect("an entry")).for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
}
