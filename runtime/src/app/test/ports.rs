//! A worker's ports in memory, for one life of the router in a case. They acknowledge and commit as Kafka would, so
//! every hook runs. A step is taken only when the worker has done all that it can with those before it.

use std::time::{Duration, Instant};

use router_config::{CaseRecord, Step, now};
use router_core::{
    Batch, CommitEvent, CommitRequest, Event, Generation, GroupEvent, Now, Origin, Problem, ReadEvent, Request, Tables,
    WriteRequest,
};
use router_sandbox::{Services, TestClock};

use super::cluster::{self, Cluster};
use crate::driver::Ports;

/// In this long a worker looks at each of its delayed partitions again.
const SETTLING: Duration = Duration::from_millis(250);

pub struct CasePorts<'a, 'c> {
    cluster: &'a mut Cluster<'c>,
    services: &'a Services,
    /// Those that are left. `None` once the worker has been told of the end.
    steps: Option<&'c [Step]>,
    has_delay: bool,
    events: Vec<Event>,
    /// How much sleep the worker has been spared, and how much of it since the last step.
    skipped: Duration,
    idle: Duration,
}

pub fn records(steps: &[Step]) -> impl Iterator<Item = &CaseRecord> {
    steps.iter().filter_map(|step| if let Step::Record(record) = step { Some(record) } else { None })
}

impl<'a, 'c> CasePorts<'a, 'c> {
    /// `steps` has no restart, and `all` is the whole case's.
    pub fn new(
        cluster: &'a mut Cluster<'c>,
        services: &'a Services,
        steps: &'c [Step],
        all: &[Step],
        has_delay: bool,
    ) -> Self {
        let mut events = vec![Event::Group(GroupEvent::Assigned(cluster.assignment(records(all))))];
        if has_delay {
            events.push(Event::Read(ReadEvent::Fetched(cluster.uncommitted())));
        }
        Self { cluster, services, steps: Some(steps), has_delay, events, skipped: Duration::ZERO, idle: Duration::ZERO }
    }

    fn take_step(&mut self, steps: &'c [Step]) {
        let count = steps.iter().take_while(|step| matches!(step, Step::Record(_))).count().max(1);
        self.steps = steps.get(count..);
        match steps.first() {
            Some(Step::Record(_)) => {
                self.events.push(Event::Read(ReadEvent::Fetched(self.cluster.append(records(&steps[..count])))));
            }
            Some(Step::Update(table, record)) => {
                if let Err(problem) = update(&self.services.tables, table, record) {
                    self.events.push(Event::Read(ReadEvent::Failed(problem)));
                }
            }
            Some(Step::Advance(by)) => self.services.clock.iter().for_each(|clock| clock.advance(*by)),
            // What is not due stays unread, and the end of the input would wait for it.
            Some(Step::Restart) | None if self.has_delay => self.events.push(Event::Stop),
            Some(Step::Restart) | None => self.events.push(Event::Read(ReadEvent::Ended)),
        }
    }

    fn commit(&mut self, request: CommitRequest) -> Option<CommitEvent> {
        Some(match request {
            CommitRequest::Initialize { .. } => CommitEvent::Initialized,
            CommitRequest::Begin => return None,
            CommitRequest::Check(_) => CommitEvent::Checked(Generation::default()),
            CommitRequest::FetchOffsets(_) => CommitEvent::OffsetsFetched(self.cluster.offsets()),
            CommitRequest::Commit { offsets, state, .. } => {
                self.cluster.commit(&offsets, state);
                CommitEvent::Committed
            }
            CommitRequest::Abort => CommitEvent::Aborted,
        })
    }
}

fn update(tables: &Tables, name: &str, record: &CaseRecord) -> Result<(), Problem> {
    let mut batch = Batch::new(Origin::stdin());
    cluster::push(&mut batch, 0, record);
    tables.update(tables.named(name)?, &batch)
}

impl Ports for CasePorts<'_, '_> {
    fn request(&mut self, requests: impl Iterator<Item = Request>) {
        for request in requests {
            match request {
                Request::Write(WriteRequest::Produce { runs, .. }) => {
                    self.events.push(Event::Write(self.cluster.produce(&runs)));
                }
                Request::Commit(request) => {
                    let answer = self.commit(request);
                    self.events.extend(answer.map(Event::Commit));
                }
                Request::Restore(all) => {
                    self.events.extend(all.into_iter().map(|it| Event::Restored(self.cluster.restore(it))));
                }
                _ => {}
            }
        }
    }

    fn poll(&mut self, events: &mut Vec<Event>) {
        events.append(&mut self.events);
    }

    fn wait(&mut self, until: Instant) {
        let sleep = until.saturating_duration_since(self.now().instant);
        match self.steps {
            Some(steps) if self.idle >= SETTLING => {
                self.idle = Duration::ZERO;
                self.take_step(steps);
            }
            Some(_) => (self.skipped, self.idle) = (self.skipped + sleep, self.idle + sleep),
            None => std::thread::sleep(sleep),
        }
    }

    fn now(&self) -> Now {
        let real = now();
        let unix_ms = self.services.clock.as_ref().map(TestClock::time).map_or(real.unix_ms, |time| time.0);
        Now { instant: real.instant + self.skipped, unix_ms }
    }

    fn close(self, _: Instant) {}
}
