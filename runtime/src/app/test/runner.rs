//! Runs one case on fresh instances, and gathers all that came of it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use router_config::{Case, Job, Step, Time};
use router_core::{Chain, Commits, Metrics, Problem, Settings, StateSettings, Topic};
use router_sandbox::{Module, PartitionCount, Sandboxes, Services, TestClock};

use super::cluster::{Cluster, Written};
use super::framing;
use super::ports::CasePorts;
use crate::app::loader::Loader;
use crate::app::tables::{read_files, tables_of};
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
pub struct Runner {
    sandboxes: Sandboxes,
    last: Vec<Arc<Module>>,
}

impl Runner {
    pub fn new() -> Self {
        Self { sandboxes: Sandboxes::open(), last: Vec::new() }
    }

    pub fn run_case(&mut self, case: &Case) -> Outcome {
        let metrics = Arc::new(Metrics::new(case.job.limits.counters as usize));
        let (transcript, counts) = (Arc::<Mutex<Vec<String>>>::default(), case.partitions.clone());
        let partition_count = move |topic: &Topic| match counts.get(topic) {
            Some(&count) => PartitionCount::Known(count),
            None => PartitionCount::Unknown(format!("the topic `{topic}` is not among the case's `partitions`")),
        };
        let schemas = Arc::new(Memory::new(&case.schemas));
        let services = Services {
            clock: case.now.or_else(|| advances(case).then(Time::now)).map(TestClock::at),
            tables: tables_of(&case.job, &metrics),
            schemas: Arc::clone(&schemas) as _,
            transcript: Some(Arc::clone(&transcript)),
            ..Services::new(&metrics, partition_count)
        };
        let mut has_loaded = false;
        let (written, error) =
            self.run(case, services, &mut has_loaded).unwrap_or_else(|problem| (Vec::new(), Some(problem)));
        Outcome { written, logs: std::mem::take(&mut *transcript.lock()), metrics, schemas, error, has_loaded }
    }

    fn run(
        &mut self,
        case: &Case,
        services: Services,
        has_loaded: &mut bool,
    ) -> Result<(Vec<Written>, Option<Problem>), Problem> {
        let steps = framing::frame_steps(case, &*services.schemas)?;
        read_files(&case.job, &services.tables)?;
        let job = Arc::new(Job { workers: 1, ..case.job.clone() });
        let loader = Loader::new(&job, services, &self.sandboxes)?;
        let modules = loader.load(&job.modules)?;
        self.last.clone_from(&modules);
        *has_loaded = true;
        let mut cluster = Cluster::new(case);
        for life in steps.split(|step| matches!(step, Step::Restart)) {
            let chains = loader.start(&modules)?;
            if let Some(mistake) = chains.iter().flat_map(Chain::mistakes).next() {
                return Err(mistake);
            }
            chains.iter().flat_map(|chain| chain.declared_topics()).try_for_each(|topic| job.routing.check(topic))?;
            let shared = Shared::new(Arc::clone(&job), &modules, chains, &loader.services.metrics, Arc::default());
            let run = || {
                let settings = settings(case, &shared);
                let ports = CasePorts::new(&mut cluster, &loader.services, life, &steps, settings.delay.is_some());
                drive(0, &shared, settings, ports)
            };
            if let Err(problem) = loader.on_guest_stack(run)? {
                return Ok((cluster.written, Some(problem)));
            }
        }
        Ok((cluster.written, None))
    }
}

fn advances(case: &Case) -> bool {
    case.input.iter().any(|step| matches!(step, Step::Advance(_)))
}

/// The one commit is at the end.
fn settings(case: &Case, shared: &Shared) -> Settings {
    const NEVER: Duration = Duration::from_secs(u32::MAX as u64);
    let usual = worker_settings(shared, false);
    Settings {
        // On a clock that does not move, no record would come out.
        delay: usual.delay.filter(|_| advances(case)),
        max_rate: None,
        state: usual.state.as_ref().map(|_| StateSettings::new(Some("test".to_owned()), case.job.limits.state)),
        commits: if usual.state.is_some() { Commits::OffsetsAndState { timeout: NEVER } } else { Commits::Offsets },
        commit_interval: NEVER,
        renews_offsets: false,
        ..usual
    }
}
