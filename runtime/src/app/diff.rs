//! `router diff`: gives two modules, or two configs, the same records, and compares what each would write.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use tracing::warn;

use super::Ending;
use super::clusters::Clusters;
use super::disagreement::{Disagreements, Fate};
use super::loader::{Loader, warn_of_config};
use crate::config::{self, Invocation, Job, Start};
use crate::flow::{Batch, Input, Ledger, Source};
use crate::pipeline::{Chain, Passage, Progress, Routed, current_thread_waker};
use crate::problem::Problem;
use crate::telemetry::{Metrics, ProgressBar, Text, Throttle, print};

/// A job with its modules, started.
struct Version {
    job: Job,
    clusters: Clusters,
    loader: Loader,
    chain: Chain,
}

impl Version {
    fn start(invocation: &Invocation, metrics: &Arc<Metrics>) -> Result<Self, Problem> {
        let mut job = Job { workers: 1, dead_letter: None, ..invocation.resolve()? };
        if let config::Input::Kafka(input) = &mut job.input {
            // The group belongs to the real job, and from `latest` there would be nothing to compare.
            input.group = None;
            input.start = if input.start == Start::Latest { Start::Earliest } else { input.start };
        }
        let clusters = Clusters::open(&job)?;
        let loader = Loader::new(&job, clusters.services(metrics))?;
        let mut chains = loader.start(&loader.compile(loader.read(&job.modules)?, &[])?)?;
        warn_of_config(&job.modules, &chains);
        Ok(Self { chain: chains.remove(0), job, clusters, loader })
    }
}

/// The records are those of the new side's input.
pub fn diff([old, new]: &[Invocation; 2], samples: usize) -> Result<Ending, Problem> {
    let metrics = Arc::new(Metrics::new(0));
    let (mut old, mut new) = (Version::start(old, &metrics)?, Version::start(new, &metrics)?);
    new.clusters.connect(&mut new.job)?;

    let mut found = Disagreements::new(samples);
    let deepest = if old.job.limits.stack.0 > new.job.limits.stack.0 { &old.loader } else { &new.loader };
    deepest.on_guest_stack(|| {
        let source = new.clusters.source(&new.job, 0, None, &metrics, &current_thread_waker());
        let bar = new.clusters.plan.as_ref().map(|plan| (plan, ProgressBar::show()));
        let result = read_all(source.map_err(|error| Problem::from_error(&error))?, |batch| {
            bar.iter().for_each(|(plan, bar)| bar.set(plan.progress()));
            let (mut old, mut new) =
                (Side::new(&mut old.chain, &old.job, batch), Side::new(&mut new.chain, &new.job, batch));
            for record in 0..batch.len() {
                found.add(batch, record, &old.fate(record)?, &new.fate(record)?);
            }
            Ok(())
        });
        old.chain.close();
        new.chain.close();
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

/// One version's way through a batch. Only its latest part is kept, so that memory stays bounded.
struct Side<'a> {
    chain: &'a mut Chain,
    job: &'a Job,
    batch: &'a Batch,
    passage: Passage,
    part: Option<Routed>,
}

impl<'a> Side<'a> {
    fn new(chain: &'a mut Chain, job: &'a Job, batch: &'a Batch) -> Self {
        Self { chain, job, batch, passage: Passage::new(0..batch.len()), part: None }
    }

    /// Records are asked for in order.
    fn fate(&mut self, record: u32) -> Result<Fate<'_>, Problem> {
        let (batch, routing) = (self.batch, &self.job.routing);
        while self.part.as_ref().is_none_or(|part| part.records.end <= record) {
            match self.passage.advance(self.chain, batch, self.job, Instant::now() + Duration::from_secs(1)) {
                Progress::Routed(mut part) => {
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
