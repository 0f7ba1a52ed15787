//! The example filter against jq, from a file on stdin to a file on stdout.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use wasm_router_tests::Router;

use crate::median;
use crate::trades::{is_nyse, trade};

const RECORDS: u64 = 1_200_000;

pub fn run(rounds: u32) {
    let router = Router::new("run --module @filter");
    router.run().succeeds();
    let (input, output) = (router.path("trades.jsonl"), router.path("kept.jsonl"));
    let mut file = BufWriter::new(File::create(&input).expect("a file"));
    (0..RECORDS)
        .try_for_each(|number| writeln!(file, "{}", trade(number).text()))
        .and_then(|()| file.flush())
        .expect("the trades");
    let mut jq = Command::new("jq");
    jq.args(["-c", r#"select(.marketid == "nyse")"#]);

    let mut contestants = [(jq, Vec::new()), (router.command(), Vec::new())];
    for _ in 0..rounds {
        for (command, turns) in &mut contestants {
            command.stdin(File::open(&input).expect("the trades")).stdout(File::create(&output).expect("a file"));
            let started = Instant::now();
            assert!(command.stderr(Stdio::null()).status().expect("it runs").success());
            turns.push(started.elapsed().as_secs_f64());
            // Only as far as the ids, because jq may write a price with other digits.
            let id = |line: &str| line.split(',').next().map(str::to_owned);
            let expected = (0..RECORDS).filter(|&number| is_nyse(number)).map(|number| id(trade(number).text()));
            assert!(fs::read_to_string(&output).expect("its output").lines().map(id).eq(expected));
        }
    }
    let version = Command::new("jq").arg("--version").output().expect("jq runs").stdout;
    let [theirs, ours] = contestants.map(|(_, turns)| median(turns));
    println!(
        "\n{RECORDS} trades from stdin to stdout: {} takes {theirs:.2} s and the router {ours:.2} s, which is {:.1} times as fast.",
        String::from_utf8_lossy(version.trim_ascii()),
        theirs / ours
    );
}
