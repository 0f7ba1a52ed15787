//! One contestant's turn: measured from outside, and its output checked.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use wasm_router_tests::{Broker, Record, cpu_nanoseconds, until};

use crate::contestants::Contestant;
use crate::trades::{Workload, is_nyse};

/// The part of the job over which rates are taken, to leave out starting, warming up and stopping.
const WINDOW: [f64; 2] = [0.3, 0.9];

#[derive(Clone, Copy)]
pub struct Figures {
    pub cpu_per_record: f64,
    pub per_second: f64,
    pub peak_mebibytes: f64,
    /// Of the machine's time, what its hypervisor gave to others. It lowers the rate.
    pub stolen_percent: f64,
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
}

impl Checksum {
    pub fn expected(contestant: Contestant, workload: Workload) -> Self {
        let mut checksum = Self::default();
        let kept = workload.trades().zip(0..).filter(|(_, number)| is_nyse(*number));
        kept.for_each(|(trade, _)| checksum.add(contestant, &contestant.expected(trade)));
        checksum
    }

    fn add(&mut self, contestant: Contestant, record: &Record) {
        // Kafka Streams places records by their keys.
        let partition = if contestant.is_streams() { 0 } else { record.partition };
        let mut hasher = DefaultHasher::new();
        (partition, record.timestamp, &record.key, &record.value, &record.headers).hash(&mut hasher);
        *self = Self { count: self.count + 1, sum: self.sum.wrapping_add(hasher.finish()) };
    }
}

pub fn take(kafka: &Broker, contestant: Contestant, source: &str, workload: Workload, expected: Checksum) -> Figures {
    let output = kafka.topic("nyse", workload.partitions);
    let total = kafka.watch_total(&output);
    // So that it does not share the machine with the writing of what came before.
    assert!(Command::new("sync").status().expect("sync runs").success());
    let mut running = contestant.command(&kafka.address, source, &output).spawn();
    let (mut marks, mut done) = (Vec::new(), 0.0);
    while done < 1.0 {
        assert!(!running.has_exited(), "{} has stopped", contestant.name());
        thread::sleep(Duration::from_millis(40));
        done = total() as f64 / expected.count as f64;
        if WINDOW.get(marks.len()).is_some_and(|&mark| done >= mark) {
            marks.push(Mark::now(done, running.id()));
        }
    }
    if matches!(contestant, Contestant::ExactlyOnce | Contestant::StreamsExactlyOnce) {
        until("the last transaction", || kafka.lag(&output, source) == 0 && kafka.total(&output) == total());
    }
    let peak_mebibytes = running.mebibytes("VmHWM").expect("its status");
    drop(running);

    let mut found = Checksum::default();
    kafka.visit(&output, |record| found.add(contestant, &record));
    assert_eq!(found, expected, "{} wrote other records than it should", contestant.name());
    kafka.delete(&output);
    let [from, to] = marks[..] else { panic!("the run was too short to measure; give more --records") };
    let routed = (to.done - from.done) * workload.records as f64;
    Figures {
        cpu_per_record: (to.cpu_nanoseconds - from.cpu_nanoseconds) / routed,
        per_second: routed / (to.time - from.time).as_secs_f64(),
        peak_mebibytes,
        stolen_percent: 100.0 * (to.stolen_ticks - from.stolen_ticks) / (to.machine_ticks - from.machine_ticks),
    }
}
