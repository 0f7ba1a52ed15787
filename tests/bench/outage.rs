//! Kills the output's cluster under load for longer than `max.poll.interval.ms`, and watches the router's memory.

use std::thread;
use std::time::Duration;

use wasm_router_tests::{Audit, Broker, Feeder, Router, until};

use crate::trades::PARTITIONS;

const IN_FLIGHT_MEBIBYTES: f64 = 64.0;
const PER_SECOND: u64 = 50_000;
const DOWN: Duration = Duration::from_secs(25);

pub fn run() {
    let (input, output) = (Broker::start_for_benchmark(), Broker::start_for_benchmark());
    let (source, copy) = (input.topic("source", PARTITIONS), output.topic("copy", PARTITIONS));
    let config = format!("output: {{kafka: {{brokers: '{}'}}}}", output.address);
    let router = Router::between(&input, &source, &copy).config(&config).with("--module @filter");
    let running = router.with("-X max.poll.interval.ms=10000 -X session.timeout.ms=10000").serve();
    let idle = running.mebibytes("VmRSS").expect("its status");
    let feeder = Feeder::start_lingering(&input, &source, PER_SECOND, "0");
    until("copies to flow", || output.total(&copy) > PER_SECOND as i64);

    output.node(0).kill();
    thread::sleep(DOWN);
    let backlog = input.lag(&source, &source);
    assert!(output.node(0).start());
    let count = feeder.finish();
    until("the router to catch up", || input.lag(&source, &source) == 0);

    let (peak, bound) = (running.mebibytes("VmHWM").expect("its status"), idle + 2.0 * IN_FLIGHT_MEBIBYTES);
    let (rebalances, audit) = (running.metric("router_rebalances_total") - 1.0, Audit::of(&output, &copy, count));
    println!(
        "\nWith the output down for {DOWN:?}, {backlog} records waited. The router took {idle:.0} MiB when idle and"
    );
    println!(
        "{peak:.0} MiB at its peak, {:.2} of idle plus twice `limits.in_flight`. Rebalances: {rebalances}. {audit:?}",
        peak / bound
    );
    assert!(peak <= bound && rebalances == 0.0 && Audit { duplicated: 0, ..audit } == Audit::CLEAN);
}
