//! Runs one case on fresh instances, and gathers all that came of it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use router_config::{Case, Job};
use router_core::{Chain, Commits, Metrics, Problem, Settings, Topic};
use router_sandbox::{Module, PartitionCount, Services};

use super::framing;
use super::ports::{CasePorts, Written};
use crate::app::loader::Loader;
use crate::app::worker_settings::worker_settings;
use crate::driver::{Shared, drive};
use crate::registry::Memory;

pub struct Outcome {
    pub written: Vec<Written>,
    pub logs: Vec<String>,
    pub metrics: Arc<Metrics>,
    /// With what the modules registered.
    pub schemas: Arc<Memory>,
    pub error: Option<Problem>,
    /// If not, the error is not one that a case can expect: a file is missing or is no module.
    pub has_loaded: bool,
}

/// Keeps compiled modules from one case to the next.
#[derive(Default)]
pub struct Runner {
    last: Option<(Loader, Vec<Arc<Module>>)>,
}

impl Runner {
    pub fn run_case(&mut self, case: &Case) -> Outcome {
        let metrics = Arc::new(Metrics::new(case.job.limits.counters as usize));
        let (transcript, counts) = (Arc::<Mutex<Vec<String>>>::default(), case.partitions.clone());
        let partition_count = move |topic: &Topic| match counts.get(topic) {
            Some(&count) => PartitionCount::Known(count),
            None => PartitionCount::Unknown(format!("the topic `{topic}` is not among the case's `partitions`")),
        };
        let schemas = Arc::new(Memory::new(&case.schemas));
        let services = Services {
            clock: case.now,
            schemas: Arc::clone(&schemas) as _,
            transcript: Some(Arc::clone(&transcript)),
            ..Services::new(&metrics, partition_count)
        };
        let mut has_loaded = false;
        let (written, error) =
            self.run(case, services, &metrics, &mut has_loaded).unwrap_or_else(|problem| (Vec::new(), Some(problem)));
        Outcome { written, logs: std::mem::take(&mut *transcript.lock()), metrics, schemas, error, has_loaded }
    }

    fn run(
        &mut self,
        case: &Case,
        services: Services,
        metrics: &Arc<Metrics>,
        has_loaded: &mut bool,
    ) -> Result<(Vec<Written>, Option<Problem>), Problem> {
        let input = framing::frame_input(case, &*services.schemas)?;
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

        // The one commit is at the end.
        let settings = Settings {
            delay: None,
            commits: Commits::Offsets,
            commit_interval: Duration::from_secs(u32::MAX.into()),
            renews_offsets: false,
            ..worker_settings(&job, false)
        };
        let shared = Shared::new(job, &modules, chains, metrics);
        loader.on_guest_stack(|| {
            let mut written = Vec::new();
            let result = drive(0, &shared, settings, CasePorts::new(case, &input, &mut written));
            (written, result.err())
        })
    }
}
