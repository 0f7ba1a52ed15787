//! Memory on a topic whose batches inflate a hundredfold and more.

use wasm_router_tests::{Broker, Record, Router, Writer, last_release, until};

use crate::trades::PARTITIONS;

const IN_FLIGHT_MEBIBYTES: f64 = 64.0;
const RECORD_BYTES: usize = 10_000;
const RECORDS: i64 = 200_000;

pub fn run() {
    let kafka = Broker::start_for_benchmark();
    let source = kafka.topic("padded", PARTITIONS);
    let settings = [("compression.type", "zstd"), ("linger.ms", "500"), ("batch.size", "8000000")];
    let (writer, padding) = (Writer::new(&kafka.address, &settings), " ".repeat(RECORD_BYTES));
    for number in 0..RECORDS {
        let value = format!(r#"{{"marketid":"nyse","number":{number},"padding":"{padding}"}}"#);
        writer.send(&source, &Record::new(value).partition(number as i32 % PARTITIONS));
    }
    writer.flush();
    let stored = |partition| kafka.segment(&source, partition).metadata().expect("the partition's size").len();
    let inflated = RECORDS as u64 * RECORD_BYTES as u64;
    let factor = inflated / (0..PARTITIONS).map(stored).sum::<u64>();

    println!(
        "\nThe example filter keeps {} MB of records that zstd made {factor} times smaller.\n",
        inflated / 1_000_000
    );
    println!("| Router | Idle MiB | Peak MiB | Against idle plus twice `limits.in_flight` |\n|---|---|---|---|");
    let router = Router::new("run --module @filter");
    for (name, router) in [("This version", router.clone()), ("Last release", router.program(&last_release()))] {
        router.run().succeeds();
        let (copy, empty) = (kafka.topic("copy", PARTITIONS), kafka.topic("empty", PARTITIONS));
        let start = |from| {
            router.with(&format!("--brokers {} --from {from} --to {copy} --group {from}.{copy}", kafka.address)).serve()
        };
        let idle = start(&empty).mebibytes("VmRSS").expect("its status");
        let running = start(&source);
        until("the copies", || kafka.total(&copy) == RECORDS);
        let peak = running.mebibytes("VmHWM").expect("its status");
        println!("| {name} | {idle:.0} | {peak:.0} | {:.2} |", peak / (idle + 2.0 * IN_FLIGHT_MEBIBYTES));
    }
}
