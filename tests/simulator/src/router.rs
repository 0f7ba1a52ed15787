//! One router in the model: the real core's worker, scripted modules, and the clients that serve its ports.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use router_core::{
    Cluster, CommitEvent, CommitRequest, CommitterState, Event, Flow, Generation, MaxRate, MetadataRequest, Metrics,
    OnError, Position, ProduceError, Rejection, Request, Rollout, Run, Settings, Worker, WriteEvent, WriteRequest,
};
use router_protocol::{ProduceSettings, Producer, TransactionSettings};
use router_records::Codec;

use crate::calls::{self, Call, Reply};
use crate::chance::Fault;
use crate::checker::{Checker, Violation};
use crate::connections::{self, Connections, Packet, Side};
use crate::consumer::Consumer;
use crate::history::describe_event;
use crate::kafka::{ProducerEpoch, Stored, TransactionId, TransactionState};
use crate::modules::{Script, ScriptedVersion, VERSION_HEADER};
use crate::scenario::{AWAY, DEAD_LETTERS, GROUP, MAIN, TRANSACTION_TIMEOUT, topic};
use crate::source_log::MOST_RECORDS;
use crate::world::Environment;

pub struct Router {
    pub id: usize,
    worker: Worker,
    settings: Arc<Settings>,
    rollout: Arc<Rollout>,
    script: Arc<Mutex<Script>>,
    versions_issued: u8,
    pub consumer: Consumer,
    transactional_id: usize,
    /// `None` if a model of librdkafka produces, which has the next three.
    own_producer: Option<Producer>,
    /// The own client has a second, if it commits state at least once.
    state_producer: Option<Producer>,
    /// And one for a second cluster.
    away_producer: Option<Producer>,
    /// By `Side`.
    pub connections: [Connections; 4],
    producer: Option<ProducerEpoch>,
    /// Counts the producers that it has made. The answers to an earlier one's calls go unheard.
    pub producers_made: u32,
    pub transaction: Option<TransactionId>,
    pub inbox: Vec<Event>,
    /// It is in a module, or frozen, until then.
    pub busy_until: Duration,
    pub wake_at: Duration,
    stopping_since: Option<Duration>,
    rejections: usize,
}

impl Router {
    pub fn start(id: usize, transactional_id: usize, env: &mut Environment, metrics: &Arc<Metrics>) -> Self {
        let mut settings =
            Settings { max_rate: env.scenario.max_rate.map(MaxRate::new), ..env.scenario.settings.clone() };
        // As its operator would, once it has stopped often enough.
        if env.chance.is_calm && settings.on_error == OnError::Stop {
            settings.on_error = OnError::DeadLetter;
        }
        let (settings, script) = (Arc::new(settings), Arc::default());
        let version =
            ScriptedVersion { number: 1, is_bad: false, observes: env.chance.rng.bool(), hooks: env.scenario.hooks };
        let (modules, chains) = version.start(&env.scenario, &script, settings.on_error, metrics);
        let rollout = Arc::new(Rollout::new(modules, chains, &settings.reload, metrics));
        let (is_own, is_exactly_once) = (env.scenario.uses_own_client, settings.is_transactional());
        let commits_apart = is_own && !is_exactly_once && env.scenario.has_state();
        let state_producer = commits_apart.then(|| own_producer(Cluster::Output, Some(transactional_id), env, metrics));
        let has_second = is_own && env.scenario.has_second_cluster();
        let away_producer = has_second.then(|| own_producer(Cluster::Named(0), None, env, metrics));
        let own_producer =
            is_own.then(|| own_producer(Cluster::Output, is_exactly_once.then_some(transactional_id), env, metrics));
        let described = [MAIN, DEAD_LETTERS].map(|name| calls::describe(Cluster::Output, topic(name), env));
        // It decides how far the worker reads ahead, whether its fetches overlap, and which batches it merges.
        let round_trip = Duration::from_millis([0, 20, 20, 0][(id + env.scenario.source.len()) % 4]);
        let measured = WriteEvent::RoundTrip(Cluster::Output, round_trip);
        Self {
            id,
            own_producer,
            state_producer,
            away_producer,
            connections: Default::default(),
            worker: Worker::new(0, &settings, &rollout, metrics, env.time()),
            settings,
            rollout,
            script,
            versions_issued: 1,
            consumer: Consumer::new(env, round_trip),
            transactional_id,
            producer: None,
            producers_made: 0,
            transaction: None,
            inbox: described.into_iter().chain(is_own.then_some(Event::Write(measured))).collect(),
            busy_until: env.now,
            wake_at: env.now,
            stopping_since: None,
            rejections: 0,
        }
    }

