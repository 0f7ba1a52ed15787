//! One contestant's turn: measured from outside, and its output checked.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{io, thread};

use wasm_router_tests::{Broker, Record, Router, Running, cpu_nanoseconds, until};

use crate::contestants::{Contestant, Job};
use crate::rows::Entry;
use crate::trades::{Accounts, Workload};

/// The part of the job over which rates are taken, to leave out starting, warming up and stopping.
const WINDOW: [f64; 2] = [0.3, 0.9];
/// Forty years, which only the stale trades exceed.
pub const OLDEST: (&str, &str) = ("message.timestamp.before.max.ms", "1262304000000");

#[derive(Clone, Copy)]
pub struct Figures {
    pub cpu_per_record: f64,
    pub per_second: f64,
    pub peak_mebibytes: f64,
    /// Of the machine's time, what its hypervisor gave to others. It lowers the rate.
    pub stolen_percent: f64,
    /// How long its table or its state took to load, by its own account.
    pub restore_seconds: Option<f64>,
}

/// The counters at one end of the window.
#[derive(Clone, Copy)]
struct Mark {
    done: f64,
    time: Instant,
    cpu_nanoseconds: f64,
    stolen_ticks: f64,
    machine_ticks: f64,
}

impl Mark {
    fn now(done: f64, process: u32) -> Self {
        let (cpu_nanoseconds, time) = (cpu_nanoseconds(process), Instant::now());
        let stat = std::fs::read_to_string("/proc/stat").expect("the machine's times");
        let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(8).map(|it| it.parse().expect("a count")).collect();
        Self { done, time, cpu_nanoseconds, stolen_ticks: ticks[7], machine_ticks: ticks.iter().sum() }
    }
}

/// Stands for a set of records, whatever their order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Checksum {
    count: u64,
    sum: u64,
    dead_letters: i64,
}

impl Checksum {
    pub fn expected(contestant: Contestant, workload: Workload) -> Self {
        let mut checksum = Self::default();
        for (trade, number) in workload.trades().zip(0..) {
            match contestant.job().expected(number, trade) {
                Some(_) if workload.is_stale(number) => checksum.dead_letters += 1,
                Some(copy) => checksum.add(contestant, &copy),
                None => {}
            }
        }
        checksum
    }

    pub fn add(&mut self, contestant: Contestant, record: &Record) {
        // Kafka Streams places records by their keys.
        let partition = if contestant.is_streams() { 0 } else { record.partition };
        let mut hasher = DefaultHasher::new();
        (partition, record.timestamp, &record.key, &record.value, &record.headers).hash(&mut hasher);
        self.count += 1;
        self.sum = self.sum.wrapping_add(hasher.finish());
    }
}

/// The contestant reaches the broker at `address`.
pub fn take(kafka: &Broker, address: &str, (contestant, workload): Entry, source: &str, expected: Checksum) -> Figures {
    let (output, dead_letters) = (kafka.name("nyse"), kafka.topic("dead", 1));
    let destinations = contestant.job().destinations(&output);
    destinations.iter().for_each(|topic| kafka.create(topic, workload.partitions, &[OLDEST]));
    let total = kafka.watch_sum(&destinations);
    let mut command = contestant.command(address, source, &output);
    if workload.has_stale {
        command = command.with(&format!("--dead-letter {dead_letters}"));
    }
    if !contestant.is_streams() && workload.accounts != Accounts::Few {
        command = command.with("--admin 127.0.0.1:0");
    }
    bring_into_memory(kafka, source, workload.partitions);
    let (running, figures) = measure(&command, workload, || total() as f64 / expected.count as f64);
    if workload.has_stale || matches!(contestant, Contestant::ExactlyOnce(_) | Contestant::StreamsExactlyOnce) {
        until("the last commit", || kafka.lag(&output, source) == 0 && kafka.total(&output) == total());
    }
    let peak_mebibytes = running.mebibytes("VmHWM").expect("its status");
    let restore_seconds = match (contestant.job(), workload.accounts) {
        (Job::Lookup, Accounts::InTable(keys)) => Some(restored(contestant, &running, keys)),
        _ => None,
    };
    let is_deduping = matches!(contestant.job(), Job::Dedupe(_));
    if is_deduping {
        until("the last commit", || kafka.lag(&output, source) == 0);
    }
    match contestant {
        // The next need not wait for one that has left its group.
        Contestant::Router(_) if is_deduping => drop(running.stop()),
        _ => drop(running),
    }
    let restore_seconds =
        restore_seconds.or_else(|| is_deduping.then(|| restart(contestant, &command, expected.count)));

    let mut found = Checksum::default();
    kafka.visit(&dead_letters, |_| found.dead_letters += 1);
    kafka.delete(&dead_letters);
    for topic in &destinations {
        kafka.visit(topic, |record| found.add(contestant, &record));
        kafka.delete(topic);
    }
    assert_eq!(found, expected, "{} wrote other records than it should", contestant.name());
    Figures { peak_mebibytes, restore_seconds, ..figures }
}

/// A topic that was not read for a while may have left the page cache. Its next reader would pay for that in CPU.
fn bring_into_memory(kafka: &Broker, topic: &str, partitions: i32) {
    for partition in 0..partitions {
        let folder = kafka.segment(topic, partition).with_file_name("");
        for file in folder.read_dir().expect("the partition's folder") {
            let path = file.expect("a file of the partition").path();
            if path.extension().is_some_and(|extension| extension == "log") {
                io::copy(&mut File::open(path).expect("a segment"), &mut io::sink()).expect("it is read");
            }
        }
    }
}

/// Runs it until the part of its job that is `done` is 1.
pub fn measure(command: &Router, workload: Workload, done: impl Fn() -> f64) -> (Running, Figures) {
    // So that it does not share the machine with the writing of what came before.
    assert!(Command::new("sync").status().expect("sync runs").success());
    let (mut running, mut marks, mut part) = (command.spawn(), Vec::new(), 0.0);
    while part < 1.0 {
        assert!(!running.has_exited(), "a contestant has stopped");
        thread::sleep(Duration::from_millis(25));
        part = done();
        if WINDOW.get(marks.len()).is_some_and(|&mark| part >= mark) {
            marks.push(Mark::now(part, running.id()));
        }
    }
    let [from, to] = marks[..] else { panic!("the run was too short to measure; give more --records") };
    let routed = (to.done - from.done) * workload.records as f64;
    let figures = Figures {
        cpu_per_record: (to.cpu_nanoseconds - from.cpu_nanoseconds) / routed,
        per_second: routed / (to.time - from.time).as_secs_f64(),
        peak_mebibytes: running.mebibytes("VmHWM").expect("its status"),
        restore_seconds: None,
        stolen_percent: 100.0 * (to.stolen_ticks - from.stolen_ticks) / (to.machine_ticks - from.machine_ticks),
    };
    (running, figures)
}

fn restart(contestant: Contestant, command: &Router, keys: u64) -> f64 {
    restored(contestant, &command.spawn(), keys)
}

/// Waits until it has loaded that many keys, and returns the seconds which that took.
fn restored(contestant: Contestant, running: &Running, keys: u64) -> f64 {
    if contestant.is_streams() {
        let seconds = running.await_log(&format!("restored {keys} records in "));
        return seconds.parse().expect("seconds");
    }
    until("the router to be ready", || running.get("/readyz").0 == 200);
    assert_eq!(running.metric("router_table_entries") + running.metric("router_state_entries"), keys as f64);
    running.metric("router_table_load_seconds") + running.metric("router_state_restore_seconds_total")
}
