//! Drives a worker on a thread: gives it its events and the time, and carries out its requests.

mod input;
mod job_ports;
mod log_reader;
mod poller;
mod reader;
mod restorer;
mod switches;
mod watchdog;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use router_config::{Job, now};
use router_core::{
    Chain, Event, Flow, GRACE, MaxRate, Metrics, Now, Problem, Request, Rollout, Settings, StateSettings, Worker,
};
use router_sandbox::Module;

pub use self::input::Input;
pub use self::job_ports::{JobPorts, Output};
pub use self::log_reader::LogReader;
pub use self::poller::Poller;
pub use self::reader::{Item, Reader};
pub use self::restorer::Restorer;
pub use self::switches::Switches;
use self::watchdog::Watchdog;
use crate::telemetry::Health;

/// The world outside a worker. No method but `wait` and `close` waits.
pub trait Ports {
    fn request(&mut self, requests: impl Iterator<Item = Request>);

    fn poll(&mut self, events: &mut Vec<Event>);

    /// Sleeps until there may be news, or at most until then.
    fn wait(&mut self, until: Instant);

    fn now(&self) -> Now {
        now()
    }

    /// Leaves in good order, if that can be done by the deadline.
    fn close(self, deadline: Instant);
}

/// What the workers of one run have in common.
pub struct Shared {
    pub job: Arc<Job>,
    pub rollout: Arc<Rollout>,
    pub metrics: Arc<Metrics>,
    pub max_rate: Option<Arc<MaxRate>>,
    /// `Some` if a module had state at the start.
    pub state: Option<Arc<StateSettings>>,
    pub health: Health,
    pub switches: Arc<Switches>,
    /// Why something other than a worker has stopped the run.
    pub problem: Mutex<Option<Problem>>,
}

impl Shared {
    /// `chains` has one for each worker.
    pub fn new(
        job: Arc<Job>,
        modules: &[Arc<Module>],
        chains: Vec<Chain>,
        metrics: &Arc<Metrics>,
        switches: Arc<Switches>,
    ) -> Arc<Self> {
        // The job's own state has met the records of a replay already.
        let group = job.kafka_input().and_then(|input| input.group.clone()).filter(|_| job.replayed.is_none());
        Arc::new(Self {
            state: chains.iter().any(Chain::uses_state).then(|| StateSettings::new(group, job.limits.state)),
            rollout: Arc::new(Rollout::new(Module::for_rollout(modules), chains, &job.reload, metrics)),
            max_rate: job.kafka_input().and_then(|input| input.max_rate).map(MaxRate::new),
            health: Health::new(job.workers),
            switches,
            problem: Mutex::default(),
            metrics: Arc::clone(metrics),
            job,
        })
    }

    /// The group with which the modules' state is committed.
    pub fn state_group(&self) -> Option<&str> {
        self.state.as_ref()?.group.as_deref()
    }
}

/// Runs one worker to its end.
pub fn drive(index: usize, shared: &Shared, settings: Settings, mut ports: impl Ports) -> Result<(), Problem> {
    let mut worker = Worker::new(index, &Arc::new(settings), &shared.rollout, &shared.metrics, ports.now());
    let mut watchdog = Watchdog::new(index);
    let (mut events, mut requests) = (Vec::new(), Vec::new());
    let mut is_paused = false;
    loop {
        ports.poll(&mut events);
        if shared.switches.is_paused() != is_paused {
            is_paused = !is_paused;
            events.push(Event::Paused(is_paused));
        }
        if shared.switches.is_stopped() {
            events.push(Event::Stop);
        }
        let now = ports.now();
        for event in events.drain(..) {
            worker.handle(event, now);
        }
        let flow = worker.step(now, &mut requests);
        if worker.is_stopping() {
            shared.switches.stop();
        }
        watchdog.observe(&worker, &shared.health, now.instant);

        // A request may leave only at the next poll, or be answered at once, which wakes nobody.
        let has_asked = !requests.is_empty();
        ports.request(requests.drain(..));
        match flow {
            Flow::Done => break,
            Flow::Sleep(until) if !has_asked => ports.wait(until),
            Flow::Sleep(_) | Flow::Busy => {}
        }
    }
    let result = worker.finish(ports.now());
    ports.close(Instant::now() + GRACE);
    result
}
