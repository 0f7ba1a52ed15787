//! A real OCI registry on loopback, which wants a password.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::{eventually, free_ports};

/// The user `router`, whose password is `secret`.
const HTPASSWD: &str = "router:$2b$04$dznTYEUP47x6BaEMczSsce0brey18XZw6gvyHlvjEm8XCgpXU9tne";

pub struct OciRegistry {
    pub host: String,
    folder: TempDir,
    process: Child,
}

impl OciRegistry {
    pub fn start() -> Self {
        (0..3).find_map(|_| Self::try_start()).expect("docker-registry does not start")
    }

    fn try_start() -> Option<Self> {
        let (folder, host) = (TempDir::new().expect("a folder"), format!("127.0.0.1:{}", free_ports::<1>()[0]));
        let config = format!(
            "version: 0.1\nstorage: {{filesystem: {{rootdirectory: storage}}}}\nhttp: {{addr: '{host}'}}\n\
             auth: {{htpasswd: {{realm: tests, path: htpasswd}}}}\n"
        );
        fs::write(folder.path().join("config.yml"), config).expect("its config");
        fs::write(folder.path().join("htpasswd"), HTPASSWD).expect("its users");
        let mut command = Command::new("docker-registry");
        command.args(["serve", "config.yml"]).current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null());
        // It takes any variable that starts with `REGISTRY_` for a setting.
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let mut registry =
            Self { process: command.spawn().expect("scripts/test installs docker-registry"), host, folder };
        let is_up = eventually("the registry", || match registry.process.try_wait().expect("its status") {
            Some(_) => Some(false),
            None => TcpStream::connect(&registry.host).is_ok().then_some(true),
        });
        is_up.then_some(registry)
    }

    /// A folder for `DOCKER_CONFIG`, as `docker login` leaves it.
    pub fn login(&self, password: &str) -> String {
        let (folder, auth) = (self.folder.path().join(password), BASE64_STANDARD.encode(format!("router:{password}")));
        fs::create_dir_all(&folder).expect("a folder");
        let config = serde_json::json!({"auths": {&self.host: {"auth": auth}}});
        fs::write(folder.join("config.json"), config.to_string()).expect("a file");
        folder.display().to_string()
    }

    /// Where it keeps the bytes that have this hash.
    pub fn blob(&self, hash: &str) -> PathBuf {
        self.folder.path().join(format!("storage/docker/registry/v2/blobs/sha256/{}/{hash}/data", &hash[..2]))
    }

    pub fn stop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Drop for OciRegistry {
    fn drop(&mut self) {
        self.stop();
    }
}
