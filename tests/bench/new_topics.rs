//! Records that name topics which the router has not seen, with the cluster a long round trip away.

use std::time::{Duration, Instant};

use wasm_router_tests::{Broker, Record, Relay, Router, last_release, until};

use crate::median;

const ROUND_TRIP: Duration = Duration::from_millis(100);
const UNSEEN: usize = 100;
const MISSING: usize = 5000;
const OTHERS: usize = 100_000;

/// The seconds until `expected` more copies are written. Each record is a topic's name and a source partition.
fn seconds(kafka: &Broker, router: &Router, copy: &str, records: &[(String, i32)], expected: usize) -> f64 {
    let source = kafka.topic("source", 2);
    let running = router.with(&format!("--from {source} --to {copy} --group {source}")).serve();
    let written = || running.metric("router_records_written_total") as usize;
    let record = |(topic, partition): &(String, i32)| Record::new("v").key(topic.as_str()).partition(*partition);
    kafka.write(&source, [0, 1].map(|partition| record(&(copy.to_owned(), partition))));
    until("the first records", || written() == 2);

    // It is frozen while the records are written, so that only its own time counts.
    running.signal("STOP");
    kafka.write(&source, records.iter().map(record));
    let started = Instant::now();
    running.signal("CONT");
    until("the copies", || written() == 2 + expected);
    started.elapsed().as_secs_f64()
}

pub fn run(rounds: u32) {
    let relay = Relay::start();
    let kafka = Broker::start_custom(|listeners| relay.listener_beside(listeners));
    let copy = kafka.topic("copy", 2);
    let unseen: Vec<_> = (0..UNSEEN).map(|_| kafka.topic("unseen", 2)).collect();
    let for_unseen: Vec<_> = (0..10).flat_map(|_| unseen.iter().map(|topic| (topic.clone(), 0))).collect();
    let others = vec![(copy.clone(), 0); OTHERS];
    let with_missing = |partition| {
        let chunks = others.chunks(OTHERS / MISSING).enumerate();
        chunks
            .flat_map(|(index, chunk)| [&[(format!("missing-{index}"), partition)], chunk].concat())
            .collect::<Vec<_>>()
    };
    let router = Router::new(&format!("run --brokers {} --on-error discard", relay.address))
        .config("modules: [{use: 'builtin:map', config: {topic: key}}]");
    relay.set_round_trip(ROUND_TRIP);

    println!("\n| At a round trip of {ROUND_TRIP:?} | Seconds |\n|---|---|");
    let row = |name: &str, router: &Router, records: &[(String, i32)], expected| {
        println!("| {name} | {:.1} |", median((0..rounds).map(|_| seconds(&kafka, router, &copy, records, expected))));
    };
    row(&format!("10 records for each of {UNSEEN} unseen topics"), &router, &for_unseen, for_unseen.len());
    row("The same, with the last release", &router.clone().program(&last_release()), &for_unseen, for_unseen.len());
    row(&format!("{OTHERS} records for a known topic"), &router, &others, OTHERS);
    row(
        &format!("The same, while another partition names {MISSING} missing topics"),
        &router,
        &with_missing(1),
        OTHERS,
    );
    row("The same, with those in its own partition", &router, &with_missing(0), OTHERS);
}
