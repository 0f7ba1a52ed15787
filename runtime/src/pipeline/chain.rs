//! One worker's instances of the modules, and the order in which a record meets their hooks.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use tracing::warn;

use super::pace::Pace;
use crate::flow::{Acknowledgement, Cause, Hook, OnError, Position, Topic, Verdict};
use crate::problem::Problem;
use crate::sandbox::{Drafts, Fault, Instance, Module, Services};
use crate::telemetry::{Metrics, Text, Throttle};

pub enum StartError {
    Refused(Problem),
    /// A module asked about a topic or a schema, and got no answer.
    Outage(Problem),
}

impl From<StartError> for Problem {
    fn from(error: StartError) -> Self {
        let (StartError::Refused(problem) | StartError::Outage(problem)) = error;
        problem
    }
}

/// One hook of one module.
pub(super) struct Step {
    instance: usize,
    pub module: Arc<str>,
    pub hook: Hook,
    pub on_error: OnError,
    pub pace: Pace,
    seconds: Counter<f64, AtomicU64>,
    /// A hook that only observes is left out until then, after it ran out of time.
    rests_until: Option<Instant>,
}

/// How far a group of acknowledgements has come through the modules.
#[derive(Default)]
pub(super) struct Delivery {
    step: usize,
    delivered: usize,
}

pub struct Chain {
    instances: Vec<Instance>,
    pub(super) deciding: Vec<Step>,
    acknowledging: Vec<Step>,
    committing: Vec<Step>,
    metrics: Arc<Metrics>,
    warnings: Throttle,
}

impl Chain {
    /// `on_error` is for the modules that set none.
    pub fn start(modules: &[Arc<Module>], on_error: OnError, services: &Services) -> Result<Self, StartError> {
        let mut chain = Self {
            instances: Vec::new(),
            deciding: Vec::new(),
            acknowledging: Vec::new(),
            committing: Vec::new(),
            metrics: Arc::clone(&services.metrics),
            warnings: Throttle::new(5, Duration::from_secs(10)),
        };
        for module in modules {
            chain.instances.push(start(module, services)?);
        }
        chain.deciding = Hook::DECIDING.into_iter().flat_map(|hook| chain.steps(hook, on_error)).collect();
        chain.acknowledging = chain.steps(Hook::OnAcknowledgement, on_error);
        chain.committing = chain.steps(Hook::OnCommit, on_error);
        Ok(chain)
    }

    fn steps(&self, hook: Hook, on_error: OnError) -> Vec<Step> {
        let using = self.instances.iter().enumerate().filter(|(_, instance)| instance.hooks().contains(&hook));
        let steps = using.map(|(index, instance)| {
            let Module { spec, limits, .. } = &**instance.module();
            Step {
                instance: index,
                module: Arc::clone(&spec.name),
                hook,
                on_error: spec.on_error.unwrap_or(on_error),
                pace: Pace::new(limits.time.0, instance.most_per_call(hook)),
                rests_until: None,
                seconds: self.metrics.hook_seconds(&spec.name, hook),
            }
        });
        steps.collect()
    }

    pub fn declared_topics(&self) -> impl Iterator<Item = &Topic> {
        self.instances.iter().flat_map(Instance::declared_topics)
    }

    /// What the modules have found in their configs that cannot work.
    pub fn mistakes(&self) -> impl Iterator<Item = Problem> {
        self.instances.iter().flat_map(Instance::mistakes)
    }

    pub fn hooks(&self) -> impl Iterator<Item = Hook> {
        self.instances.iter().flat_map(Instance::hooks).copied()
    }

    pub(super) fn is_fresh(&self, step: usize) -> bool {
        self.instances[self.deciding[step].instance].is_fresh()
    }

    /// Appends a verdict for one or more of the first drafts.
    pub(super) fn decide(&mut self, step: usize, drafts: Drafts<'_>, verdicts: &mut Vec<Verdict>) -> Result<(), Fault> {
        let step = &mut self.deciding[step];
        let (before, started) = (verdicts.len(), Instant::now());
        let result = self.instances[step.instance].decide(step.hook, drafts, verdicts);
        step.record(verdicts.len() - before, started);
        result
    }

