//! The router as a user runs it: a process in a folder of its own.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Broker, built, eventually, module, root, signal, until};

#[derive(Clone)]
pub struct Router {
    program: PathBuf,
    arguments: Vec<String>,
    variables: Vec<(String, Option<String>)>,
    folder: Arc<TempDir>,
}

impl Router {
    /// `line` is split at spaces. A word `@NAME` is the path of that module.
    pub fn new(line: &str) -> Self {
        let program = std::env::var_os("ROUTER_BIN").map_or_else(|| root().join("target/debug/router"), PathBuf::from);
        let folder = Arc::new(TempDir::new().expect("a folder"));
        let cache = root().join("target/test-cache").display().to_string();
        Self { program, arguments: Vec::new(), variables: vec![("ROUTER_CACHE_DIR".to_owned(), Some(cache))], folder }
            .with(line)
    }

    /// `router run` between two topics, in the group that has the source's name.
    pub fn between(broker: &Broker, from: &str, to: &str) -> Self {
        Self::new(&format!("run --brokers {} --from {from} --to {to} --group {from}", broker.address))
    }

    pub fn with(&self, line: &str) -> Self {
        line.split_whitespace()
            .fold(self.clone(), |router, word| router.arg(&word.strip_prefix('@').map_or(word.to_owned(), module)))
    }

    /// Another command, in the same folder and with the same variables.
    pub fn instead(&self, line: &str) -> Self {
        Self { arguments: Vec::new(), ..self.clone() }.with(line)
    }

    pub fn arg(mut self, argument: &str) -> Self {
        self.arguments.push(argument.to_owned());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), Some(value.to_owned())));
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.variables.push((name.to_owned(), None));
        self
    }

    pub fn program(self, program: &Path) -> Self {
        Self { program: program.to_owned(), ..self }
    }

    /// Gives it this config, as `router.yaml`.
    pub fn config(self, yaml: &str) -> Self {
        self.file("router.yaml", yaml).arg("router.yaml")
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().expect("its folder")).expect("a folder");
        fs::write(self.path(name), content).expect("a file");
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self) -> Command {
        let mut command =
            Command::new(if self.program.is_absolute() { built(self.program.clone()) } else { self.program.clone() });
        command.args(&self.arguments).env_remove("RUST_LOG").current_dir(self.folder.path());
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// Its stdin stays open.
    pub fn spawn(&self) -> Running {
        let outputs = TempDir::new().expect("a folder");
        let file = |name| File::create(outputs.path().join(name)).expect("a file");
        let mut child = self
            .command()
            .stdin(Stdio::piped())
            .stdout(file("out"))
            .stderr(file("err"))
            .spawn()
            .expect("the router starts");
        Running { stdin: child.stdin.take(), child, outputs, _folder: Arc::clone(&self.folder) }
    }

    /// Starts it with the admin server, and waits until it is ready.
    #[track_caller]
    pub fn serve(&self) -> Running {
        let running = self.with("--admin 127.0.0.1:0").spawn();
        until("the router to be ready", || running.get("/readyz").0 == 200);
        running
    }

    pub fn pipe(&self, stdin: impl AsRef<[u8]>) -> Finished {
        let mut running = self.spawn();
        // A router that refuses to start reads none of it.
        let _ = running.stdin.take().expect("its stdin").write_all(stdin.as_ref());
        running.wait()
    }

    pub fn run(&self) -> Finished {
        self.pipe("")
    }

    /// Routes up to the end of the input, and expects that to succeed.
    #[track_caller]
    pub fn run_to_end(&self) -> Finished {
        self.with("--stop-at-end").run().succeeds()
    }
}

pub struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    outputs: TempDir,
    _folder: Arc<TempDir>,
}

