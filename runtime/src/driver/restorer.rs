//! The restore port on Kafka. Each request has a thread, so that the worker routes its other partitions meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Waker;
use std::thread;
use std::time::Duration;

use router_core::{Event, PartitionSpec, Problem, Restoration, Selection, Size, TopicPartition, in_this_span};
use router_kafka::{Logs, StateTopics};
use tracing::info;

use super::{LogReader, Shared};
use crate::telemetry::Loading;

const RETRY: Duration = Duration::from_secs(1);
const LARGEST_BATCH: usize = 4 << 20;

type Answer = Result<Restoration, Problem>;
/// By the partitions of their logs.
type Restorations = BTreeMap<TopicPartition, Restoration>;

pub struct Restorer {
    task: Task,
    answers: Receiver<Answer>,
}

#[derive(Clone)]
struct Task {
    shared: Arc<Shared>,
    topics: Arc<StateTopics>,
    uses_batches: bool,
    answers: Sender<Answer>,
    waker: Waker,
}

impl Restorer {
    pub fn new(shared: &Arc<Shared>, topics: &Arc<StateTopics>, uses_batches: bool, waker: &Waker) -> Self {
        let (sender, answers) = mpsc::channel();
        let (shared, topics, waker) = (Arc::clone(shared), Arc::clone(topics), waker.clone());
        Self { task: Task { shared, topics, uses_batches, answers: sender, waker }, answers }
    }

    pub fn request(&self, restorations: Vec<Restoration>) {
        let (task, by_log) = (self.task.clone(), restorations.into_iter().map(|it| (it.log.clone(), it)).collect());
        let restore = move || task.restore(by_log).unwrap_or_else(|problem| task.answer(Err(problem)));
        if let Err(error) = thread::Builder::new().name("restore".to_owned()).spawn(in_this_span(restore)) {
            self.task.answer(Err(Problem::failed(format!("cannot start a thread: {error}"))));
        }
    }

    pub fn poll(&self, events: &mut Vec<Event>) {
        events.extend(self.answers.try_iter().map(Event::Restored));
    }
}

impl Task {
    fn answer(&self, answer: Answer) {
        let _ = self.answers.send(answer);
        self.waker.wake_by_ref();
    }

    fn restore(&self, mut waiting: Restorations) -> Result<(), Problem> {
        let what = match waiting.values().collect::<Vec<_>>()[..] {
            [] => return Ok(()),
            [only] => format!("the state of {}", only.source),
            [first, ..] => format!("the state of {} and {} more", first.source, waiting.len() - 1),
        };
        let mut loading = Loading::begin(&self.shared.health, format!("restoring {what}"));
        let mut missing = waiting.len();
        // What is wrong with a cluster or a topic now can be mended while the other partitions are routed.
        while waiting.values().any(Restoration::is_wanted) {
            match self.find_logs(&waiting) {
                Ok(logs) => missing -= self.read(logs, &mut waiting, &mut loading)?,
                Err(problem) => {
                    loading.wait_for(&problem.one_line());
                    thread::sleep(RETRY);
                }
            }
            waiting.retain(|_, restoration| restoration.is_wanted());
        }
        if missing == 0 {
            info!("restored {what} in {:.1?}", loading.began.elapsed());
        }
        self.shared.metrics.restore_seconds.inc_by(loading.began.elapsed().as_secs_f64());
        Ok(())
    }

    /// Those that can be read now. It fails only if there are none.
    fn find_logs(&self, waiting: &Restorations) -> Result<Logs, Problem> {
        let (mut ready, mut refused, mut hindrance) = (Vec::new(), BTreeSet::new(), None);
        for Restoration { source, log, .. } in waiting.values() {
            if refused.contains(&source.topic) {
                continue;
            }
            match self.topics.admit(source) {
                Ok(()) => {
                    ready.push(PartitionSpec { topic: log.topic.clone(), partition: log.partition, offset: None })
                }
                Err(problem) => (_, hindrance) = (refused.insert(&source.topic), Some(problem)),
            }
        }
        match hindrance.filter(|_| ready.is_empty()) {
            Some(problem) => Err(problem),
            None => Logs::find(self.topics.connection(), Selection::Partitions(ready)),
        }
    }

    /// Returns how many it has restored. The others are no longer wanted.
    fn read(&self, logs: Logs, waiting: &mut Restorations, loading: &mut Loading<'_>) -> Result<usize, Problem> {
        let mut reading: Restorations = waiting.extract_if(.., |log, _| logs.spans.contains_key(log)).collect();
        // The job's limit is for its sources, and must not refuse the router's own batches.
        let batch_size = Size(self.shared.job.limits.batch_size.0.max(LARGEST_BATCH));
        let (mut reader, mut restored) = (LogReader::new(logs, batch_size, self.uses_batches)?, 0);
        loop {
            let behind: BTreeSet<_> = reader.behind().collect();
            for (_, whole) in reading.extract_if(.., |log, _| !behind.contains(log)) {
                self.answer(Ok(whole));
                restored += 1;
            }
            reading.retain(|_, restoration| restoration.is_wanted());
            if reading.is_empty() {
                reader.close();
                return Ok(restored);
            }
            reader.poll(|log, batch| reading.get_mut(log).map_or(Ok(()), |restoration| restoration.apply(batch)))?;
            reader.report(loading);
        }
    }
}
