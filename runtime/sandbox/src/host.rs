//! What an instance can reach: the contract's `host`, and memory up to its limit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use router_config::Time;
use router_core::{InvalidTopic, Metrics, Schemas, Series, Tables, Topic, Unanswered};
use tracing::Level;
use wasmtime::component::ResourceTable;
use wasmtime::{ResourceLimiter, Result, bail};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::bindings::host;
use super::bindings::types::Failure;
use super::fields::InHand;
use super::guest_log::GuestLog;
use super::schemas::{Subjects, Waits};
use super::state::Loan;
use super::{Module, TestClock, wasi};

/// What the rest of the router lends to modules.
#[derive(Clone)]
pub struct Services {
    pub metrics: Arc<Metrics>,
    /// It may wait for a broker, but only briefly.
    pub partition_count: Arc<dyn Fn(&Topic) -> PartitionCount + Send + Sync>,
    pub schemas: Arc<dyn Schemas>,
    pub tables: Arc<Tables>,
    /// The names under `outputs`.
    pub outputs: Arc<[String]>,
    /// That of a test.
    pub clock: Option<TestClock>,
    /// A copy of every log line, and of every explanation if those are asked for.
    pub transcript: Option<Arc<Mutex<Vec<String>>>>,
    pub is_explaining: bool,
}

impl Services {
    pub fn new(
        metrics: &Arc<Metrics>,
        partition_count: impl Fn(&Topic) -> PartitionCount + Send + Sync + 'static,
    ) -> Self {
        Self {
            metrics: Arc::clone(metrics),
            partition_count: Arc::new(partition_count),
            tables: Arc::default(),
            outputs: Arc::default(),
            clock: None,
            schemas: Arc::new(Unanswered::Refused(
                "there is no `schema_registry` in the config, and no `--schema-registry`".to_owned(),
            )),
            transcript: None,
            is_explaining: false,
        }
    }

    /// Reads a topic as a module names it, which may be in one of the outputs.
    pub(crate) fn destination(&self, name: &str) -> Result<Topic, InvalidTopic> {
        let topic = Topic::destination(name)?;
        match topic.output().filter(|output| !self.outputs.iter().any(|known| known == output)) {
            Some(output) => Err(InvalidTopic::Output(topic.clone(), output.to_owned())),
            None => Ok(topic),
        }
    }
}

pub enum PartitionCount {
    Known(u32),
    Unknown(String),
    Outage(String),
}

/// Why the router ended a call.
#[derive(Debug, thiserror::Error)]
pub enum Interruption {
    #[error("out of time")]
    Time,
    #[error("out of memory")]
    Memory,
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Outage(String),
}

pub struct State {
    pub module: Arc<Module>,
    pub services: Services,
    log: GuestLog,
    wasi: WasiCtx,
    table: ResourceTable,
    memory_used: usize,
    pub deadline: Instant,
    pub waits: Waits,
    /// Held back until the call returns, because a trapped call runs again.
    pub counts: BTreeMap<Series, u64>,
    /// `Some` until `configure` has returned.
    pub declared: Option<Declared>,
    /// `Some` once it has been given records, if there is a registry.
    pub subjects: Option<Subjects>,
    pub loan: Loan,
    pub in_hand: Option<InHand>,
}

/// What a module has said about its config.
#[derive(Default)]
pub struct Declared {
    pub topics: BTreeSet<Topic>,
    pub mistakes: Vec<String>,
    pub uses_state: bool,
}

impl State {
    pub fn new(module: &Arc<Module>, services: &Services, log: &GuestLog) -> Self {
        const MAX_RESOURCES: usize = 10_000;
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_RESOURCES);
        Self {
            module: Arc::clone(module),
            services: services.clone(),
            log: log.clone(),
            wasi: wasi::context(log, services.clock.as_ref()),
            table,
            memory_used: 0,
            deadline: Instant::now(),
            waits: Waits::default(),
            counts: BTreeMap::new(),
            declared: Some(Declared::default()),
            subjects: None,
            loan: Loan::default(),
            in_hand: None,
        }
    }

    /// Traps rather than refuses: a guest's allocator would abort anyway, and hide the reason.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        self.memory_used = self.memory_used.saturating_add(bytes);
        if self.memory_used > self.module.limits.memory.0 {
            bail!(Interruption::Memory);
        }
        Ok(true)
    }
}

impl ResourceLimiter for State {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    /// Each memory reserves gigabytes of address space, however little of it is used.
    fn memories(&self) -> usize {
        16
    }

    fn instances(&self) -> usize {
        1000
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl host::Host for State {
    fn log(&mut self, level: host::Level, text: String) -> Result<()> {
        const MOST_MISTAKES: usize = 100;
        const LONGEST_MISTAKE: usize = 4096;
        if let (Some(declared), host::Level::Error, Some(mistake)) =
            (&mut self.declared, level, text.strip_prefix("mistake: "))
            && declared.mistakes.len() < MOST_MISTAKES
        {
            declared.mistakes.push(mistake[..mistake.floor_char_boundary(LONGEST_MISTAKE)].to_owned());
            return Ok(());
        }
        let level = match level {
            host::Level::Debug => Level::DEBUG,
            host::Level::Info => Level::INFO,
            host::Level::Warn => Level::WARN,
            host::Level::Error => Level::ERROR,
        };
        self.log.log(level, &text);
        Ok(())
    }

    fn count(&mut self, name: String, labels: Vec<(String, String)>, amount: u64) -> Result<()> {
        let series = Series::new(&self.module.spec.name, &name, &labels);
        // One over the limit gets through, so that the limit is seen and reported.
        if self.counts.len() <= self.services.metrics.guests.limit() || self.counts.contains_key(&series) {
            let count = self.counts.entry(series).or_default();
            *count = count.saturating_add(amount);
        }
        Ok(())
    }

    fn config(&mut self) -> Result<String> {
        Ok(self.module.spec.config.clone())
    }

    fn now(&mut self) -> Result<i64> {
        Ok(self.services.clock.as_ref().map_or_else(Time::now, TestClock::time).0)
    }

    fn is_explaining(&mut self) -> Result<bool> {
        Ok(self.services.is_explaining)
    }

    fn explain(&mut self, text: String) -> Result<()> {
        if self.services.is_explaining {
            self.log.transcribe(&text);
        }
        Ok(())
    }

    fn batch_layout(&mut self) -> Result<Vec<u8>> {
        Ok(self.batch_in_hand()?.layout())
    }

    fn declare_topic(&mut self, topic: String) -> Result<()> {
        let Some(declared) = &mut self.declared else { return Ok(()) };
        declared.topics.insert(self.services.destination(&topic)?);
        let limit = self.module.limits.topics;
        if declared.topics.len() > limit.get() as usize {
            bail!("it declares more topics than `limits.topics` ({limit})");
        }
        Ok(())
    }

    fn partition_count(&mut self, topic: String) -> Result<Result<u32, Failure>> {
        let answer = match self.services.destination(&topic) {
            Ok(topic) => (self.services.partition_count)(&topic),
            Err(error) => PartitionCount::Unknown(error.to_string()),
        };
        match answer {
            PartitionCount::Known(count) => Ok(Ok(count)),
            PartitionCount::Unknown(message) => Ok(Err(Failure { message })),
            PartitionCount::Outage(reason) => bail!(Interruption::Outage(reason)),
        }
    }
}
