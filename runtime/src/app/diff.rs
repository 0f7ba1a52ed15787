//! `router diff`: gives two modules, or two configs, the same records, and compares what each would write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use router_config::{Invocation, Job, Start};
use router_core::{
    Batch, Chain, Event, Fetched, GroupEvent, Inflation, Metrics, Pass, Problem, Progress, ReadEvent, ReadRequest,
    Routed, Text, Throttle, TimeSlice,
};
use router_kafka::Sockets;
use tracing::warn;

use super::Ending;
use super::clusters::Clusters;
use super::disagreement::{Disagreements, Fate};
use super::loader::{Loader, warn_of_config};
use super::worker_settings::record_limits;
use crate::driver::{Input, Poller, now};
use crate::telemetry::{ProgressBar, print};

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
        if let router_config::Input::Kafka(input) = &mut job.input {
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
        let poller = Poller::new().map_err(Problem::failed)?;
        let input = new.clusters.input(&new.job, 0, false, &metrics, &poller.waker());
        let inflation = Inflation { limit: new.job.limits.batch_size, part_bytes: 512 << 10 };
        let bar = new.clusters.input_topics.as_ref().map(|topics| (topics, ProgressBar::show()));
        let result = read_all(input.map_err(|error| Problem::from_error(&error))?, &poller, inflation, |batch| {
            if let Some((topics, bar)) = &bar {
                bar.set(topics.progress());
            }
            let (mut old, mut new) =
                (Side::new(&mut old.chain, &old.job, batch), Side::new(&mut new.chain, &new.job, batch));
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
    mut input: Input,
    poller: &Poller,
    inflation: Inflation,
    mut take: impl FnMut(&Batch) -> Result<(), Problem>,
) -> Result<(), Problem> {
    const FETCH: ReadRequest = ReadRequest::Fetch { max_bytes: 256 << 10, is_scattered: false };
    let (mut warnings, mut trouble) = (Throttle::new(1, Duration::from_secs(30)), None::<String>);
    input.request(FETCH);
    loop {
        let mut events = Vec::new();
        input.poll(false, &mut events);
        if events.is_empty() {
            if let Some(trouble) = trouble.as_ref().filter(|_| warnings.admit(Instant::now()).is_some()) {
                warn!("{}", Text(trouble));
            }
            let mut sockets = Sockets { waiting: Vec::new(), until: Instant::now() + Duration::from_millis(100) };
            input.watch(&mut sockets);
            poller.wait(sockets);
        }
        for event in events {
            match event {
                Event::Read(ReadEvent::Fetched(fetched)) => {
                    for (partition, fetched) in fetched {
                        let next = match fetched {
                            Fetched::Reached(next) | Fetched::Restarted(next) => next,
                            Fetched::Records(batch) => {
                                take(&batch)?;
                                batch.offset(batch.len() - 1).saturating_add(1)
                            }
                            Fetched::Encoded(batches) => {
                                let next = batches.last().map_or(0, |last| last.stored().next_offset());
                                for mut batch in batches {
                                    while !batch.is_finished() {
                                        take(&batch.next_part(inflation)?)?;
                                    }
                                }
                                next
                            }
                        };
                        input.request(ReadRequest::Progress(vec![partition.at(next)]));
                    }
                    input.request(FETCH);
                }
                Event::Read(ReadEvent::Ended) => {
                    input.close(Instant::now() + Duration::from_secs(1));
                    return Ok(());
                }
                Event::Read(ReadEvent::Failed(problem)) | Event::Group(GroupEvent::Failed(problem)) => {
                    return Err(problem);
                }
                Event::Read(ReadEvent::Status(status)) => trouble = status.trouble,
                _ => {}
            }
        }
    }
}

/// One version's way through a batch. Only its latest part is kept, so that memory stays bounded.
struct Side<'a> {
    chain: &'a mut Chain,
    job: &'a Job,
    batch: &'a Batch,
    pass: Pass,
    part: Option<Routed>,
}

impl<'a> Side<'a> {
    fn new(chain: &'a mut Chain, job: &'a Job, batch: &'a Batch) -> Self {
        Self { chain, job, batch, pass: Pass::new(0..batch.len()), part: None }
    }

    /// Records are asked for in order.
    fn fate(&mut self, record: u32) -> Result<Fate<'_>, Problem> {
        let (batch, routing) = (self.batch, &self.job.routing);
        while self.part.as_ref().is_none_or(|part| part.records.end <= record) {
            let mut time = TimeSlice::new(now(), Duration::from_secs(1));
            match self.pass.advance(self.chain, batch, routing.topic.as_ref(), &record_limits(self.job), &mut time) {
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
