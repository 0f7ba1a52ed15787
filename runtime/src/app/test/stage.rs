//! Runs one case on fresh instances, and gathers all that came of it.

use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;

use super::ports::{CaseSink, CaseSource, Landed};
use crate::app::clusters::Allowance;
use crate::app::loader::Loader;
use crate::config::{Case, Job};
use crate::flow::Topic;
use crate::pipeline::{Chain, Dispatcher, Outputs, Shared, Worker};
use crate::problem::Problem;
use crate::registry::Memory;
use crate::sandbox::{Module, PartitionCount, Services};
use crate::telemetry::Metrics;

pub struct Performance {
    pub landed: Vec<Landed>,
    pub logs: Vec<String>,
    pub metrics: Arc<Metrics>,
    pub error: Option<Problem>,
    /// If not, the error is not one that a case can expect: a file is missing or is no module.
    pub has_loaded: bool,
}

/// Keeps compiled modules from one case to the next.
#[derive(Default)]
pub struct Stage {
    last: Option<(Loader, Vec<Arc<Module>>)>,
}

impl Stage {
    pub fn perform(&mut self, case: &Case) -> Performance {
        let metrics = Arc::new(Metrics::new(case.job.limits.counters as usize));
        let (transcript, counts) = (Arc::<Mutex<Vec<String>>>::default(), case.partitions.clone());
        let partition_count = move |topic: &Topic| match counts.get(topic) {
            Some(&count) => PartitionCount::Known(count),
            None => PartitionCount::Unknown(format!("the topic `{topic}` is not among the case's `partitions`")),
        };
        let services = Services {
            clock: case.now,
            schemas: Arc::new(Memory::new(&case.schemas)),
            transcript: Some(Arc::clone(&transcript)),
            ..Services::new(&metrics, partition_count)
        };
        let mut has_loaded = false;
        let (landed, error) =
            self.run(case, services, &metrics, &mut has_loaded).unwrap_or_else(|problem| (Vec::new(), Some(problem)));
        Performance { landed, logs: std::mem::take(&mut *transcript.lock()), metrics, error, has_loaded }
    }

    fn run(
        &mut self,
        case: &Case,
        services: Services,
        metrics: &Arc<Metrics>,
        has_loaded: &mut bool,
    ) -> Result<(Vec<Landed>, Option<Problem>), Problem> {
        let job = Arc::new(Job { workers: 1, ..case.job.clone() });
        let (loader, compiled) = match self.last.take().filter(|(loader, _)| loader.has_limits(&job.limits)) {
            Some((loader, compiled)) => (loader.for_another(&job, services), compiled),
            None => (Loader::new(&job, services)?, Vec::new()),
        };
        let (loader, compiled) = self.last.insert((loader, compiled));
        let modules = loader.compile(loader.read(&job.modules)?, compiled)?;
        compiled.clone_from(&modules);
        *has_loaded = true;
        let chains = loader.start(&modules)?;
        if let Some(mistake) = chains.iter().flat_map(Chain::mistakes).next() {
            return Err(mistake);
        }
        chains.iter().flat_map(|chain| chain.declared_topics()).try_for_each(|topic| job.routing.check(topic))?;

        let shared = Shared::new(Arc::clone(&job), modules, chains, metrics);
        loader.on_guest_stack(|| {
            let landed = Rc::default();
            let copies = Box::new(CaseSink::new(case, &landed));
            let outputs = Outputs { copies, directory: None, dead_letters: None, dead_letter_directory: None };
            let dispatcher = Dispatcher::new(&job, outputs, metrics);
            let result =
                Worker::new(0, &shared, Box::new(CaseSource::new(case)), dispatcher, Allowance::of(&job).held).run();
            (landed.take(), result.err())
        })
    }
}
