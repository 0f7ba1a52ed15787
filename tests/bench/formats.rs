//! What routing on one field costs in each format, and what the other formats cost a job that has only JSON.

use std::time::Instant;

use wasm_router_tests::{Broker, Router, last_release};

use crate::contestants::Contestant::{self, LastRelease};
use crate::contestants::Job::{Rewriting, Where, WhereEncoded};
use crate::encodings::Encoding;
use crate::median;
use crate::rows::Rows;
use crate::trades::Workload;

pub fn run(records: u64, rounds: u32) {
    let json = Workload::of(records);
    let [avro, protobuf] = [Encoding::Avro, Encoding::Protobuf]
        .map(|encoding| (Contestant::Router(WhereEncoded(encoding)), Workload { encoding, ..json }));
    let (filter, rewriting) = (Contestant::Router(Where), Contestant::Router(Rewriting));
    let groups = [
        ("Half", json, &[LastRelease(Rewriting), rewriting, LastRelease(Where), filter][..]),
        ("Half", avro.1, &[avro.0]),
        ("Half", protobuf.1, &[protobuf.0]),
    ];
    let mut rows = Rows::new(&groups, &[]);
    let kafka = Broker::start_for_benchmark();
    rows.compete(&kafka, &kafka.address, rounds);

    println!("\n{records} trades, medians of {rounds} turns\n");
    rows.print(&[
        ("Avro against JSON", avro, (filter, json)),
        ("Protobuf against JSON", protobuf, (filter, json)),
        ("`--where` on JSON against the last release", (filter, json), (LastRelease(Where), json)),
        ("Filter and `builtin:map` against the last release", (rewriting, json), (LastRelease(Rewriting), json)),
    ]);
    drop(kafka);
    first_starts(rounds);
}

/// With nothing in the cache, so the module is compiled.
fn first_starts(rounds: u32) {
    let seconds = |router: Router| {
        let (router, start) =
            (router.clone().env("ROUTER_CACHE_DIR", &router.path("cache").to_string_lossy()), Instant::now());
        router.pipe(r#"{"marketid":"nyse"}"#).counts([1, 1, 0, 0]);
        start.elapsed().as_secs_f64()
    };
    println!("\n| First start | Seconds | The last release's | Ratio |\n|---|---|---|---|");
    for (name, line) in
        [("`--where`", "--where value.marketid=='nyse'"), ("`builtin:map`", "--module builtin:map --set set.a=1")]
    {
        let router = || Router::new("run").with(line);
        let turns: Vec<_> =
            (0..rounds).map(|_| [seconds(router()), seconds(router().program(&last_release()))]).collect();
        let [own, last] = [0, 1].map(|side| median(turns.iter().map(|turn| turn[side])));
        println!("| {name} | {own:.2} | {last:.2} | {:.2} |", own / last);
    }
}
