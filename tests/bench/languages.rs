//! The soak: each language's new project routes a million trades, while its memory is watched.

use std::fs;
use std::io::Write;
use std::time::{Duration, Instant};

use wasm_router_tests::{LANGUAGES, Project, Router};

use crate::median;
use crate::trades::{is_nyse, trade};

const RECORDS: u64 = 1_000_000;
const PARTS: u64 = 10;
/// Between the second tenth of the run and the last, memory may grow by this factor.
const FLAT: f64 = 1.15;
/// Or by this much, because the allocator takes and returns a few huge pages at a time.
const SLACK_MEBIBYTES: f64 = 6.0;

pub fn run() {
    let part = |index| -> String {
        (index * RECORDS / PARTS..(index + 1) * RECORDS / PARTS)
            .map(|number| format!("{}\n", trade(number).text()))
            .collect()
    };
    let parts: Vec<String> = (0..PARTS).map(part).collect();
    let kept = (0..RECORDS).filter(|&number| is_nyse(number)).count() as u64;

    println!("\n{RECORDS} trades on stdin, through the module that `router new` writes\n");
    println!(
        "| Language | Size, KiB | First start, ms | Cached start, ms | MiB compiling | MiB once compiled | Records/s | MiB after 20% | MiB at the end |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for language in LANGUAGES {
        let project = Project::new(language);
        let size = fs::metadata(project.build()).expect("a module").len() / 1024;
        let router = project.router("run --module module.wasm");
        let uncached = router.clone().env("ROUTER_CACHE_DIR", "");
        let (first, [compiling, compiled]) = (start(&uncached), peak_and_idle_mebibytes(&uncached));
        let cached = median([(); 5].map(|()| start(&router)));

        let mut running = router.serve();
        let (mut memory, mut spent) = (Vec::new(), Duration::ZERO);
        for (done, part) in (1..).zip(&parts) {
            let started = Instant::now();
            running.stdin().write_all(part.as_bytes()).expect("it reads");
            while running.metric("router_records_read_total") < (done * RECORDS / PARTS) as f64 {}
            spent += started.elapsed();
            memory.push(running.mebibytes("VmRSS").expect("its memory"));
        }
        // A trap that no record is blamed for fails nothing, so it is looked for here.
        assert_eq!(running.metric("router_instance_restarts_total"), 0.0, "{language} trapped");
        running.stop().counts([RECORDS, kept, RECORDS - kept, 0]);

        let (early, late, speed) = (memory[1], memory[PARTS as usize - 1], RECORDS as f64 / spent.as_secs_f64());
        println!(
            "| {language} | {size} | {first:.0} | {cached:.0} | {compiling:.0} | {compiled:.0} | {speed:.0} | {early:.0} | {late:.0} |"
        );
        assert!(late <= (early * FLAT).max(early + SLACK_MEBIBYTES), "the memory of {language} grows: {memory:.0?}");
    }
}

fn peak_and_idle_mebibytes(router: &Router) -> [f64; 2] {
    let running = router.serve();
    let memory = ["VmHWM", "VmRSS"].map(|field| running.mebibytes(field).expect("its memory"));
    running.stop();
    memory
}

/// The milliseconds that a run of three records takes.
fn start(router: &Router) -> f64 {
    let (mut command, started) = (router.command(), Instant::now());
    let trades = fs::File::open(router.path("trades.jsonl")).expect("the project's trades");
    assert!(command.stdin(trades).output().expect("a run").status.success());
    started.elapsed().as_secs_f64() * 1000.0
}