    pub(super) fn wants_acknowledgements(&self) -> bool {
        !self.acknowledging.is_empty()
    }

    /// Returns true once every module has seen them all.
    pub(super) fn acknowledge(&mut self, all: &[Acknowledgement], at: &mut Delivery, until: Instant) -> bool {
        while let Some(step) = self.acknowledging.get_mut(at.step) {
            let rest = &all[at.delivered..];
            let (some, started) = (&rest[..rest.len().min(step.pace.size())], Instant::now());
            if some.is_empty() || step.is_resting(started) {
                *at = Delivery { step: at.step + 1, delivered: 0 };
                continue;
            }
            if started >= until {
                return false;
            }
            let result = self.instances[step.instance].acknowledge(some);
            step.record(some.len(), started);
            step.rest_after(&result, started);
            at.delivered += some.len();
            if let Err(fault) = result {
                // A module that spins here would otherwise cost its time limit for every record.
                at.delivered = all.len();
                let module = Arc::clone(&step.module);
                self.report(&module, Hook::OnAcknowledgement.name(), fault);
            }
        }
        true
    }

    pub(super) fn commit(&mut self, offsets: &[Position]) {
        for index in 0..self.committing.len() {
            let (step, started) = (&mut self.committing[index], Instant::now());
            if step.is_resting(started) {
                continue;
            }
            let result = self.instances[step.instance].commit(offsets);
            step.record(0, started);
            step.rest_after(&result, started);
            let module = Arc::clone(&step.module);
            result.unwrap_or_else(|fault| self.report(&module, Hook::OnCommit.name(), fault));
        }
    }

    pub fn close(mut self) {
        for mut instance in std::mem::take(&mut self.instances) {
            instance.close().unwrap_or_else(|fault| self.report(&instance.module().spec.name, "close", fault));
        }
    }

    /// For the calls that only observe.
    fn report(&mut self, module: &str, call: &str, fault: Fault) {
        let why = match fault {
            Fault::Crash(failure) => {
                self.metrics.count_failure(module, failure.cause);
                failure.to_string()
            }
            Fault::Outage(why) => why,
        };
        if self.warnings.admit(Instant::now()).is_some() {
            warn!(module, "`{call}` failed, which changes no delivery: {}", Text(&why));
        }
    }
}

impl Step {
    fn is_resting(&self, now: Instant) -> bool {
        self.rests_until.is_some_and(|until| now < until)
    }

    /// So that an observer which always times out takes a tenth of the worker's time at most.
    fn rest_after(&mut self, result: &Result<(), Fault>, started: Instant) {
        if matches!(result, Err(Fault::Crash(failure)) if failure.cause == Cause::TimeLimit) {
            self.rests_until = Some(started + started.elapsed() * 10);
        }
    }

    fn record(&mut self, count: usize, started: Instant) {
        let took = started.elapsed();
        self.seconds.inc_by(took.as_secs_f64());
        if count > 0 {
            self.pace.observe(count, took);
        }
    }
}

fn start(module: &Arc<Module>, services: &Services) -> Result<Instance, StartError> {
    let name = module.spec.described();
    let problem = match Instance::start(module, services) {
        Ok(instance) if !instance.hooks().is_empty() => return Ok(instance),
        Ok(_) => {
            Problem::invalid(format!("the module `{name}` has no hook that the router knows; its `hooks` lists none"))
                .help("write at least one hook, such as `route`")
        }
        Err(Fault::Outage(why)) => {
            let problem = Problem::failed(format!("the module `{name}` cannot be configured: {why}"));
            return Err(StartError::Outage(problem.help("try again when that is mended")));
        }
        Err(Fault::Crash(failure)) if failure.cause == Cause::Error => {
            return Err(StartError::Refused(module.spec.refusal(&failure.error)));
        }
        Err(Fault::Crash(failure)) => {
            Problem::invalid(format!("the module `{name}` fails as it starts: {}", failure.error)).help(
                if failure.cause == Cause::Trap { "mend the module" } else { "mend the module, or raise that limit" },
            )
        }
    };
    Err(StartError::Refused(problem.at(module.spec.provenance.place.clone())))
}