    pub fn reload(&mut self, env: &mut Environment, metrics: &Arc<Metrics>) {
        self.versions_issued += 1;
        let is_bad = env.chance.strikes(Fault::BadVersion);
        let version = ScriptedVersion {
            number: self.versions_issued,
            is_bad,
            observes: env.chance.rng.bool(),
            hooks: env.scenario.hooks,
        };
        let (modules, chains) = version.start(&env.scenario, &self.script, self.settings.on_error, metrics);
        self.rollout.install(modules, chains, 0);
    }

    /// Returns a call that the client makes next.
    pub fn hear(&mut self, reply: Reply) -> Option<Call> {
        match reply {
            Reply::Event(event) => self.inbox.push(event),
            Reply::Initialized(producer) => {
                self.producer = Some(producer);
                self.inbox.push(Event::Commit(CommitEvent::Initialized));
            }
            Reply::Then(call) => return Some(call),
            Reply::Never => {}
        }
        None
    }

    pub fn committer_state(&self) -> CommitterState {
        self.worker.committer_state()
    }

    /// Does what the real driver does in one round. Returns true when the worker is done.
    pub fn step(
        &mut self,
        env: &mut Environment,
        calls: &mut Vec<Call>,
        packets: &mut Vec<(Duration, Side, Packet)>,
    ) -> Result<bool, Violation> {
        let mut events = std::mem::take(&mut self.inbox);
        if let (Some(fetcher), Some(producer)) = (&mut self.consumer.fetcher, &mut self.own_producer) {
            self.connections[Side::Fetcher as usize].receive(fetcher, env);
            self.connections[Side::Producer as usize].receive(producer, env);
            producer.take_events(&mut events);
        }
        if let Some(producer) = &mut self.state_producer {
            self.connections[Side::State as usize].receive(producer, env);
            producer.take_events(&mut events);
        }
        if let Some(producer) = &mut self.away_producer {
            self.connections[Side::Away as usize].receive(producer, env);
            events.extend(qualified_events(producer));
        }
        self.consumer.poll(env, &mut events);
        for event in events {
            env.history.note(env.now, || format!("router {} hears {}", self.id, describe_event(&event)));
            if let Event::Write(WriteEvent::Produced {
                error: Some(ProduceError::Rejected(Rejection { too_large: false, culprits, .. })),
                ..
            }) = &event
            {
                self.rejections += culprits.len().max(1);
            }
            self.worker.handle(event, env.time());
        }
        *self.script.lock() = Script {
            is_slow: env.chance.strikes(Fault::SlowHook),
            has_outage: env.chance.strikes(Fault::HookOutage),
            ..Script::default()
        };
        let mut requests = Vec::new();
        let flow = self.worker.step(env.time(), &mut requests);

        let script = std::mem::take(&mut *self.script.lock());
        env.checker.observed(&env.kafka, &script.acknowledgements, &script.commits)?;
        self.check_memory(env)?;
        if self.worker.is_stopping() && env.is_drain_over(*self.stopping_since.get_or_insert(env.now)) {
            env.checker.excuse_duplicates("a drain timed out");
        }
        self.busy_until = env.now + script.took + Duration::from_micros(10);
        self.wake_at = match flow {
            Flow::Sleep(until) if requests.is_empty() => until.saturating_duration_since(env.epoch),
            _ => env.now,
        };
        for request in requests {
            env.history.note_request(env.now, self.id, &request);
            if let Request::Write(WriteRequest::Produce { runs, .. }) = &request {
                runs.iter().flat_map(sources).try_for_each(|it| Checker::sent(&env.scenario, &it, self.busy_until))?;
            }
            match request {
                Request::Restore(all) => {
                    calls.extend(all.into_iter().map(|it| Call::Restore { restoration: Box::new(it), end: None }));
                }
                request => calls.extend(self.carry_out(request, env)?),
            }
        }
        if let (Some(fetcher), Some(producer)) = (&mut self.consumer.fetcher, &mut self.own_producer) {
            let [fetching, producing, committing, away] = &mut self.connections;
            let wakes = [
                fetching.send(fetcher, env, |at, packet| packets.push((at, Side::Fetcher, packet))),
                producing.send(producer, env, |at, packet| packets.push((at, Side::Producer, packet))),
                self.state_producer.as_mut().and_then(|producer| {
                    let wake_at = committing.send(producer, env, |at, packet| packets.push((at, Side::State, packet)));
                    producer.take_events(&mut self.inbox);
                    wake_at
                }),
                self.away_producer.as_mut().and_then(|producer| {
                    let wake_at = away.send(producer, env, |at, packet| packets.push((at, Side::Away, packet)));
                    self.inbox.extend(qualified_events(producer));
                    wake_at
                }),
            ];
            producer.take_events(&mut self.inbox);
            let at_once = (!self.inbox.is_empty()).then_some(env.now);
            self.wake_at = wakes.into_iter().flatten().chain(at_once).fold(self.wake_at, Duration::min);
        }
        Ok(flow == Flow::Done)
    }

