//! Routes numbered records through a cluster of three brokers while things break, and then audits the result.

mod faults;
mod fleet;
mod job;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use wasm_router_tests::{Audit, Broker, Feeder, Relay, Router, eventually, last_release, rolling_upgrade, root, until};

use self::faults::{Fault, Saboteur};
use self::fleet::Fleet;
use self::job::Job;

#[derive(Parser)]
#[command(bin_name = "scripts/chaos")]
struct Arguments {
    /// Run one mode only
    #[arg(long, value_enum)]
    delivery: Option<Delivery>,
    /// How many rounds; each has one fault of each of the nine kinds
    #[arg(long, default_value_t = 12)]
    rounds: u32,
    /// The fewest records to route in each mode
    #[arg(long, default_value_t = 5_000_000)]
    records: u64,
    /// It decides the order, the targets and the lengths of the faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The consumer group protocol
    #[arg(long, default_value = "classic", value_parser = ["classic", "consumer"])]
    protocol: String,
    /// Put one of the routers on librdkafka
    #[arg(long)]
    mixed: bool,
    /// Give the job state: a counter, and `builtin:dedupe` on ids that each come twice
    #[arg(long)]
    stateful: bool,
    /// At least once, send some copies to a second cluster, which is killed in each round
    #[arg(long)]
    two_clusters: bool,
    /// In place of the faults, upgrade a group from the last release, through librdkafka, to batches
    #[arg(long)]
    upgrade: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Delivery {
    AtLeastOnce,
    ExactlyOnce,
}

impl Delivery {
    fn name(self) -> &'static str {
        if self == Self::ExactlyOnce { "exactly_once" } else { "at_least_once" }
    }

    fn allows(self, audit: &Audit) -> bool {
        *audit == Audit { duplicated: if self == Self::AtLeastOnce { audit.duplicated } else { 0 }, ..Audit::CLEAN }
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let relays = [(); 3].map(|()| Relay::start());
    let kafka = Broker::start_relayed_cluster(&relays);
    job::prove_the_checker(&kafka);
    let modes = arguments.delivery.map_or(vec![Delivery::AtLeastOnce, Delivery::ExactlyOnce], |only| vec![only]);
    if arguments.upgrade {
        return if modes.into_iter().all(|it| upgrade(&kafka, it)) { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let results: Vec<_> = modes.into_iter().map(|delivery| run(&kafka, &relays, delivery, &arguments)).collect();

    println!(
        "\nSeed {}, the {} protocol, {} faults of each kind{}\n",
        arguments.seed,
        arguments.protocol,
        arguments.rounds,
        if arguments.stateful { ", with state" } else { "" }
    );
    println!(
        "| Delivery | Faults | Records | Lost | Reordered | Altered | Duplicated | Routers that failed | Minutes |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    results.iter().for_each(|(row, _)| println!("{row}"));
    if results.iter().all(|(_, has_passed)| *has_passed) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// No router crashes, so neither mode may repeat a record.
fn upgrade(kafka: &Broker, delivery: Delivery) -> bool {
    let router = Router::new("run").config(&format!("delivery: {}", delivery.name()));
    let [fall_back, batches] = ["librdkafka", "batches"].map(|path| router.with(&format!("--data-path {path}")));
    let audit = rolling_upgrade(kafka, &[router.program(&last_release()), fall_back, batches]);
    println!("{}: {audit:?}", delivery.name());
    audit == Audit::CLEAN
}

/// Returns a row of the table, and whether the guarantees held.
fn run(kafka: &Broker, relays: &[Arc<Relay>], delivery: Delivery, arguments: &Arguments) -> (String, bool) {
    /// A little less than a round takes, so that the records last through all the faults.
    const ROUND: Duration = Duration::from_secs(24);
    let brokers = relays.iter().map(|relay| relay.address.as_str()).collect::<Vec<_>>().join(",");
    let (job, started) = (Job::new(kafka, &brokers, delivery, arguments), Instant::now());
    let per_second = arguments.records / (ROUND * arguments.rounds.max(1)).as_secs() + 1;
    // Only batches of a few hundred records are forwarded.
    let feeder =
        Feeder::start_lingering(kafka, &job.source, per_second, &(1_500_000 / per_second).min(500).to_string());
    let mut random = fastrand::Rng::with_seed(arguments.seed);
    let (mut fleet, faults) = std::thread::scope(|scope| {
        let (mut saboteur, mut faults) = (Saboteur::new(kafka, relays, &job, scope), 0);
        for round in 1..=arguments.rounds {
            let mut kinds = Fault::ALL.to_vec();
            kinds.extend(job.second_cluster.as_ref().map(|_| Fault::KillSecondCluster));
            random.shuffle(&mut kinds);
            for fault in kinds {
                let what = saboteur.strike(fault, random.fork());
                eprintln!("{:4}s {} round {round}: {what}", started.elapsed().as_secs(), delivery.name());
                faults += 1;
            }
        }
        (saboteur.relent(), faults)
    });

    until("the last records", || kafka.total(&job.source) as u64 >= arguments.records);
    let records = feeder.finish();
    catch_up(kafka, &job, &mut fleet);
    let [forwarded, built] = fleet.batches();
    eprintln!("the last routers forwarded {forwarded} batches, and built {built}");
    let (failures, logs) = fleet.stop();
    job.await_transactions(kafka);
    let audit = job.audit(kafka, records);
    let Audit { lost, reordered, altered, duplicated } = audit;
    let (name, minutes) = (delivery.name(), started.elapsed().as_secs_f64() / 60.0);
    let row = format!(
        "| `{name}` | {faults} | {records} | {lost} | {reordered} | {altered} | {duplicated} | {failures} | {minutes:.1} |"
    );
    eprintln!("{row}");
    job.remove(kafka);
    let has_passed = delivery.allows(&audit) && failures == 0;
    if !has_passed {
        keep_logs(&logs, &format!("chaos-{name}-{}.log", arguments.seed));
    }
    (row, has_passed)
}

/// A run is not repeatable, so these are all that can explain it. Each line begins with its time, by which they are merged.
fn keep_logs(logs: &[String], name: &str) {
    let numbered =
        logs.iter().enumerate().flat_map(|(router, log)| log.lines().map(move |it| format!("{it} router={router}\n")));
    let mut lines: Vec<_> = numbered.collect();
    lines.sort();
    let path = root().join("target").join(name);
    std::fs::write(&path, lines.concat()).expect("the logs are written");
    eprintln!("the routers' logs are in {}", path.display());
}

/// If it takes long, this says which partitions are behind, since the whole logs are too long to tell.
fn catch_up(kafka: &Broker, job: &Job, fleet: &mut Fleet<'_>) {
    let mut suspicion = Some(Instant::now() + Duration::from_secs(45));
    // On a slow machine they can be far behind, so only a lag that does not shrink is a failure.
    let mut least_lag = i64::MAX;
    while least_lag > 0 {
        least_lag = eventually("the routers to catch up", || {
            fleet.tend();
            if suspicion.take_if(|at| Instant::now() >= *at).is_some() {
                let (committed, ends) = (kafka.committed(&job.source, &job.source), kafka.reachable_ends(&job.source));
                eprintln!("still behind: committed {committed:?} of {ends:?}\n{}", fleet.last_lines());
            }
            Some(kafka.lag(&job.source, &job.source)).filter(|lag| (0..least_lag).contains(lag))
        });
    }
}
