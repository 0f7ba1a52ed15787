//! The time from a trade's sending to its copy's arrival at a reader, under a steady load.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::message::Headers;
use rdkafka::{Message, Offset, TopicPartitionList};
use wasm_router_tests::{Broker, Writer, cpu_nanoseconds, until};

use crate::contestants::{Contestant, Job};
use crate::median;
use crate::trades::{PARTITIONS, is_nyse, trade};

const PER_SECOND: u64 = 10_000;
/// The router's default, which Kafka Streams is given too.
const LINGER_MILLISECONDS: u32 = 5;
/// For the JVM to compile what it runs.
const WARM_UP: u64 = 15 * PER_SECOND;
const RECORDS: u64 = WARM_UP + 15 * PER_SECOND;

pub fn run(rounds: u32) {
    let kafka = Broker::start_for_benchmark();
    let contestants = [Contestant::Streams, Contestant::LastRelease(Job::Filter), Contestant::Router(Job::Filter)];
    let mut turns = contestants.map(|_| Vec::new());
    for round in 1..=rounds {
        for (contestant, turns) in contestants.into_iter().zip(&mut turns) {
            let percentiles = turns.push_mut(measure(&kafka, contestant));
            eprintln!("round {round}, {}: {percentiles:.1?} ms", contestant.name());
        }
    }

    println!(
        "\nLatency at {PER_SECOND} records a second with linger.ms={LINGER_MILLISECONDS}, medians of {rounds} turns\n"
    );
    println!(
        "| Milliseconds | Median | 99th percentile | Against Kafka Streams | Against the last release |\n|---|---|---|---|---|"
    );
    let medians = turns.map(|turns| [0, 1].map(|index| median(turns.iter().map(|turn: &[f64; 2]| turn[index]))));
    for (contestant, [middle, high]) in contestants.into_iter().zip(medians) {
        let (streams, release) = (high / medians[0][1], high / medians[1][1]);
        println!("| {} | {middle:.1} | {high:.1} | {streams:.2} | {release:.2} |", contestant.name());
    }
    println!("\nAn idle router uses {:.2}% of a core.", idle_share(&kafka) * 100.0);
}

/// The median and the 99th percentile, in milliseconds.
fn measure(kafka: &Broker, contestant: Contestant) -> [f64; 2] {
    let (source, output) = (kafka.topic("trades", PARTITIONS), kafka.topic("nyse", PARTITIONS));
    let linger = format!("{} linger.ms={LINGER_MILLISECONDS}", if contestant.is_streams() { "" } else { "-X" });
    let _running = contestant.command(&kafka.address, &source, &output).with(&linger).spawn();
    kafka.write(&source, (0..1000).map(trade));
    let primed = (0..1000).filter(|&number| is_nyse(number)).count();
    until("the first copies", || kafka.total(&output) == primed as i64);

    let (reader, mut partitions) = (kafka.consumer("reader"), TopicPartitionList::new());
    partitions.add_partition_range(&output, 0, PARTITIONS - 1);
    partitions.set_all_offsets(Offset::Beginning).and_then(|()| reader.assign(&partitions)).expect("an assignment");
    let (epoch, has_failed, mut delays) = (Instant::now(), AtomicBool::new(false), Vec::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            let writer = Writer::new(&kafka.address, &[("linger.ms", "1")]);
            for number in (0..RECORDS).take_while(|_| !has_failed.load(Ordering::Relaxed)) {
                let due = Duration::from_millis(number * 1000 / PER_SECOND);
                thread::sleep(due.saturating_sub(epoch.elapsed()));
                let sent = if number < WARM_UP { 0 } else { epoch.elapsed().as_micros() as u64 };
                writer.send(&source, &trade(number).header("sent", sent.to_le_bytes()));
                writer.poll();
            }
            writer.flush();
        });
        let expected = (WARM_UP..RECORDS).filter(|&number| is_nyse(number)).count();
        while delays.len() < expected
            && !has_failed.fetch_or(epoch.elapsed() > Duration::from_secs(120), Ordering::Relaxed)
        {
            let Some(Ok(message)) = reader.poll(Duration::from_millis(100)) else { continue };
            let sent = message
                .headers()
                .and_then(|headers| headers.try_get(2)?.value?.try_into().ok())
                .map_or(0, u64::from_le_bytes);
            delays.extend((sent > 0).then(|| (epoch.elapsed().as_micros() as u64 - sent) as f64 / 1000.0));
        }
        assert_eq!(delays.len(), expected, "{} has not delivered every trade", contestant.name());
    });
    delays.sort_by(f64::total_cmp);
    [delays[delays.len() / 2], delays[delays.len() * 99 / 100]]
}

fn idle_share(kafka: &Broker) -> f64 {
    let (source, output) = (kafka.topic("trades", PARTITIONS), kafka.topic("nyse", PARTITIONS));
    let running = Contestant::Router(Job::Filter).command(&kafka.address, &source, &output).serve();
    kafka.write(&source, (0..1000).map(trade));
    until("the router to be idle", || kafka.lag(&output, &source) == 0);
    let (before, started) = (cpu_nanoseconds(running.id()), Instant::now());
    thread::sleep(Duration::from_secs(20));
    (cpu_nanoseconds(running.id()) - before) / started.elapsed().as_nanos() as f64
}
