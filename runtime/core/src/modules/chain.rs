//! One worker's instances of one version of the modules, and the order in which a record meets their hooks.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use tracing::warn;

use super::pace::Pace;
use super::{Call, Drafts, Fault, Instance};
use crate::{
    Acknowledgement, Cause, Hook, Metrics, ModuleState, OnError, Position, Problem, Text, Throttle, TimeSlice, Topic,
    Verdict,
};

const MOST_PER_CALL: usize = 1024;

/// One hook of one module.
pub(super) struct Step {
    instance: usize,
    pub module: Arc<str>,
    pub hook: Hook,
    pub on_error: OnError,
    pub uses_state: bool,
    pub pace: Pace,
    /// By `Outcome`. A hook that only observes has none.
    pub outcomes: Vec<Counter>,
    seconds: Counter<f64, AtomicU64>,
    /// A hook that only observes is left out until then, after it ran out of time.
    rests_until: Option<Instant>,
}

/// How far a list of acknowledgements has come through the modules.
#[derive(Default)]
pub(super) struct Cursor {
    step: usize,
    delivered: usize,
}

pub struct Chain {
    instances: Vec<Box<dyn Instance>>,
    pub(super) deciding: Vec<Step>,
    acknowledging: Vec<Step>,
    committing: Vec<Step>,
    faults: ObserverFaults,
}

impl Chain {
    /// `on_error` is for the modules that set none.
    pub fn new(instances: Vec<Box<dyn Instance>>, on_error: OnError, metrics: &Arc<Metrics>) -> Self {
        let steps = |hooks: &[Hook]| {
            let mut steps = Vec::new();
            for &hook in hooks {
                for (index, instance) in instances.iter().enumerate() {
                    let profile = instance.profile();
                    if !profile.hooks.contains(&hook) {
                        continue;
                    }
                    let takes_many = profile.takes_batches || !Hook::DECIDING.contains(&hook);
                    steps.push(Step {
                        instance: index,
                        module: Arc::clone(&profile.name),
                        hook,
                        on_error: profile.on_error.unwrap_or(on_error),
                        uses_state: profile.uses_state,
                        pace: Pace::new(profile.time_limit, if takes_many { MOST_PER_CALL } else { 1 }),
                        outcomes: metrics.outcomes(&profile.name, hook),
                        seconds: metrics.hook_seconds(&profile.name, hook),
                        rests_until: None,
                    });
                }
            }
            steps
        };
        Self {
            deciding: steps(&Hook::DECIDING),
            acknowledging: steps(&[Hook::OnAcknowledgement]),
            committing: steps(&[Hook::OnCommit]),
            instances,
            faults: ObserverFaults {
                metrics: Arc::clone(metrics),
                warnings: Throttle::new(5, Duration::from_secs(10)),
            },
        }
    }

    pub fn declared_topics(&self) -> impl Iterator<Item = &Topic> {
        self.instances.iter().flat_map(|instance| &instance.profile().declared_topics)
    }

    /// What the modules have found in their configs that cannot work.
    pub fn mistakes(&self) -> impl Iterator<Item = Problem> {
        self.instances.iter().flat_map(|instance| &instance.profile().mistakes).cloned()
    }

    pub fn hooks(&self) -> impl Iterator<Item = Hook> {
        self.instances.iter().flat_map(|instance| &instance.profile().hooks).copied()
    }

    pub fn uses_state(&self) -> bool {
        self.instances.iter().any(|instance| instance.profile().uses_state)
    }

    /// Whether a record must meet every hook before the next meets any. Else one hook of a module could see what its
    /// other hook wrote for a later record, and a commit between the two records would store that.
    pub(super) fn takes_records_singly(&self) -> bool {
        let has_two = |step: &Step| self.deciding.iter().any(|it| it.instance == step.instance && it.hook != step.hook);
        self.deciding.iter().any(|step| step.uses_state && has_two(step))
    }

