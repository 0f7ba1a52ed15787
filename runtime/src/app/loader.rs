//! Turns module files into a ready chain for each worker, away from the workers' threads.

use std::sync::Arc;
use std::thread;

use router_config::{Job, Limits, ModuleSpec};
use router_core::{Chain, Metrics, OnError, Problem, Unanswered};
use router_sandbox::{Instance, Module, ModuleFile, PartitionCount, Sandbox, Services, StartError};

use super::tables::tables_of;
use crate::telemetry;

pub struct Loader {
    pub sandbox: Sandbox,
    pub services: Services,
    limits: Limits,
    on_error: OnError,
    workers: usize,
}

impl Loader {
    pub fn new(job: &Job, services: Services) -> Result<Self, Problem> {
        let sandbox = Sandbox::new(&job.limits).map_err(|error| Problem::from_error(&error))?;
        Ok(Self { sandbox, services, limits: job.limits.clone(), on_error: job.on_error, workers: job.workers })
    }

    /// For looking at modules with no broker: one instance of each, whose counts go nowhere.
    pub fn offline(job: &Job) -> Result<Self, Problem> {
        let no_broker =
            |_: &_| PartitionCount::Outage("it asks for a partition count, which takes a broker".to_owned());
        let mut services = Services::new(&Arc::new(Metrics::new(0)), no_broker);
        services.tables = tables_of(job, &services.metrics);
        if job.schema_registry.is_some() {
            services.schemas =
                Arc::new(Unanswered::Outage("it asks for a schema, which takes the registry".to_owned()));
        }
        Ok(Self { workers: 1, ..Self::new(job, services)? })
    }

    pub fn has_limits(&self, limits: &Limits) -> bool {
        self.limits == *limits
    }

    /// For a job with the same limits, which can then use the modules that this one compiled.
    pub fn for_another(self, job: &Job, services: Services) -> Self {
        Self { services, on_error: job.on_error, workers: job.workers, ..self }
    }

    pub fn read(&self, specs: &[ModuleSpec]) -> Result<Vec<ModuleFile>, Problem> {
        specs
            .iter()
            .map(|spec| {
                ModuleFile::read(spec, &self.limits).map_err(|problem| problem.at(spec.provenance.place.clone()))
            })
            .collect()
    }

    pub fn compile(&self, files: Vec<ModuleFile>, running: &[Arc<Module>]) -> Result<Vec<Arc<Module>>, Problem> {
        let load = |file: ModuleFile| {
            let place = file.spec.provenance.place.clone();
            Module::load(&self.sandbox, file, running).map_err(|problem| problem.at(place))
        };
        let modules = files.into_iter().map(load).collect();
        router_sandbox::return_memory();
        modules
    }

    pub fn start(&self, modules: &[Arc<Module>]) -> Result<Vec<Chain>, StartError> {
        let start = || (0..self.workers).map(|_| self.start_chain(modules)).collect();
        self.on_guest_stack(start).map_err(StartError::Refused)?
    }

    fn start_chain(&self, modules: &[Arc<Module>]) -> Result<Chain, StartError> {
        let mut instances: Vec<Box<dyn router_core::Instance>> = Vec::new();
        for module in modules {
            instances.push(Box::new(Instance::start(module, &self.services)?));
        }
        Ok(Chain::new(instances, self.on_error, &self.services.metrics))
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
            let thread = self.sandbox.thread("modules").spawn_scoped(scope, work).map_err(Problem::failed)?;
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
