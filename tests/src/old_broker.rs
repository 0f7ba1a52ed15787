//! Apache Kafka 2.4 with its ZooKeeper, on free loopback ports. It makes a topic when one is first written to.

use std::fs::{self, File};
use std::process::{Child, Command};

use tempfile::TempDir;

use crate::{eventually, free_ports};

pub struct OldBroker {
    pub address: String,
    processes: Vec<Child>,
    data: TempDir,
}

impl OldBroker {
    /// Another test can take a port between its choice and the start.
    pub fn start() -> Self {
        (0..3).find_map(|_| Self::try_start()).expect("Kafka 2.4 does not start; its log is above")
    }

    fn try_start() -> Option<Self> {
        let [port, keeper_port] = free_ports();
        let data = TempDir::new().expect("a folder for the broker");
        let folder = data.path().display().to_string();
        let mut broker = Self { address: format!("127.0.0.1:{port}"), processes: Vec::new(), data };
        broker.spawn(
            "org.apache.zookeeper.server.ZooKeeperServerMain",
            &format!(
                "dataDir={folder}/keeper\nclientPortAddress=127.0.0.1\nclientPort={keeper_port}\nadmin.enableServer=false"
            ),
        );
        broker.spawn(
            "kafka.Kafka",
            &format!(
                "log.dirs={folder}/logs\nlisteners=PLAINTEXT://127.0.0.1:{port}\nzookeeper.connect=127.0.0.1:{keeper_port}\n\
                 zookeeper.connection.timeout.ms=100000\nzookeeper.session.timeout.ms=60000\nlog.cleaner.enable=false\n\
                 log.retention.ms=-1\ngroup.initial.rebalance.delay.ms=0\n\
                 offsets.topic.replication.factor=1\noffsets.topic.num.partitions=1"
            ),
        );
        let has_started = eventually("Kafka 2.4 to start", || {
            let has_failed =
                broker.processes.iter_mut().any(|process| process.try_wait().expect("its status").is_some());
            (has_failed || broker.log().contains("] started (kafka.server.KafkaServer)")).then_some(!has_failed)
        });
        if !has_started {
            eprintln!("{}", broker.log());
        }
        has_started.then_some(broker)
    }

    fn spawn(&mut self, class: &str, properties: &str) {
        const LOGGING: &str = "log4j.rootLogger=INFO,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\n\
            log4j.appender.out.layout=org.apache.log4j.PatternLayout\nlog4j.appender.out.layout.ConversionPattern=%m (%c)%n";
        let path = self.data.path();
        fs::write(path.join(class), properties)
            .and(fs::write(path.join("log4j.properties"), LOGGING))
            .expect("its settings");
        let log = || File::options().create(true).append(true).open(path.join("log")).expect("its log");
        let libraries = std::env::var("OLD_KAFKA_LIBS").expect("scripts/test sets OLD_KAFKA_LIBS");
        let mut java = Command::new("java");
        java.args([
            "-Xmx256m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            &format!(".:{libraries}/*"),
            class,
            class,
        ]);
        self.processes.push(java.current_dir(path).stdout(log()).stderr(log()).spawn().expect("Java runs"));
    }

    fn log(&self) -> String {
        fs::read_to_string(self.data.path().join("log")).expect("its log")
    }
}

impl Drop for OldBroker {
    fn drop(&mut self) {
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
