//! Runs many seeds on all cores, and counts what they reached.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, thread};

use parking_lot::Mutex;
use router_core::{CommitterState, Metrics, Recovery};

use crate::chance::Fault;
use crate::checker::Violation;
use crate::world::World;

const STATES: [CommitterState; 15] = {
    use CommitterState::*;
    use Recovery::*;
    [
        Initializing { again: false },
        Initializing { again: true },
        Open,
        Flushing,
        Checking,
        Verifying,
        Committing,
        Aborting(Resend),
        Aborting(Probe),
        Aborting(Rewind),
        Aborted(Resend),
        Aborted(Probe),
        Aborted(Rewind),
        Probing,
        Stopped,
    ]
};

#[derive(Default)]
pub struct Report {
    /// At least once, and exactly once.
    pub runs: [u64; 2],
    /// Those of them whose job has state.
    pub stateful_runs: [u64; 2],
    /// At-least-once runs in which nothing excused a duplicate.
    pub strict_runs: u64,
    /// Batches that the router's own client sent as they were stored, and that it built.
    pub batches: [u64; 2],
    /// In how many runs each was reached.
    faults: BTreeMap<Fault, u64>,
    states: BTreeMap<CommitterState, u64>,
    /// That of the lowest seed.
    pub failure: Option<(u64, Violation)>,
}

impl Report {
    fn add(&mut self, world: &World) {
        let is_exactly_once = world.env.scenario.settings.is_transactional();
        self.runs[usize::from(is_exactly_once)] += 1;
        self.stateful_runs[usize::from(is_exactly_once)] += u64::from(world.env.scenario.has_state());
        self.strict_runs += u64::from(!is_exactly_once && world.env.checker.excuse_for_duplicates.is_none());
        for (&(fault, _), &times) in Fault::ALL.iter().zip(&world.env.chance.struck) {
            *self.faults.entry(fault).or_default() += u64::from(times > 0);
        }
        for state in &world.states_reached {
            *self.states.entry(*state).or_default() += 1;
        }
    }

    /// Each fault and each state of the committer, with the number of runs that reached it.
    pub fn coverage(&self) -> impl Iterator<Item = (String, u64)> {
        let faults = self.faults.iter().map(|(fault, runs)| (format!("fault {fault:?}"), *runs));
        faults.chain(
            STATES.iter().map(|state| (format!("state {state:?}"), self.states.get(state).copied().unwrap_or(0))),
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, runs) in self.coverage() {
            writeln!(f, "{runs:>9} {name}")?;
        }
        let [at_least_once, exactly_once] = self.runs;
        writeln!(f, "{at_least_once:>9} runs at least once, of which {} allowed no duplicate", self.strict_runs)?;
        writeln!(f, "{exactly_once:>9} runs exactly once")?;
        writeln!(
            f,
            "{:>9} runs with state at least once, and {} exactly once",
            self.stateful_runs[0], self.stateful_runs[1]
        )?;
        writeln!(
            f,
            "{:>9} batches forwarded by the router's own client, and {} built",
            self.batches[0], self.batches[1]
        )
    }
}

fn run_one(seed: u64, keeps_history: bool, metrics: &Arc<Metrics>) -> (World, Result<(), Violation>) {
    let mut world = World::new(seed, keeps_history, metrics);
    let result = catch_unwind(AssertUnwindSafe(|| world.run())).unwrap_or_else(|_| Err("a panic".to_owned()));
    (world, result)
}

/// It stops at the first seed that fails.
pub fn run(seeds: Range<u64>) -> Report {
    let (next, end, report) = (AtomicU64::new(seeds.start), AtomicU64::new(seeds.end), Mutex::<Report>::default());
    let work = || {
        let metrics = Arc::new(Metrics::new(0));
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= end.load(Ordering::Relaxed) {
                let batches = &mut report.lock().batches;
                *batches = [batches[0] + metrics.batches_forwarded.get(), batches[1] + metrics.batches_encoded.get()];
                return;
            }
            let (world, result) = run_one(seed, false, &metrics);
            let mut report = report.lock();
            report.add(&world);
            if let Err(violation) = result
                && seed < end.fetch_min(seed, Ordering::Relaxed)
            {
                report.failure = Some((seed, violation));
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    report.into_inner()
}

/// Returns the run's history, whose last line says how it ended, and whether it passed.
pub fn replay(seed: u64) -> (String, bool) {
    let (world, result) = run_one(seed, true, &Arc::new(Metrics::new(0)));
    let mut lines = vec![format!("{:?}", world.env.scenario.settings)];
    lines.extend(world.env.history.0.unwrap_or_default());
    lines.push(match &result {
        Ok(()) => format!("seed {seed} passes"),
        Err(violation) => format!("seed {seed} fails: {violation}"),
    });
    (lines.join("\n"), result.is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_thousand_simulated_runs_keep_every_guarantee_and_reach_every_fault_and_state() {
        let report = run(0..10_000);

        if let Some((seed, _)) = report.failure {
            panic!("{}", replay(seed).0);
        }
        println!("{report}");
        assert_eq!(report.runs, [5000, 5000]);
        assert!(report.strict_runs > 500 && report.batches.iter().all(|&count| count > 1000), "{report}");
        assert!(report.stateful_runs.iter().all(|&runs| runs > 1000), "{report}");
        assert!(report.coverage().all(|(_, runs)| runs > 0), "{report}");
    }

    #[test]
    fn a_seed_replays_exactly() {
        for seed in 0..20 {
            assert_eq!(replay(seed), replay(seed));
        }
        assert_ne!(replay(0).0, replay(2).0);
    }
}
