//! Fifty idle jobs in one process, against the same jobs in a process each.

use std::time::{Duration, Instant};
use std::{fs, thread};

use wasm_router_tests::{Broker, Record, Router, Running, cpu_nanoseconds, until};

const JOBS: usize = 50;
const SETTLING: Duration = Duration::from_secs(15);
const WINDOW: Duration = Duration::from_secs(30);
const MODULES: &str =
    r#"modules: [{use: 'builtin:switch', config: {cases: [{when: 'value.marketid == "nyse"'}], otherwise: discard}}]"#;

pub fn run() {
    let kafka = Broker::start_for_benchmark();
    let topics: Vec<_> = (0..JOBS).map(|_| (kafka.topic("source", 3), kafka.topic("copy", 3))).collect();
    let mut folder = Router::new("");
    for (source, copy) in &topics {
        folder = folder.file(&format!("jobs/{source}.yaml"), kafka.job(source, copy, MODULES));
    }
    folder.with("lint jobs").run().succeeds();

    println!(
        "\n{JOBS} idle jobs, over {WINDOW:?}\n\n| | Resident MiB | Proportional MiB | Threads | Share of a core |\n|---|---|---|---|---|"
    );
    let measure = |name: &str, routers: Vec<Running>| {
        let before = kafka.watch_sum(&topics.iter().map(|(_, copy)| copy.clone()).collect::<Vec<_>>());
        let expected = before() + JOBS as i64;
        topics.iter().for_each(|(source, _)| kafka.write(source, [Record::new(r#"{"marketid":"nyse"}"#)]));
        until("each job's record", || before() == expected);
        thread::sleep(SETTLING);
        let sum = |figure: &dyn Fn(&Running) -> f64| routers.iter().map(figure).sum::<f64>();
        let (cpu, began) = (sum(&|it| cpu_nanoseconds(it.id())), Instant::now());
        thread::sleep(WINDOW);
        let share = (sum(&|it| cpu_nanoseconds(it.id())) - cpu) / began.elapsed().as_nanos() as f64 * 100.0;
        let [resident, proportional] =
            ["Rss:", "Pss:"].map(|field| sum(&|it| number(it, "smaps_rollup", field)) / 1024.0);
        let threads = sum(&|it| number(it, "status", "Threads:"));
        println!("| {name} | {resident:.0} | {proportional:.0} | {threads} | {share:.1}% |");
        routers.into_iter().for_each(|router| drop(router.stop()));
        [resident, proportional]
    };
    let together = measure("One process", vec![folder.with("run jobs").spawn()]);
    let each = topics.iter().map(|(source, _)| folder.with(&format!("run jobs/{source}.yaml")).spawn());
    let apart = measure("A process for each", each.collect());
    let [resident, proportional] = [0, 1].map(|index| together[index] / apart[index]);
    println!("\nOne process takes {resident:.2} of the resident memory, and {proportional:.2} of the proportional.");
}

fn number(router: &Running, file: &str, field: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{}/{file}", router.id())).expect("its status");
    let line = text.lines().find_map(|line| line.strip_prefix(field)).expect("the field");
    line.trim().trim_end_matches(" kB").parse().expect("a number")
}
