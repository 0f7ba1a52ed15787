//! Runs each contestant over the same trades, and measures it from outside.

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use wasm_router_tests::{Broker, Router, Running};

use crate::median;
use crate::trades::{PARTITIONS, is_nyse, trade};

/// The part of the job over which rates are taken, to leave out starting and stopping.
const WINDOW: [f64; 2] = [0.3, 0.9];
/// `USER_HZ`, which is 100 on every Linux.
const TICK_NANOSECONDS: f64 = 1e7;

/// A name, and the command that routes to a given topic.
type Contestant<'a> = (&'a str, &'a dyn Fn(&str) -> Router);

struct Figures {
    cpu_per_record: f64,
    per_second: f64,
    peak_mebibytes: f64,
}

pub fn run(records: u64, rounds: u32) {
    let kafka = Broker::start();
    let source = kafka.topic("trades", PARTITIONS);
    eprintln!("writing {records} trades");
    kafka.write(&source, (0..records).map(trade));
    let kept = (0..records).filter(|&number| is_nyse(number)).count() as i64;

    let brokers = &kafka.address;
    let itself = env::current_exe().expect("this program's path");
    let contestants: [Contestant<'_>; 2] = [
        ("bare librdkafka loop", &|to| {
            Router::new(&format!("bare-loop {brokers} {source} {to} --records {records}")).program(&itself)
        }),
        ("router, example filter", &|to| {
            Router::new(&format!("run --module @filter --brokers {brokers} --from {source} --to {to} --stop-at-end"))
        }),
    ];
    let mut figures = contestants.map(|_| Vec::new());
    for round in 1..=rounds {
        for ((name, command), figures) in contestants.iter().zip(&mut figures) {
            let output = kafka.topic("nyse", PARTITIONS);
            let turn = measure(command(&output).spawn(), || kafka.total(&output) as f64 / kept as f64, records);
            assert_eq!(kafka.total(&output), kept, "{name} wrote the wrong number of records");
            kafka.delete(&output);
            eprintln!(
                "round {round}, {name}: {:.0} ns, {:.0} records/s, {:.0} MiB",
                turn.cpu_per_record, turn.per_second, turn.peak_mebibytes
            );
            figures.push(turn);
        }
    }

    let bytes: usize = (0..1000).map(|number| trade(number).text().len()).sum();
    println!("\n{records} trades of {} bytes, medians of {rounds} rounds\n", bytes / 1000);
    println!(
        "| Contestant | CPU ns per record | Against the bare loop | Records/s | Peak MiB |\n|---|---|---|---|---|"
    );
    let floor = median(figures[0].iter().map(|turn| turn.cpu_per_record));
    for ((name, _), turns) in contestants.iter().zip(&figures) {
        let cpu = median(turns.iter().map(|turn| turn.cpu_per_record));
        let (speed, peak) =
            (median(turns.iter().map(|turn| turn.per_second)), median(turns.iter().map(|turn| turn.peak_mebibytes)));
        println!("| {name} | {cpu:.0} | {:.2} | {speed:.0} | {peak:.0} |", cpu / floor);
    }
}

/// `progress` is the share of its output that the broker has.
fn measure(mut running: Running, progress: impl Fn() -> f64, records: u64) -> Figures {
    let (mut marks, mut peak_mebibytes) = (Vec::new(), 0.0);
    while !running.has_exited() {
        let done = progress();
        if WINDOW.get(marks.len()).is_some_and(|&mark| done >= mark) {
            marks.extend(cpu_nanoseconds(running.id()).map(|cpu| (done, cpu, Instant::now())));
        }
        peak_mebibytes = running.mebibytes("VmHWM").unwrap_or(peak_mebibytes);
        thread::sleep(Duration::from_millis(50));
    }
    running.wait().succeeds();
    let [from, to] = marks[..] else { panic!("the run was too short to measure; give more --records") };
    let routed = (to.0 - from.0) * records as f64;
    Figures {
        cpu_per_record: (to.1 - from.1) / routed,
        per_second: routed / (to.2 - from.2).as_secs_f64(),
        peak_mebibytes,
    }
}

/// User and system time, of all its threads.
fn cpu_nanoseconds(process: u32) -> Option<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let ticks = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2).map(|field| field.parse::<f64>().ok());
    Some(ticks.sum::<Option<f64>>()? * TICK_NANOSECONDS)
}
