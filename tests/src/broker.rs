//! A real Apache Kafka on free loopback ports, run by `scripts/kafka`: one broker, or a cluster of three.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;
use tempfile::TempDir;

use crate::{Relay, client, free_ports, root, signal};

/// So that tests need not wait for compaction, deletion, heartbeats and time-outs.
const SETTINGS: [&str; 8] = [
    "log.cleaner.backoff.ms=100",
    "log.segment.delete.delay.ms=100",
    "log.cleaner.dedupe.buffer.size=4194304",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms=500",
    "group.consumer.min.heartbeat.interval.ms=300",
    "group.consumer.heartbeat.interval.ms=300",
    "group.consumer.min.session.timeout.ms=6000",
    "group.consumer.session.timeout.ms=6000",
];

/// Every write needs two of three copies, and a dead broker is noticed within seconds.
const CLUSTER_SETTINGS: [&str; 15] = [
    "min.insync.replicas=2",
    "offsets.topic.replication.factor=3",
    "offsets.topic.num.partitions=3",
    "transaction.state.log.replication.factor=3",
    "transaction.state.log.min.isr=2",
    "transaction.state.log.num.partitions=3",
    "broker.heartbeat.interval.ms=250",
    "broker.session.timeout.ms=3000",
    "controller.quorum.fetch.timeout.ms=1500",
    "controller.quorum.election.timeout.ms=750",
    "controller.quorum.election.backoff.max.ms=250",
    "replica.lag.time.max.ms=4000",
    "auto.leader.rebalance.enable=false",
    // A killed broker rereads all since its last checkpointed segment, which would slow each round of a long run more.
    "log.segment.bytes=8388608",
    "log.flush.offset.checkpoint.interval.ms=5000",
];

/// A test's broker lives too briefly to repay the JVM's second compiler.
const QUICK_JVM: [&str; 2] = ["--java", "-XX:TieredStopAtLevel=1"];
const FULL_JVM: [&str; 2] = ["--java", "-XX:TieredStopAtLevel=4"];

/// Another test can take a port between its choice and the broker's start.
const ATTEMPTS: usize = 3;

pub struct Broker {
    pub address: String,
    pub(crate) admin: AdminClient<DefaultClientContext>,
    pub(crate) nodes: Vec<Node>,
    data: Option<TempDir>,
}

pub struct Node {
    arguments: Vec<String>,
    /// The script and the broker's process. The script stops the broker when its stdin closes, and
    /// so also when this process dies.
    running: Mutex<Option<(Child, u32)>>,
}

