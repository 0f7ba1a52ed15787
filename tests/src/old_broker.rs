//! Earlier releases of Apache Kafka, each with its ZooKeeper, on free loopback ports.

use std::fs::{self, File};
use std::ops::Deref;
use std::process::{Child, Command};
use std::time::Duration;

use tempfile::TempDir;

use crate::{Broker, eventually, free_ports, until};

pub struct OldBroker {
    broker: Broker,
    processes: Vec<Child>,
    data: TempDir,
}

impl Deref for OldBroker {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        &self.broker
    }
}

impl OldBroker {
    /// `release` is one that `scripts/tools.sh` fetches. `settings` is given the usual listener, and gives more lines
    /// of properties.
    pub fn start(release: &str, mut settings: impl FnMut(&str) -> String) -> Self {
        // Another test can take a port between its choice and the start.
        let started = (0..3).find_map(|_| Self::try_start(release, &mut settings));
        started.unwrap_or_else(|| panic!("Kafka {release} does not start; its log is above"))
    }

    fn try_start(release: &str, settings: impl FnOnce(&str) -> String) -> Option<Self> {
        let [port, keeper_port] = free_ports();
        let (data, address) = (TempDir::new().expect("a folder for the broker"), format!("127.0.0.1:{port}"));
        let (folder, listener) = (data.path().display().to_string(), format!("PLAINTEXT://{address}"));
        let mut broker = Self { broker: Broker::at(address, Vec::new(), None), processes: Vec::new(), data };
        broker.spawn(
            release,
            "org.apache.zookeeper.server.ZooKeeperServerMain",
            &format!(
                "dataDir={folder}/keeper\nclientPortAddress=127.0.0.1\nclientPort={keeper_port}\nadmin.enableServer=false"
            ),
        );
        broker.spawn(
            release,
            "kafka.Kafka",
            &format!(
                "log.dirs={folder}/logs\nlisteners={listener}\nzookeeper.connect=127.0.0.1:{keeper_port}\n\
                 zookeeper.connection.timeout.ms=100000\nzookeeper.session.timeout.ms=60000\nlog.cleaner.enable=false\n\
                 log.retention.ms=-1\ngroup.initial.rebalance.delay.ms=0\ngroup.min.session.timeout.ms=1000\n\
                 auto.create.topics.enable=false\noffsets.topic.replication.factor=1\noffsets.topic.num.partitions=1\n\
                 transaction.state.log.replication.factor=1\ntransaction.state.log.min.isr=1\n\
                 transaction.state.log.num.partitions=1\n{}",
                settings(&listener)
            ),
        );
        let has_started = eventually("an old Kafka to start", || {
            let has_failed =
                broker.processes.iter_mut().any(|process| process.try_wait().expect("its status").is_some());
            (has_failed || broker.log().contains("] started (kafka.server.KafkaServer)")).then_some(!has_failed)
        });
        if !has_started {
            eprintln!("{}", broker.log());
            return None;
        }
        // It has started before its controller has told it of any broker. librdkafka's admin calls do not ask for the
        // controller again, so one that comes in between waits for its whole time-out.
        until("an old Kafka to know its controller", || {
            let metadata = broker.admin.inner().fetch_metadata(None, Duration::from_secs(1));
            metadata.is_ok_and(|metadata| !metadata.brokers().is_empty())
        });
        Some(broker)
    }

    fn spawn(&mut self, release: &str, class: &str, properties: &str) {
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
            &format!(".:{libraries}-{release}/*"),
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
        if std::thread::panicking() {
            let log = self.log();
            eprintln!("The end of Kafka's log:\n{}", &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]);
        }
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
