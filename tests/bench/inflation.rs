//! Memory on a topic whose batches inflate a hundredfold and more.

use wasm_router_tests::{Broker, Record, Router, Writer, last_release, until};

use crate::trades::PARTITIONS;
use crate::turn::OLDEST;

const IN_FLIGHT_MEBIBYTES: f64 = 64.0;
const RECORD_BYTES: usize = 10_000;
const RECORDS: i64 = 200_000;
const STALE_EVERY: i64 = 101;

pub fn run() {
    let kafka = Broker::start_for_benchmark();
    let source = kafka.topic("padded", PARTITIONS);
    let settings = [("compression.type", "zstd"), ("linger.ms", "500"), ("batch.size", "8000000")];
    let (writer, padding) = (Writer::new(&kafka.address, &settings), " ".repeat(RECORD_BYTES));
    for number in 0..RECORDS {
        let value = format!(r#"{{"marketid":"nyse","number":{number},"padding":"{padding}"}}"#);
        let record = Record::new(value).partition(number as i32 % PARTITIONS);
        writer.send(&source, &if number % STALE_EVERY == 0 { record.at(1) } else { record });
    }
    writer.flush();
    let stored = |partition| kafka.segment(&source, partition).metadata().expect("the partition's size").len();
    let inflated = RECORDS as u64 * RECORD_BYTES as u64;
    let factor = inflated / (0..PARTITIONS).map(stored).sum::<u64>();

    println!("\nEach job keeps {} MB of records that zstd made {factor} times smaller.\n", inflated / 1_000_000);
    println!("| Router | Idle MiB | Peak MiB | Against idle plus twice `limits.in_flight` |\n|---|---|---|---|");
    let filter = Router::new("run --module @filter");
    let copy = Router::new("run --exactly-once -X compression.type=zstd --on-error discard");
    let jobs = [
        ("Example filter", filter.clone(), false),
        ("Example filter in the last release", filter.clone().program(&last_release()), false),
        ("Plain copy in zstd, exactly once", copy.clone(), false),
        ("The same with 1% rejected", copy, true),
    ];
    filter.run().succeeds();
    filter.clone().program(&last_release()).run().succeeds();
    for (name, router, refuses_stale) in jobs {
        let (copy, empty) = (kafka.name("copy"), kafka.topic("empty", PARTITIONS));
        kafka.create(&copy, PARTITIONS, &[OLDEST][..refuses_stale.into()]);
        let start = |from| {
            router.with(&format!("--brokers {} --from {from} --to {copy} --group {from}.{copy}", kafka.address)).serve()
        };
        let idle = start(&empty).mebibytes("VmRSS").expect("its status");
        let running = start(&source);
        until("the last commit", || kafka.lag(&format!("{source}.{copy}"), &source) == 0);
        let peak = running.mebibytes("VmHWM").expect("its status");
        let mut count = 0;
        kafka.visit(&copy, |_| count += 1);
        assert_eq!(count, RECORDS - if refuses_stale { (RECORDS - 1) / STALE_EVERY + 1 } else { 0 });
        println!("| {name} | {idle:.0} | {peak:.0} | {:.2} |", peak / (idle + 2.0 * IN_FLIGHT_MEBIBYTES));
    }
}