    fn check_memory(&self, env: &Environment) -> Result<(), Violation> {
        // The hooks may finish the batch in hand, and a rejected copy becomes a larger dead letter whatever the room.
        let longest = env.scenario.longest_value;
        let allowance = self.settings.memory / 2 + (4 << 10) + self.rejections * (1 << 10);
        // Each partition can hold a batch twice: as it was stored, and inflated.
        let batches = if self.own_producer.is_some() { 2 * env.scenario.source.len() } else { 0 };
        let allowance = allowance + batches * MOST_RECORDS * (longest + 200);
        let (held, most) = (self.worker.memory(), self.settings.memory * 3 / 2 + allowance);
        if held > most { Err(format!("over its memory: router {} holds {held} bytes", self.id)) } else { Ok(()) }
    }

    fn transactional_producer(&mut self) -> Option<&mut Producer> {
        if self.settings.is_transactional() { self.own_producer.as_mut() } else { self.state_producer.as_mut() }
    }

    fn carry_out(&mut self, request: Request, env: &mut Environment) -> Result<Option<Call>, Violation> {
        match request {
            Request::Write(request)
                if let (Cluster::Named(_), Some(producer)) = (request.cluster(), &mut self.away_producer) =>
            {
                producer.request(request.unqualified(), env.time())
            }
            Request::Write(request) if let Some(producer) = &mut self.own_producer => {
                producer.request(request, env.time())
            }
            Request::Commit(
                request @ (CommitRequest::Initialize { .. }
                | CommitRequest::Begin
                | CommitRequest::Commit { .. }
                | CommitRequest::Abort),
            ) if let Some(producer) = self.transactional_producer() => {
                producer.request_of_transaction(request, env.time());
            }
            Request::Read(request) => self.consumer.request(&request),
            Request::Group(request) => self.consumer.request_of_group(&request, env),
            Request::Write(WriteRequest::Produce { destination, runs }) => {
                if self.settings.is_transactional() && self.transaction.is_none() {
                    return Err("a write outside a transaction".to_owned());
                }
                let transaction = self.transaction.filter(|_| self.settings.is_transactional());
                let mut records: Vec<_> = runs.iter().flat_map(|run| encode(run, transaction)).collect();
                if records.len() > 1 && env.chance.strikes(Fault::PartialBatch) {
                    records.truncate(1);
                }
                return Ok(Some(Call::Produce { destination, records, transaction }));
            }
            Request::Commit(request) => return self.call_coordinator(request, env),
            Request::Metadata(MetadataRequest::Describe { cluster, topic, .. }) => {
                return Ok(Some(Call::Describe(cluster, topic)));
            }
            Request::Write(WriteRequest::Forget(..)) | Request::Metadata(_) | Request::Restore(_) => {}
        }
        Ok(None)
    }

