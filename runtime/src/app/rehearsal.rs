//! Takes records through a job's modules with no worker, for the commands that only show what would happen.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use router_config::{Job, now};
use router_core::{
    Batch, Chain, Metrics, PartitionState, Pass, Problem, Progress, Routed, StateSettings, TimeSlice, TopicPartition,
};
use router_sandbox::{Instance, Services};

use super::loader::{Loader, warn_of_config};
use super::tables::Feed;
use super::worker_settings::record_limits;
use crate::driver::Switches;
use crate::telemetry::Health;

/// A job's modules, started. Their state begins empty, and is not stored.
pub struct Rehearsal {
    pub chain: Chain,
    state_settings: Option<Arc<StateSettings>>,
    states: HashMap<TopicPartition, PartitionState>,
    metrics: Arc<Metrics>,
}

impl Rehearsal {
    pub fn start(
        job: &Job,
        loader: &Loader,
        wrap: impl Fn(Instance) -> Box<dyn router_core::Instance> + Sync,
    ) -> Result<Self, Problem> {
        let mut chains = loader.start_wrapped(&loader.load(&job.modules)?, wrap)?;
        warn_of_config(&job.modules, &chains);
        let Services { tables, metrics, .. } = &loader.services;
        // They are not followed, so that every record meets the same.
        Feed::load(job, tables, false, &Health::new(0), &Switches::default())?;
        let chain = chains.remove(0);
        let state_settings = chain.uses_state().then(|| StateSettings::new(None, job.limits.state));
        Ok(Self { chain, state_settings, states: HashMap::new(), metrics: Arc::clone(metrics) })
    }

    pub fn begin<'a>(&'a mut self, job: &'a Job, partition: &TopicPartition, batch: &'a Batch) -> BatchRehearsal<'a> {
        let mut state = self.state_settings.as_ref().map(|settings| {
            self.states.entry(partition.clone()).or_insert_with(|| PartitionState::new(settings, &self.metrics))
        });
        if let Some(state) = &mut state {
            state.begin(batch, now().unix_ms);
        }
        BatchRehearsal { chain: &mut self.chain, job, state, batch, pass: Pass::new(0..batch.len()), part: None }
    }
}

/// One batch on its way. Only its latest part is kept, so that memory stays bounded.
pub struct BatchRehearsal<'a> {
    chain: &'a mut Chain,
    job: &'a Job,
    state: Option<&'a mut PartitionState>,
    batch: &'a Batch,
    pass: Pass,
    part: Option<Routed>,
}

impl BatchRehearsal<'_> {
    /// The part that has this record. Records are asked for in order.
    pub fn part_with(&mut self, record: u32) -> Result<&Routed, Problem> {
        let (batch, routing) = (self.batch, &self.job.routing);
        while self.part.as_ref().is_none_or(|part| part.records.end <= record) {
            let mut time = TimeSlice::new(now(), Duration::from_secs(1));
            let (topic, limits) = (routing.topic_for(&batch.origin().topic), record_limits(self.job));
            match self.pass.advance(self.chain, batch, topic.as_deref(), &limits, self.state.as_deref_mut(), &mut time)
            {
                Progress::Routed(mut part) => {
                    if let Some(state) = &mut self.state {
                        state.finalize(batch, part.records.clone());
                        state.check_limit()?;
                    }
                    for draft in &mut part.drafts {
                        *draft = routing.filter_headers(draft, batch);
                    }
                    self.part = Some(part);
                }
                Progress::Suspect(..) | Progress::OutOfTime => {}
                Progress::Outage(why) => return Err(Problem::failed(why).help("try again when that is mended")),
                Progress::Done => break,
            }
        }
        Ok(self.part.as_ref().expect("a pass gives every record of its batch"))
    }
}
