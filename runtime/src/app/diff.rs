//! `router diff`: gives two modules, or two configs, the same records, and compares what each would write.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use router_config::{Invocation, Job, Start};
use router_core::{
    Batch, Chain, Metrics, PartitionState, Pass, Problem, Progress, Routed, StateSettings, Text, Throttle, TimeSlice,
    TopicPartition,
};
use tracing::warn;

use super::Ending;
use super::clusters::Clusters;
use super::disagreement::{Disagreements, Fate};
use super::loader::{Loader, warn_of_config};
use super::tables::Feed;
use super::worker_settings::record_limits;
use crate::driver::{Item, Poller, Reader, now};
use crate::telemetry::{Health, ProgressBar, print};

/// A job with its modules, started.
struct Version {
    job: Job,
    clusters: Clusters,
    loader: Loader,
    chain: Chain,
    states: States,
}

impl Version {
    fn start(invocation: &Invocation) -> Result<Self, Problem> {
        let metrics = &Arc::new(Metrics::new(0));
        let mut job = Job { workers: 1, dead_letter: None, ..invocation.resolve()? };
        if let router_config::Input::Kafka(input) = &mut job.input {
            // The group belongs to the real job, and from `latest` there would be nothing to compare.
            input.group = None;
            input.start = if input.start == Start::Latest { Start::Earliest } else { input.start };
        }
        let clusters = Clusters::open(&job)?;
        let loader = Loader::new(&job, clusters.services(&job, metrics))?;
        let mut chains = loader.start(&loader.compile(loader.read(&job.modules)?, &[])?)?;
        warn_of_config(&job.modules, &chains);
        // They are not followed, so that both sides see the same.
        Feed::load(&job, &loader.services.tables, false, &Health::new(0))?;
        let chain = chains.remove(0);
        let settings = chain.uses_state().then(|| StateSettings::new(None, job.limits.state));
        let states = States { settings, metrics: Arc::clone(metrics), partitions: HashMap::new() };
        Ok(Self { job, clusters, loader, chain, states })
    }
}

/// The records are those of the new side's input.
pub fn diff([old, new]: &[Invocation; 2], samples: usize) -> Result<Ending, Problem> {
    let metrics = Arc::new(Metrics::new(0));
    let (mut old, mut new) = (Version::start(old)?, Version::start(new)?);
    new.clusters.connect(&mut new.job)?;

    let mut found = Disagreements::new(samples);
    let deepest = if old.job.limits.stack.0 > new.job.limits.stack.0 { &old.loader } else { &new.loader };
    deepest.on_guest_stack(|| {
        let poller = Poller::new().map_err(Problem::failed)?;
        let input = new.clusters.input(&new.job, 0, false, &metrics, &poller.waker());
        let reader =
            Reader::new(input.map_err(|error| Problem::from_error(&error))?, poller, new.job.limits.batch_size);
        let bar = new.clusters.input_topics.as_ref().map(|topics| (topics, ProgressBar::show()));
        let result = read_all(reader, |partition, batch| {
            if let Some((topics, bar)) = &bar {
                bar.set(topics.progress());
            }
            let mut old = Side::new(&mut old.chain, &old.job, old.states.begin(partition, batch), batch);
            let mut new = Side::new(&mut new.chain, &new.job, new.states.begin(partition, batch), batch);
            for record in 0..batch.len() {
                found.add(batch, record, &old.fate(record)?, &new.fate(record)?);
            }
            Ok(())
        });
        old.chain.close(Instant::now());
        new.chain.close(Instant::now());
        result
    })??;
    if found.compared() == 0 {
        return Err(Problem::failed("there were no records to compare")
            .help("give some on stdin, or a topic range that has some"));
    }
    print(&found.report());
    if found.failed_on_both_sides() == found.compared() {
        return Err(Problem::failed("every record failed on both sides, so nothing was compared")
            .help("mend the cause above; Avro, for one, needs `--schema-registry URL`"));
    }
    Ok(if found.is_empty() { Ending::Success } else { Ending::Failure })
}

fn read_all(
    mut reader: Reader,
    mut take: impl FnMut(&TopicPartition, &Batch) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let mut warnings = Throttle::new(1, Duration::from_secs(30));
    while !reader.has_ended {
        reader.poll(|partition, item| if let Item::Records(batch) = item { take(partition, batch) } else { Ok(()) })?;
        if let Some(trouble) = reader.trouble.as_ref().filter(|_| warnings.admit(Instant::now()).is_some()) {
            warn!("{}", Text(trouble));
        }
    }
    reader.close(Instant::now() + Duration::from_secs(1));
    Ok(())
}

/// The state of one version, which begins empty and is not stored.
struct States {
    settings: Option<Arc<StateSettings>>,
    metrics: Arc<Metrics>,
    partitions: HashMap<TopicPartition, PartitionState>,
}

impl States {
    fn begin(&mut self, partition: &TopicPartition, batch: &Batch) -> Option<&mut PartitionState> {
        let settings = self.settings.as_ref()?;
        let state =
            self.partitions.entry(partition.clone()).or_insert_with(|| PartitionState::new(settings, &self.metrics));
        state.begin(batch, now().unix_ms);
        Some(state)
    }
}

/// One version's way through a batch. Only its latest part is kept, so that memory stays bounded.
struct Side<'a> {
    chain: &'a mut Chain,
    job: &'a Job,
    state: Option<&'a mut PartitionState>,
    batch: &'a Batch,
    pass: Pass,
    part: Option<Routed>,
}

impl<'a> Side<'a> {
    fn new(chain: &'a mut Chain, job: &'a Job, state: Option<&'a mut PartitionState>, batch: &'a Batch) -> Self {
        Self { chain, job, state, batch, pass: Pass::new(0..batch.len()), part: None }
    }

    /// Records are asked for in order.
    fn fate(&mut self, record: u32) -> Result<Fate<'_>, Problem> {
        let (batch, routing) = (self.batch, &self.job.routing);
        while self.part.as_ref().is_none_or(|part| part.records.end <= record) {
            let mut time = TimeSlice::new(now(), Duration::from_secs(1));
            let (topic, limits) = (routing.topic.as_ref(), record_limits(self.job));
            match self.pass.advance(self.chain, batch, topic, &limits, self.state.as_deref_mut(), &mut time) {
                Progress::Routed(mut part) => {
                    if let Some(state) = &mut self.state {
                        state.finalize(batch, part.records.clone());
                        state.check_limit()?;
                    }
                    for draft in &mut part.drafts {
                        *draft = routing.headers.applied_to(draft, batch);
                    }
                    self.part = Some(part);
                }
                Progress::Suspect(..) | Progress::OutOfTime => {}
                Progress::Outage(why) => return Err(Problem::failed(why).help("try again when that is mended")),
                Progress::Done => break,
            }
        }
        Ok(self.part.as_ref().map(|part| Fate::of(batch, part, record, routing)).unwrap_or_default())
    }
}
