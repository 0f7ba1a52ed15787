//! Turns module files into a ready chain for each worker, away from the workers' threads.

use std::sync::Arc;
use std::thread;

use router_config::{Job, Limits, ModuleSource, ModuleSpec};
use router_core::{Chain, Metrics, OnError, Problem, Unanswered, in_this_span};
use router_sandbox::{Instance, Module, ModuleFile, PartitionCount, Sandbox, Sandboxes, Services, StartError};

use super::tables::tables_of;
use crate::registry::Translation;
use crate::{oci, telemetry};

pub struct Loader {
    pub sandbox: Arc<Sandbox>,
    pub services: Services,
    translation: Translation,
    limits: Limits,
    on_error: OnError,
    workers: usize,
}

impl Loader {
    pub fn new(job: &Job, services: Services, sandboxes: &Sandboxes) -> Result<Self, Problem> {
        let sandbox = sandboxes.with_stack(job.limits.stack)?;
        let outputs = job.routing.named.iter().filter_map(|output| output.name.clone()).collect();
        Ok(Self {
            sandbox,
            services: Services { outputs, ..services },
            translation: Translation::of(job),
            limits: job.limits.clone(),
            on_error: job.on_error,
            workers: job.workers,
        })
    }

    /// For looking at modules with no broker: one instance of each, whose counts go nowhere.
    pub fn offline(job: &Job, sandboxes: &Sandboxes) -> Result<Self, Problem> {
        let no_broker =
            |_: &_| PartitionCount::Outage("it asks for a partition count, which takes a broker".to_owned());
        let mut services = Services::new(&Arc::new(Metrics::new(0)), no_broker);
        services.tables = tables_of(job, &services.metrics);
        if job.has_registry() {
            services.schemas =
                Arc::new(Unanswered::Outage("it asks for a schema, which takes the registry".to_owned()));
        }
        Ok(Self { workers: 1, ..Self::new(job, services, sandboxes)? })
    }

    pub fn read(&self, specs: &[ModuleSpec]) -> Result<Vec<ModuleFile>, Problem> {
        let read = |spec: &ModuleSpec| match &spec.source {
            ModuleSource::File(path) => ModuleFile::read(spec, path, &self.limits),
            ModuleSource::Embedded(bytes) => ModuleFile::new(spec, (*bytes).into()),
            ModuleSource::Oci(reference) => {
                let bytes = oci::pull(reference, spec.pin.as_deref(), self.sandbox.cache.as_deref(), &self.limits)?;
                ModuleFile::new(spec, bytes.into())
            }
        };
        specs.iter().map(|spec| read(spec).map_err(|problem| problem.at(spec.provenance.place.clone()))).collect()
    }

    pub fn compile(&self, files: Vec<ModuleFile>) -> Result<Vec<Arc<Module>>, Problem> {
        let load = |file: ModuleFile| {
            let place = file.spec.provenance.place.clone();
            Module::load(&self.sandbox, file, &self.limits).map_err(|problem| problem.at(place))
        };
        let modules = files.into_iter().map(load).collect();
        router_sandbox::return_memory();
        modules
    }

    pub fn load(&self, specs: &[ModuleSpec]) -> Result<Vec<Arc<Module>>, Problem> {
        self.compile(self.read(specs)?)
    }

    pub fn start(&self, modules: &[Arc<Module>]) -> Result<Vec<Chain>, StartError> {
        self.start_wrapped(modules, |instance| Box::new(instance))
    }

    pub fn start_wrapped(
        &self,
        modules: &[Arc<Module>],
        wrap: impl Fn(Instance) -> Box<dyn router_core::Instance> + Sync,
    ) -> Result<Vec<Chain>, StartError> {
        let start_chain = |_| {
            let instances = modules.iter().map(|module| Instance::start(module, &self.services).map(&wrap));
            let last = self.translation.step(&self.services.schemas, !modules.is_empty()).map(Ok);
            Ok(Chain::new(instances.chain(last).collect::<Result<_, _>>()?, self.on_error, &self.services.metrics))
        };
        self.on_guest_stack(|| (0..self.workers).map(start_chain).collect()).map_err(StartError::Refused)?
    }

    /// Once the cluster is known to be up, a question that went unanswered soon will not.
    pub fn start_patiently(&self, modules: &[Arc<Module>]) -> Result<Vec<Chain>, Problem> {
        const ATTEMPTS: usize = 10;
        let mut attempts = (0..ATTEMPTS).map(|_| self.start(modules));
        let answered = attempts.find(|attempt| !matches!(attempt, Err(StartError::Outage(_))));
        Ok(answered.unwrap_or_else(|| self.start(modules))?)
    }

    /// Runs what calls into modules.
    pub fn on_guest_stack<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T, Problem> {
        thread::scope(|scope| {
            let thread =
                self.sandbox.thread("modules").spawn_scoped(scope, in_this_span(work)).map_err(Problem::failed)?;
            Ok(thread.join().expect("a panic ends the process"))
        })
    }
}

/// What `lint` refuses still starts, because an earlier release started it.
pub fn warn_of_config(modules: &[ModuleSpec], chains: &[Chain]) {
    for problem in chains.iter().take(1).flat_map(Chain::mistakes).chain(router_config::warnings(modules)) {
        telemetry::warn_of(&problem);
    }
}