    fn call_coordinator(&mut self, request: CommitRequest, env: &mut Environment) -> Result<Option<Call>, Violation> {
        let (member, generation) = (self.consumer.member.unwrap_or(0), self.consumer.generation);
        Ok(Some(match request {
            CommitRequest::Initialize { with_new_producer } => {
                self.producers_made += u32::from(with_new_producer);
                (self.producer, self.transaction) = (None, None);
                Call::InitTransactions(self.transactional_id)
            }
            CommitRequest::Begin => {
                let producer = self.producer.ok_or("a transaction without a producer")?;
                self.transaction = Some(env.kafka.begin(producer, env.now));
                return Ok(None);
            }
            CommitRequest::Check(_) => {
                Call::Check(Generation { member_id: member.to_string(), generation_id: generation })
            }
            CommitRequest::FetchOffsets(partitions) => {
                Call::FetchOffsets(partitions.iter().map(|it| it.partition as usize).collect())
            }
            CommitRequest::Commit { offsets, generation: checked, state } => {
                let offsets = offsets.iter().map(|it| (it.partition as usize, it.offset)).collect();
                // A plain commit goes out under the consumer's present generation, whatever was checked.
                let (member, generation) = match self.transaction {
                    Some(_) => (checked.member_id.parse().unwrap_or(0), checked.generation_id),
                    None => (member, generation),
                };
                let commit = Call::CommitOffsets { offsets, member, generation, transaction: self.transaction };
                match self.transaction {
                    _ if state.is_empty() => commit,
                    Some(transaction) => Call::WriteState { batches: state, transaction, then: Box::new(commit) },
                    None => return Err("state outside a transaction".to_owned()),
                }
            }
            CommitRequest::Abort => {
                let transaction = self.transaction.take().ok_or("an abort without a transaction")?;
                Call::EndTransaction(transaction, TransactionState::Aborted)
            }
        }))
    }

    /// The error that it exits with, if any.
    pub fn finish(self, env: &Environment) -> Option<String> {
        self.worker.finish(env.time()).err().map(|problem| problem.message)
    }
}

fn qualified_events(producer: &mut Producer) -> Vec<Event> {
    let mut events = Vec::new();
    producer.take_events(&mut events);
    events.iter_mut().for_each(|event| event.qualify(AWAY));
    events
}

fn own_producer(
    cluster: Cluster,
    transactional_id: Option<usize>,
    env: &mut Environment,
    metrics: &Arc<Metrics>,
) -> Producer {
    let transactions = transactional_id.map(|id| TransactionSettings {
        id: id.to_string(),
        timeout: TRANSACTION_TIMEOUT,
        group: GROUP.to_owned(),
        instance_id: None,
        metadata: Default::default(),
    });
    let settings = ProduceSettings {
        cluster,
        codec: Codec::None,
        preserves_codec: true,
        compression_level: None,
        stamps_undated: false,
        timeout: Duration::from_secs(1),
        request_bytes: env.chance.pick(&[100, 1 << 20]),
        largest_record: None,
        transactions,
    };
    Producer::new(connections::cluster(), settings, metrics, env.instant())
}

fn sources(run: &Run) -> Vec<Position> {
    match run.stored() {
        Some(stored) => (0..stored.count()).map(|record| run.batch().position(record)).collect(),
        None => run.drafts().iter().map(|draft| run.batch().position(draft.record)).collect(),
    }
}

fn encode(run: &Run, transaction: Option<TransactionId>) -> impl Iterator<Item = Stored> {
    run.drafts().iter().map(move |draft| {
        let view = draft.view(run.batch());
        let signatures = view.headers().filter(|header| header.name == VERSION_HEADER);
        let written = view.headers().find(|header| header.name == b"router.written");
        Stored {
            partition: run.batch().origin().partition.unwrap_or(0) as usize,
            offset: view.record.offset,
            key: view.key().map(Vec::from),
            value: view.value().map(Vec::from),
            timestamp: view.timestamp(),
            versions: signatures.filter_map(|header| header.value?.first().copied()).collect(),
            written: written.and_then(|it| it.value).map(|it| it.escape_ascii().to_string()).unwrap_or_default(),
            transaction,
        }
    })
}