impl Broker {
    /// The one that tests share. Each uses topics and groups of its own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Broker> = LazyLock::new(|| Broker::start_lasting(|_| Vec::new()));
        &SHARED
    }

    /// Another cluster that tests share.
    pub fn second() -> &'static Self {
        static SECOND: LazyLock<Broker> = LazyLock::new(|| Broker::start_lasting(|_| Vec::new()));
        &SECOND
    }

    /// As `start_custom`, for one that is never dropped: its script deletes its data.
    pub fn start_lasting(arguments: impl Fn(&str) -> Vec<String>) -> Self {
        Self::launch(None, 1, |_, listeners| arguments(listeners))
    }

    /// One that a test may freeze, or whose files it may read.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// One that is as fast as in production, once it is warm.
    pub fn start_for_benchmark() -> Self {
        Self::start_custom(|_| FULL_JVM.map(str::to_owned).into())
    }

    /// The same, with one more listener behind the relay.
    pub fn start_for_benchmark_behind(relay: &Relay) -> Self {
        Self::start_custom(|listeners| [FULL_JVM.map(str::to_owned).into(), relay.listener_beside(listeners)].concat())
    }

    pub fn start_with(settings: &[&str]) -> Self {
        Self::start_custom(|_| set(settings))
    }

    /// `arguments` are for `scripts/kafka`. It is given the `listeners` that a broker has anyway.
    pub fn start_custom(arguments: impl Fn(&str) -> Vec<String>) -> Self {
        Self::launch(Some(TempDir::new().expect("a folder for the broker")), 1, |_, listeners| arguments(listeners))
    }

    /// Its topics have three replicas.
    pub fn start_cluster() -> Self {
        Self::start_custom_cluster(|_, _| Vec::new())
    }

    /// Each broker also has a listener behind the relay of its index, is in the rack of that name, and lets clients
    /// in the rack read from it.
    pub fn start_relayed_cluster(relays: &[Arc<Relay>; 3]) -> Self {
        const SELECTOR: &str = "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector";
        Self::start_custom_cluster(|index, listeners| {
            [relays[index].listener_beside(listeners), set(&[SELECTOR, &format!("broker.rack={index}")])].concat()
        })
    }

    fn start_custom_cluster(more: impl Fn(usize, &str) -> Vec<String>) -> Self {
        let arguments = |index, listeners: &str| {
            let small = ["--java", "-Xmx384m", "--cluster-id", "AAAAAAAAAAAAAAAAAAAAAw"];
            [set(&CLUSTER_SETTINGS), small.map(str::to_owned).into(), more(index, listeners)].concat()
        };
        Self::launch(Some(TempDir::new().expect("a folder for the brokers")), 3, arguments)
    }

    fn launch(data: Option<TempDir>, count: usize, arguments: impl Fn(usize, &str) -> Vec<String>) -> Self {
        let attempt = |attempt| {
            let ports = free_ports::<6>();
            let (ports, controller_ports) = (&ports[..count], &ports[3..3 + count]);
            let voters = controller_ports.iter().zip(1..).map(|(port, id)| format!("{id}@127.0.0.1:{port}"));
            let voters = format!("controller.quorum.voters={}", voters.collect::<Vec<_>>().join(","));
            let nodes = ports.iter().zip(controller_ports).zip(1..).map(|((port, controller_port), id)| {
                let mut own = vec![
                    "--port".to_owned(),
                    port.to_string(),
                    "--controller-port".to_owned(),
                    controller_port.to_string(),
                ];
                let folder = data.iter().map(|data| data.path().join(format!("{attempt}-{id}")).display().to_string());
                own.extend(folder.flat_map(|folder| ["--data".to_owned(), folder]));
                own.extend([set(&SETTINGS), set(&[&voters, &format!("node.id={id}")])].concat());
                own.extend(QUICK_JVM.map(str::to_owned));
                own.extend(arguments(
                    id - 1,
                    &format!("PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}"),
                ));
                Node { arguments: own, running: Mutex::new(None) }
            });
            let nodes: Vec<_> = nodes.collect();
            // Each waits for the others.
            let have_started = thread::scope(|scope| {
                let starts: Vec<_> = nodes.iter().map(|node| scope.spawn(|| node.start())).collect();
                starts.into_iter().all(|start| start.join().expect("a start"))
            });
            let addresses: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
            have_started.then(|| (nodes, addresses.join(",")))
        };
        let (nodes, address) = (0..ATTEMPTS).find_map(attempt).expect("Kafka does not start; its errors are above");
        Self::at(address, nodes, data)
    }

    pub(crate) fn at(address: String, nodes: Vec<Node>, data: Option<TempDir>) -> Self {
        let admin = client::config(&address).create().expect("an admin client");
        Self { address, admin, nodes, data }
    }

    pub fn node(&self, index: usize) -> &Node {
        &self.nodes[index]
    }

    /// It keeps its connections open and answers nothing.
    pub fn freeze(&self) {
        self.nodes.iter().for_each(|node| node.signal("STOP"));
    }

    pub fn thaw(&self) {
        self.nodes.iter().for_each(|node| node.signal("CONT"));
    }

    /// Runs Kafka's ACL tool. It needs a broker with an authorizer.
    pub fn change_acls(&self, arguments: &str) {
        let mut acls = java("org.apache.kafka.tools.AclCommand");
        acls.args(["--bootstrap-server", &self.address, "--force"]).args(arguments.split(' '));
        assert!(acls.output().expect("Kafka's tool runs").status.success());
    }

    /// Lets clients read a topic and no more.
    pub fn make_read_only(&self, topic: &str) {
        self.change_acls(&format!("--add --allow-principal User:* --operation Read --topic {topic}"));
    }

    /// The file that holds the start of a partition.
    pub fn segment(&self, topic: &str, partition: i32) -> std::path::PathBuf {
        let data = self.data.as_ref().expect("a broker of the test's own");
        let files = (0..ATTEMPTS)
            .map(|attempt| data.path().join(format!("{attempt}-1/logs/{topic}-{partition}/{:020}.log", 0)));
        files.into_iter().find(|file| file.exists()).expect("the partition's file")
    }
}

/// Runs a class or a source file with Kafka's libraries.
pub fn java(program: &str) -> Command {
    let libraries = format!("{}/*", std::env::var("KAFKA_LIBS").expect("the scripts set KAFKA_LIBS"));
    let mut java = Command::new("java");
    java.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]);
    java.args(["-cp", &libraries, program]);
    java
}

/// The arguments of `scripts/kafka` for these broker properties.
pub fn set(settings: &[&str]) -> Vec<String> {
    settings.iter().flat_map(|setting| ["--set", setting]).map(str::to_owned).collect()
}

impl Node {
    /// Returns once it serves, or has failed to.
    pub fn start(&self) -> bool {
        let mut script = Command::new(root().join("scripts/kafka"))
            .arg("--until-eof")
            .args(&self.arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("scripts/kafka runs");
        let mut line = String::new();
        BufReader::new(script.stdout.as_mut().expect("its stdout")).read_line(&mut line).expect("its first line");
        let Some(process) = line.trim().strip_suffix(')').and_then(|line| line.rsplit_once(' ')?.1.parse().ok()) else {
            script.wait().expect("its status");
            return false;
        };
        *self.running.lock().expect("the node") = Some((script, process));
        true
    }

    /// With SIGKILL.
    pub fn kill(&self) {
        // Waiting closes its stdin first.
        let running = self.running.lock().ok().and_then(|mut running| running.take());
        running.into_iter().for_each(|(mut script, _)| drop(script.wait()));
    }

    fn signal(&self, name: &str) {
        assert!(self.running.lock().expect("the node").as_ref().is_some_and(|(_, process)| signal(*process, name)));
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
