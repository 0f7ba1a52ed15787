//! Each language's new project routes a million trades, while its memory is watched. So does that of the last release.

use std::fs;
use std::io::Write;
use std::time::{Duration, Instant};

use wasm_router_tests::{LANGUAGES, Project, Router, last_release};

use crate::median;
use crate::trades::{is_nyse, trade};

const RECORDS: u64 = 1_000_000;
const PARTS: u64 = 10;
/// Between the second tenth of the run and the last, memory may grow by this factor.
const FLAT: f64 = 1.15;
/// Or by this much, because the allocator keeps some 12 MiB of freed pages before it returns them together.
const SLACK_MEBIBYTES: f64 = 16.0;
const RUN: &str = "run --module module.wasm";

/// One turn's records a second, and its memory after the second part and the last.
type Soak = [f64; 3];

pub fn run(rounds: u32) {
    let part = |index| -> String {
        (index * RECORDS / PARTS..(index + 1) * RECORDS / PARTS)
            .map(|number| format!("{}\n", trade(number).text()))
            .collect()
    };
    let parts: Vec<String> = (0..PARTS).map(part).collect();
    let projects = LANGUAGES.map(|language| {
        // The last release has no TypeScript.
        let old = (language != "ts").then(|| Project::made_by(Router::new("").program(&last_release()), language));
        (Project::new(language), old)
    });
    projects.iter().flat_map(|(new, old)| [new].into_iter().chain(old)).for_each(|project| drop(project.build()));
    let turn = |(new, old): &(Project, Option<Project>)| (soak(new, &parts), old.as_ref().map(|old| soak(old, &parts)));
    let turns: Vec<_> = (0..rounds).map(|_| projects.each_ref().map(turn)).collect();
    let speed = |index: usize| median(turns.iter().map(|turn| turn[index].0[0]));

    println!("\n{RECORDS} trades on stdin, through the module that `router new` writes, medians of {rounds} turns\n");
    println!(
        "| Language | Records/s | The last release's | Against that | Against Rust | MiB after 20% | MiB at the end | The last release's |"
    );
    println!("{}|", "|---".repeat(8));
    let mut growing: Vec<&str> = Vec::new();
    for (index, language) in LANGUAGES.iter().enumerate() {
        let [new, early, late] = [0, 1, 2].map(|figure| median(turns.iter().map(|turn| turn[index].0[figure])));
        let old = |figure: usize| {
            turns[0][index].1.map(|_| median(turns.iter().filter_map(|turn| Some(turn[index].1?[figure]))))
        };
        let cell = |figure: Option<f64>, digits: usize| figure.map(|it| format!("{it:.digits$}")).unwrap_or_default();
        let (before, ratio, memory) = (cell(old(0), 0), cell(old(0).map(|old| new / old), 1), cell(old(2), 0));
        println!(
            "| {language} | {new:.0} | {before} | {ratio} | {:.2} | {early:.0} | {late:.0} | {memory} |",
            new / speed(0)
        );
        growing.extend((late > (early * FLAT).max(early + SLACK_MEBIBYTES)).then_some(*language));
    }

    println!("\n| Language | Size, KiB | First start, ms | Cached start, ms | MiB compiling | MiB once compiled |");
    println!("{}|", "|---".repeat(6));
    for (language, (project, _)) in LANGUAGES.iter().zip(&projects) {
        let router = project.router(RUN);
        let size = fs::metadata(router.path("module.wasm")).expect("a module").len() / 1024;
        let uncached = router.clone().env("ROUTER_CACHE_DIR", "");
        let (first, [compiling, compiled]) = (start(&uncached), peak_and_idle_mebibytes(&uncached));
        let cached = median([(); 5].map(|()| start(&router)));
        println!("| {language} | {size} | {first:.0} | {cached:.0} | {compiling:.0} | {compiled:.0} |");
    }
    assert!(growing.is_empty(), "memory grows in {growing:?}");
}

fn soak(project: &Project, parts: &[String]) -> Soak {
    let mut running = project.router(RUN).serve();
    let (mut memory, mut spent) = (Vec::new(), Duration::ZERO);
    for (done, part) in (1..).zip(parts) {
        let started = Instant::now();
        running.stdin().write_all(part.as_bytes()).expect("it reads");
        while running.metric("router_records_read_total") < (done * RECORDS / PARTS) as f64 {}
        spent += started.elapsed();
        memory.push(running.mebibytes("VmRSS").expect("its memory"));
    }
    // A trap that no record is blamed for fails nothing, so it is looked for here.
    assert_eq!(running.metric("router_instance_restarts_total"), 0.0, "a module trapped");
    let kept = (0..RECORDS).filter(|&number| is_nyse(number)).count() as u64;
    running.stop().counts([RECORDS, kept, RECORDS - kept, 0]);
    [RECORDS as f64 / spent.as_secs_f64(), memory[1], memory[PARTS as usize - 1]]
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