    pub(super) fn is_fresh(&self, step: usize) -> bool {
        self.instances[self.deciding[step].instance].is_fresh()
    }

    /// Appends a verdict for one or more of the first drafts.
    pub(super) fn decide(
        &mut self,
        step: usize,
        drafts: Drafts<'_>,
        state: Option<&mut ModuleState>,
        verdicts: &mut Vec<Verdict>,
        time: &mut TimeSlice,
    ) -> Result<(), Fault> {
        let (step, before) = (&mut self.deciding[step], verdicts.len());
        let (result, took) = self.instances[step.instance].call(Call::Decide(step.hook, drafts, state, verdicts));
        step.record(verdicts.len() - before, took, time);
        result
    }

    pub(super) fn wants_acknowledgements(&self) -> bool {
        !self.acknowledging.is_empty()
    }

    /// Returns true once every module has seen them all.
    pub(super) fn acknowledge(&mut self, all: &[Acknowledgement], at: &mut Cursor, time: &mut TimeSlice) -> bool {
        while let Some(step) = self.acknowledging.get_mut(at.step) {
            let rest = &all[at.delivered..];
            let some = &rest[..rest.len().min(step.pace.size())];
            if some.is_empty() || step.is_resting(time) {
                *at = Cursor { step: at.step + 1, delivered: 0 };
                continue;
            }
            if time.is_over() {
                return false;
            }
            let (result, took) = self.instances[step.instance].call(Call::Acknowledge(some));
            step.record(some.len(), took, time);
            at.delivered += some.len();
            if let Err(fault) = result {
                // A module that spins here would otherwise cost its time limit for every record.
                at.delivered = all.len();
                step.rest_after(&fault, took, time);
                self.faults.report(&step.module, step.hook.name(), fault, time.instant());
            }
        }
        true
    }

    pub(super) fn commit(&mut self, offsets: &[Position], time: &mut TimeSlice) {
        for step in &mut self.committing {
            if step.is_resting(time) {
                continue;
            }
            let (result, took) = self.instances[step.instance].call(Call::Commit(offsets));
            step.record(0, took, time);
            if let Err(fault) = result {
                step.rest_after(&fault, took, time);
                self.faults.report(&step.module, step.hook.name(), fault, time.instant());
            }
        }
    }

    pub fn close(mut self, now: Instant) {
        for instance in &mut self.instances {
            if let (Err(fault), _) = instance.call(Call::Close) {
                self.faults.report(&instance.profile().name, "close", fault, now);
            }
        }
    }
}

impl Step {
    fn is_resting(&self, time: &TimeSlice) -> bool {
        self.rests_until.is_some_and(|until| time.instant() < until)
    }

    /// So that an observer which always times out takes a tenth of the worker's time at most.
    fn rest_after(&mut self, fault: &Fault, took: Duration, time: &TimeSlice) {
        if matches!(fault, Fault::Crash(failure) if failure.cause == Cause::TimeLimit) {
            self.rests_until = Some(time.instant() + took * 9);
        }
    }

    fn record(&mut self, count: usize, took: Duration, time: &mut TimeSlice) {
        time.spend(took);
        self.seconds.inc_by(took.as_secs_f64());
        if count > 0 {
            self.pace.observe(count, took);
        }
    }
}

/// Counts and logs the faults of the calls that only observe.
struct ObserverFaults {
    metrics: Arc<Metrics>,
    warnings: Throttle,
}

impl ObserverFaults {
    fn report(&mut self, module: &str, call: &str, fault: Fault, now: Instant) {
        let why = match fault {
            Fault::Crash(failure) => {
                self.metrics.count_failure(module, failure.cause);
                failure.to_string()
            }
            Fault::Outage(why) => why,
        };
        if self.warnings.admit(now).is_some() {
            warn!(module, "`{call}` failed, which changes no delivery: {}", Text(&why));
        }
    }
}
