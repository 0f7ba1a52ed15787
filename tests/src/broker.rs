//! A real Apache Kafka on free loopback ports, run by `scripts/kafka`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;
use tempfile::TempDir;

use crate::{client, free_ports, root, signal};

/// So that tests need not wait for compaction and deletion.
const SETTINGS: [&str; 3] =
    ["log.cleaner.backoff.ms=100", "log.segment.delete.delay.ms=100", "log.cleaner.dedupe.buffer.size=4194304"];

pub struct Broker {
    pub address: String,
    pub(crate) admin: AdminClient<DefaultClientContext>,
    /// It stops the broker when its stdin closes, and so also when this process dies.
    script: Child,
    process: u32,
    data: Option<TempDir>,
}

impl Broker {
    /// The one that tests share. Each uses topics and groups of its own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Broker> = LazyLock::new(|| Broker::launch(None, &[]));
        &SHARED
    }

    /// One that a test may freeze, or whose files it may read.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(settings: &[&str]) -> Self {
        Self::launch(Some(TempDir::new().expect("a folder for the broker")), settings)
    }

    fn launch(data: Option<TempDir>, settings: &[&str]) -> Self {
        // Another test can take a port between its choice here and the broker's start.
        const ATTEMPTS: usize = 3;
        let started = (0..ATTEMPTS).find_map(|_| try_start(data.as_ref().map(TempDir::path), settings));
        let (script, address, process) = started.expect("Kafka does not start; its errors are above");
        let admin = client::config(&address).create().expect("an admin client");
        Self { address, admin, script, process, data }
    }

    /// It keeps its connections open and answers nothing.
    pub fn freeze(&self) {
        assert!(signal(self.process, "STOP"));
    }

    pub fn thaw(&self) {
        assert!(signal(self.process, "CONT"));
    }

    /// Lets clients read a topic and no more. It needs a broker with an authorizer.
    pub fn make_read_only(&self, topic: &str) {
        let libraries = format!("{}/*", std::env::var("KAFKA_LIBS").expect("scripts/test sets KAFKA_LIBS"));
        let mut acls = Command::new("java");
        acls.args([
            "-cp",
            &libraries,
            "org.apache.kafka.tools.AclCommand",
            "--bootstrap-server",
            &self.address,
            "--add",
        ]);
        acls.args(["--allow-principal", "User:*", "--operation", "Read", "--topic", topic]);
        assert!(acls.output().expect("Kafka's tool runs").status.success());
    }

    /// The file that holds the start of a partition.
    pub fn segment(&self, topic: &str, partition: i32) -> std::path::PathBuf {
        let data = self.data.as_ref().expect("a broker of the test's own");
        data.path().join(format!("logs/{topic}-{partition}/{:020}.log", 0))
    }
}

fn try_start(data: Option<&Path>, settings: &[&str]) -> Option<(Child, String, u32)> {
    let [port, controller_port] = free_ports().map(|port| port.to_string());
    let mut script = Command::new(root().join("scripts/kafka"))
        .args(["--until-eof", "--port", &port, "--controller-port", &controller_port])
        .args(SETTINGS.iter().chain(settings).flat_map(|setting| ["--set", setting]))
        .args(data.iter().flat_map(|data| [Path::new("--data"), data]))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("scripts/kafka runs");
    let mut line = String::new();
    BufReader::new(script.stdout.as_mut().expect("its stdout")).read_line(&mut line).expect("its first line");
    match line.trim().strip_suffix(')').and_then(|line| line.rsplit_once(' ')?.1.parse().ok()) {
        Some(process) => Some((script, format!("127.0.0.1:{port}"), process)),
        None => {
            script.wait().expect("its status");
            None
        }
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.script.wait();
    }
}