impl Running {
    fn output(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.outputs.path().join(name)).expect("its output")).into_owned()
    }

    pub fn stdout(&self) -> String {
        self.output("out")
    }

    pub fn log(&self) -> String {
        self.output("err")
    }

    /// Returns the rest of the first line that holds `text`.
    #[track_caller]
    pub fn await_log(&self, text: &str) -> String {
        eventually(&format!("the log to say {text:?}"), || {
            let log = self.log();
            let rest =
                log.split_once(text).and_then(|(_, rest)| rest.split_once('\n')).map(|(rest, _)| rest.to_owned());
            assert!(
                rest.is_some() || !log.contains("\nerror: ") && !log.starts_with("error: "),
                "the router failed before it said {text:?}"
            );
            rest
        })
    }

    pub fn stdin(&mut self) -> &mut ChildStdin {
        self.stdin.as_mut().expect("its stdin")
    }

    pub fn send(&mut self, text: &str) {
        self.stdin().write_all(text.as_bytes()).expect("it reads");
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, name: &str) {
        assert!(signal(self.id(), name));
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().expect("its status").is_some()
    }

    /// A field of its `/proc` status that counts memory, such as `VmRSS`.
    pub fn mebibytes(&self, field: &str) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        Some(status.split_once(&format!("{field}:"))?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
    }

    #[track_caller]
    pub fn request(&self, method: &str, path: &str) -> (u16, String) {
        self.request_with(method, path, "")
    }

    /// Each of the header lines ends in CR LF.
    #[track_caller]
    pub fn request_with(&self, method: &str, path: &str, lines: &str) -> (u16, String) {
        let mut stream =
            TcpStream::connect(self.await_log("the admin server is at http://")).expect("the admin server");
        write!(stream, "{method} {path} HTTP/1.0\r\n{lines}\r\n").expect("a request");
        let mut response = String::new();
        stream.read_to_string(&mut response).expect("a response");
        let (head, body) = response.split_once("\r\n\r\n").expect("a head and a body");
        (head[9..12].parse().expect("a status"), body.to_owned())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        self.request("GET", path)
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/status").1).expect("JSON")
    }

    /// The sum of the samples that start with `prefix`.
    pub fn metric(&self, prefix: &str) -> f64 {
        let metrics = self.get("/metrics").1;
        let samples = metrics.lines().filter(|line| line.starts_with(prefix));
        samples.map(|line| line.rsplit_once(' ').expect("a value").1.parse::<f64>().expect("a number")).sum()
    }

    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let status = eventually("the router to exit", || self.child.try_wait().expect("its status"));
        Finished { status: status.code(), stdout: self.stdout(), log: self.log() }
    }

    /// For a build, whose time is its tools' business.
    pub fn wait_as_long_as_it_takes(mut self) -> Finished {
        self.child.wait().expect("its status");
        self.wait()
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn stop(self) -> Finished {
        self.signal("TERM");
        self.wait().succeeds()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the router's log:\n{}", self.log());
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub log: String,
}

impl Finished {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.log);
        self
    }

    /// Expects this status, and exactly one error, which holds `text` and comes with help.
    #[track_caller]
    pub fn fails(self, status: i32, text: &str) -> Self {
        let errors: Vec<_> = self.log.lines().filter(|line| line.starts_with("error: ")).collect();
        assert!(
            self.status == Some(status) && errors.len() == 1 && errors[0].contains(text),
            "expected {status} and {text:?}: {self:#?}"
        );
        self.logs("\n  help: ")
    }

    #[track_caller]
    pub fn logs(self, text: &str) -> Self {
        assert!(self.log.contains(text), "the log should say {text:?}:\n{}", self.log);
        self
    }

    /// Expects the last line to count these records as read, written, discarded and dead-lettered.
    #[track_caller]
    pub fn counts(self, [read, written, discarded, dead]: [u64; 4]) -> Self {
        let counts = format!("read={read} written={written} discarded={discarded} dead_lettered={dead}\n");
        assert!(self.log.ends_with(&counts), "the log should end with {counts}{}", self.log);
        self
    }

    pub fn lines(&self) -> Vec<&str> {
        self.stdout.lines().collect()
    }

    /// What `--json` prints.
    #[track_caller]
    pub fn report(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("one JSON document: {self:#?}"))
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout should say {text:?}:\n{}", self.stdout);
        self
    }

    /// Stdout in the `records` format.
    pub fn records(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).expect("a record")).collect()
    }
}
