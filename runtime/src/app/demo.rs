//! `router demo`: the main job on an embedded broker, with a table of where each record landed.

use std::thread;
use std::time::Duration;

use router_config::{End, Input, Invocation, Job, ModuleFlag, ModuleSpec, Output, Start, Time};
use router_core::{Problem, Text};
use router_kafka::{EmbeddedCluster, Sample};

use super::Ending;
use super::control::Control;
use super::launch::Running;
use super::run::{finish, start};
use crate::driver::Shared;
use crate::telemetry::print;

const MODULE: &[u8] = include_bytes!("../../assets/by_market.wasm");
const MODULE_CONFIG: &str = r#"{"topics":{"nyse":"trades-nyse","nasdaq":"trades-nasdaq"}}"#;

const SOURCE: &str = "trades";
const DESTINATION: &str = "trades-nyse";
const DEAD_LETTERS: &str = "trades-dlq";
const PARTITIONS: i32 = 3;
/// Finds a trade's copies again, wherever a module sends them.
const ID_HEADER: &str = "trade-id";

const TRADES: [(i32, &str, Option<&str>); 7] = [
    (0, "AAPL", Some(r#"{"marketid":"nyse","price":189.5}"#)),
    (1, "MSFT", Some(r#"{"marketid":"nasdaq","price":411.2}"#)),
    (2, "GOOGL", Some(r#"{"marketid":"nyse","price":141.8}"#)),
    (0, "BP", Some(r#"{"marketid":"lse","price":4.71}"#)),
    (1, "NVDA", Some(r#"{"marketid":"nasdaq","price":122.6}"#)),
    (2, "IBM", Some(r#"{"marketid":"nyse","price":"#)),
    (0, "AAPL", None),
];

pub fn demo(modules: Vec<ModuleFlag>, keep_running: bool) -> Result<Ending, Problem> {
    let explain = |error| Problem::from_error(&error);
    let control = Control::start()?;
    let cluster =
        EmbeddedCluster::start(&[SOURCE, DESTINATION, "trades-nasdaq", DEAD_LETTERS], PARTITIONS).map_err(explain)?;
    let mut job = job(&cluster.address(), modules)?;
    cluster.write(&trades(1)).map_err(explain)?;

    if finish(start(job.clone(), None, &control)?) == Ending::Failure {
        return Ok(Ending::Failure);
    }
    control.detach();
    print(&table(&cluster.read_all().map_err(explain)?, 1));
    if !keep_running {
        print("\nNext: `router demo --module YOURS.wasm`, or add `--keep-running` to send records of your own.\n");
        return Ok(Ending::Success);
    }

    if let Input::Kafka(input) = &mut job.input {
        (input.start, input.end) = (Start::Latest, None);
    }
    let running = start(job, None, &control)?;
    let address = cluster.address();
    print(&format!(
        "\nThe broker is at {address}, and the router is still routing `{SOURCE}`. Ctrl-C stops both.\n\
         A module that is built again takes over, and is shown the trades. Or try:\n\n  \
         echo '{{\"marketid\":\"nyse\"}}' | kcat -P -b {address} -t {SOURCE}\n  \
         kcat -C -b {address} -t {DESTINATION} -e\n  \
         router run --module YOURS.wasm --brokers {address} --from {SOURCE} --on-error discard\n"
    ));
    follow_rebuilds(&running, &cluster).map_err(explain)?;
    Ok(finish(running))
}

/// Sends the trades again whenever a new version takes over, until the router stops.
fn follow_rebuilds(running: &Running, cluster: &EmbeddedCluster) -> anyhow::Result<()> {
    let Shared { rollout, metrics, switches, .. } = &*running.shared;
    let goes_on = || {
        thread::sleep(Duration::from_millis(20));
        !switches.is_stopped()
    };
    let mut shown = 1;
    while goes_on() {
        let version = rollout.status().current.number;
        if version > shown {
            shown = version;
            let read = metrics.records_read.get() + TRADES.len() as u64;
            cluster.write(&trades(version))?;
            while goes_on() && metrics.records_read.get() < read {}
            // The gauge is renewed less often than the counter.
            thread::sleep(Duration::from_millis(200));
            while goes_on() && metrics.bytes_in_flight.get() > 0 {}
            print(&table(&cluster.read_all()?, version));
        }
    }
    Ok(())
}

fn job(address: &str, modules: Vec<ModuleFlag>) -> Result<Job, Problem> {
    let (brokers, from) = (Some(address.to_owned()), vec![SOURCE.to_owned()]);
    let mut invocation = Invocation { modules, brokers, from, end: Some(End::Current), ..Invocation::default() };
    invocation.set("demo", "output.kafka.topic", DESTINATION);
    invocation.set("demo", "dead_letter.topic", DEAD_LETTERS);
    let mut job = invocation.resolve()?;
    if job.modules.is_empty() {
        job.modules.push(ModuleSpec::embedded("by-market", MODULE, MODULE_CONFIG));
    }
    if let (Input::Kafka(input), Output::Kafka(outputs)) = (&mut job.input, &mut job.output) {
        // The embedded broker takes seconds to form a group.
        input.group = None;
        (input.connection.embedded, outputs[0].connection.embedded) = (true, true);
    }
    Ok(job)
}

/// Each `round` has ids of its own.
fn trades(round: u64) -> Vec<Sample> {
    let samples = (1..).zip(TRADES).map(|(id, (partition, key, value))| Sample {
        topic: SOURCE.to_owned(),
        partition,
        timestamp: Some(Time::now().0 - 60_000 + id),
        key: Some(key.to_owned()),
        value: value.map(str::to_owned),
        headers: vec![(ID_HEADER.to_owned(), format!("{round}.{id}"))],
    });
    samples.collect()
}

fn header<'a>(sample: &'a Sample, name: &str) -> Option<&'a str> {
    sample.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

fn table(samples: &[Sample], round: u64) -> String {
    let (mut sources, copies): (Vec<_>, Vec<_>) = samples.iter().partition(|sample| sample.topic == SOURCE);
    let earlier: Vec<_> = sources
        .extract_if(.., |source| !header(source, ID_HEADER).is_some_and(|id| id.starts_with(&format!("{round}."))))
        .collect();
    sources.sort_by_key(|source| source.timestamp);
    // A module may have removed the header, or changed the timestamp, but rarely both.
    let is_copy_of = |copy: &Sample, source: &Sample| match header(copy, ID_HEADER) {
        Some(id) => Some(id) == header(source, ID_HEADER),
        None => copy.timestamp == source.timestamp,
    };
    let shown = |text: &Option<String>, null: &str| Text(text.as_deref().unwrap_or(null)).to_string();
    let landing = |copy: &Sample, source: Option<&Sample>| {
        let mut text = format!("{}/{}", copy.topic, copy.partition);
        if let (DEAD_LETTERS, Some(error)) = (copy.topic.as_str(), header(copy, "router.error")) {
            text += &format!("  {}", Text(error));
        } else if source.is_none_or(|source| (&source.key, &source.value) != (&copy.key, &copy.value)) {
            text += &format!("  as {} {}", shown(&copy.key, "(no key)"), shown(&copy.value, "(tombstone)"));
        }
        text
    };

    let mut rows = vec![["READ FROM", "KEY", "VALUE", "LANDED IN"].map(str::to_owned)];
    for source in &sources {
        let mut landings =
            copies.iter().filter(|copy| is_copy_of(copy, source)).map(|copy| landing(copy, Some(source)));
        let first = landings.next().unwrap_or_else(|| "(discarded)".to_owned());
        rows.push([
            format!("{SOURCE}/{}", source.partition),
            shown(&source.key, ""),
            shown(&source.value, "(tombstone)"),
            first,
        ]);
        rows.extend(landings.map(|landing| [String::new(), String::new(), String::new(), landing]));
    }
    let untraced = copies.iter().filter(|copy| !sources.iter().chain(&earlier).any(|source| is_copy_of(copy, source)));
    rows.extend(untraced.map(|copy| ["(untraced)".to_owned(), String::new(), String::new(), landing(copy, None)]));

    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let (a, b, c) = (width(0), width(1), width(2));
    rows.iter().fold("\n".to_owned(), |table, [from, key, value, to]| {
        table + &format!("{from:a$}  {key:b$}  {value:c$}  {to}\n")
    })
}
