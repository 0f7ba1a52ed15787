//! `router diff`: gives two modules the same records, and compares what each would write.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use tracing::warn;

use super::Ending;
use super::clusters::Clusters;
use super::disagreement::{Disagreements, Fate};
use super::loader::Loader;
use crate::config::{Invocation, Job};
use crate::flow::{Batch, Input, Ledger, Source};
use crate::pipeline::{Chain, Passage, Progress, Routed, current_thread_waker};
use crate::problem::Problem;
use crate::registry::ReadOnly;
use crate::telemetry::{Metrics, ProgressBar, Text, Throttle, print};

pub fn diff(invocation: &Invocation, samples: usize) -> Result<Ending, Problem> {
    let mut job = invocation.resolve()?;
    let metrics = Arc::new(Metrics::new(0));
    let mut clusters = Clusters::open(&job)?;
    let mut services = clusters.services(&metrics);
    services.schemas = Arc::new(ReadOnly::new(services.schemas));
    let loader = Loader::new(&job, services)?;
    let mut chains = Vec::new();
    for module in loader.compile(loader.read(&job.modules)?, &[])? {
        chains.extend(loader.start(&[module])?);
    }
    clusters.connect(&mut job)?;

    let mut found = Disagreements::new(samples);
    loader.on_guest_stack(|| {
        let source = clusters
            .source(&job, 0, None, &metrics, &current_thread_waker())
            .map_err(|error| Problem::from_error(&error))?;
        let bar = clusters.plan.as_ref().map(|plan| (plan, ProgressBar::show()));
        let result = read_all(source, |batch| {
            bar.iter().for_each(|(plan, bar)| bar.set(plan.progress()));
            compare(batch, &mut chains, &job, &mut found)
        });
        chains.into_iter().for_each(Chain::close);
        result
    })??;
    if found.compared() == 0 {
        return Err(Problem::failed("there were no records to compare")
            .help("give some on stdin, or a topic range that has some"));
    }
    print(&found.report());
    Ok(if found.is_empty() { Ending::Success } else { Ending::Failure })
}

fn read_all(mut source: Box<dyn Source>, mut take: impl FnMut(&Batch) -> Result<(), Problem>) -> Result<(), Problem> {
    let mut warnings = Throttle::new(1, Duration::from_secs(30));
    while !source.has_ended() {
        let mut inputs = Vec::new();
        source
            .poll(&mut Vec::new())
            .and_then(|()| source.read(&mut inputs))
            .map_err(|error| Problem::from_error(&error))?;
        if inputs.is_empty() && !source.has_ended() {
            if let Some(trouble) = source.trouble().filter(|_| warnings.admit(Instant::now()).is_some()) {
                warn!("{}", Text(&trouble));
            }
            thread::park_timeout(Duration::from_millis(100));
        }
        for input in inputs {
            let (claim, next) = match input {
                Input::Reached(claim, next) => (claim, next),
                Input::Records(claim, batch) => {
                    take(&batch).map(|()| (claim, batch.offset(batch.len() - 1).saturating_add(1)))?
                }
            };
            let mut ledger = Ledger::default();
            ledger.reach(next);
            ledger.resume_at().into_iter().for_each(|resume_at| source.advance(claim, resume_at));
        }
    }
    source.close(Instant::now() + Duration::from_secs(1));
    Ok(())
}

/// One module's way through a batch. Only its latest part is kept, so that memory stays bounded.
struct Side<'a> {
    chain: &'a mut Chain,
    passage: Passage,
    part: Option<Routed>,
}

impl Side<'_> {
    /// Records are asked for in order.
    fn fate<'a>(&'a mut self, batch: &'a Batch, record: u32, job: &'a Job) -> Result<Fate<'a>, Problem> {
        while self.part.as_ref().is_none_or(|part| part.records.end <= record) {
            match self.passage.advance(self.chain, batch, job, Instant::now() + Duration::from_secs(1)) {
                Progress::Routed(part) => self.part = Some(part),
                Progress::Suspect(..) | Progress::OutOfTime => {}
                Progress::Outage(why) => return Err(Problem::failed(why).help("mend the module")),
                Progress::Done => break,
            }
        }
        Ok(self.part.as_ref().map(|part| Fate::of(batch, part, record, job.routing.topic.as_ref())).unwrap_or_default())
    }
}

fn compare(batch: &Batch, chains: &mut [Chain], job: &Job, found: &mut Disagreements) -> Result<(), Problem> {
    let [old, new] = chains else { return Err(Problem::invalid("`diff` takes two modules")) };
    let [mut old, mut new] = [old, new].map(|chain| Side { chain, passage: Passage::new(0..batch.len()), part: None });
    for record in 0..batch.len() {
        found.add(batch, record, &old.fate(batch, record, job)?, &new.fate(batch, record, job)?);
    }
    Ok(())
}
