//! A model of two brokers, as the router's own client meets them: leaders, sequence numbers and coordinators.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ResponseError::*;
use kafka_protocol::messages::{FetchRequest, InitProducerIdRequest, TxnOffsetCommitRequest};
use router_core::{OnError, TopicPartition};
use router_protocol::Address;
use router_protocol::messages::{
    Appended, Leader, ProduceRequest, Refused, Request, Response, ResponseError, TopicKey, TopicLeaders,
};
use router_records::{RecordBatch, RecordReader, Records, Stamp};

use crate::chance::Fault;
use crate::checker::Violation;
use crate::kafka::{Log, ProducerEpoch, Stored, TransactionId, TransactionState};
use crate::modules::VERSION_HEADER;
use crate::scenario::{DESTINATIONS, Kind, MAIN, SIDE, SOURCE, START_MS, STATE, origin_of, topic};
use crate::world::Environment;

const REMEMBERED_BATCHES: usize = 5;
/// A transactional producer's id is that of its transactional id, and the others come after those.
const FIRST_IDEMPOTENT_ID: i64 = 1000;

/// What a partition knows of one producer.
#[derive(Default)]
struct Sequences {
    epoch: i16,
    /// The first sequence, the count and the offset of its last batches.
    batches: VecDeque<(i32, u32, i64)>,
}

/// What the coordinator knows of one transactional id.
#[derive(Default)]
struct Session {
    transaction: Option<TransactionId>,
    partitions: BTreeSet<Log>,
    has_group: bool,
    /// The epoch that a producer last gave up, and the one that it got for it.
    bump: Option<(i16, i16)>,
}

#[derive(Default)]
pub struct Brokers {
    /// How often the leader of each partition number has moved, which is its epoch and says which broker it is.
    moves: BTreeMap<i32, i32>,
    coordinator: i32,
    sequences: BTreeMap<(Log, i64), Sequences>,
    sessions: BTreeMap<usize, Session>,
    idempotent_ids: i64,
}

pub fn address(broker: i32) -> Address {
    broker.to_string().into()
}

impl Brokers {
    pub fn move_leader(&mut self, partition: i32) {
        *self.moves.entry(partition).or_default() += 1;
    }

    pub fn move_coordinator(&mut self) {
        self.coordinator = 1 - self.coordinator;
    }

    fn leader(&self, partition: i32, moves_ago: i32) -> Leader {
        let epoch = (self.moves.get(&partition).copied().unwrap_or(0) - moves_ago).max(0);
        Leader { broker: (partition + epoch) % 2, epoch }
    }

    fn check_leader(&self, partition: i32, at: &Address) -> Result<(), ResponseError> {
        if address(self.leader(partition, 0).broker) == *at { Ok(()) } else { Err(NotLeaderOrFollower) }
    }
}

fn destination(name: &str, env: &Environment) -> Result<&'static str, ResponseError> {
    let found = DESTINATIONS.into_iter().chain([STATE.as_str()]).find(|known| *known == name);
    found.filter(|&name| name != SIDE || !env.kafka.is_side_missing).ok_or(UnknownTopicOrPartition)
}

/// Carries out a request that has reached a broker.
pub fn serve(request: Request, at: &Address, env: &mut Environment) -> Result<Response, Violation> {
    let session = |id: &str, epoch: i16, env: &mut Environment| {
        let id: usize = id.parse().unwrap_or_default();
        match () {
            () if address(env.brokers.coordinator) != *at => Err(NotCoordinator),
            () if env.kafka.epoch(id) != epoch as u32 => Err(ProducerFenced),
            () => Ok(id),
        }
    };
    Ok(match request {
        Request::Metadata(request) => {
            let moves_ago = env.chance.strikes(Fault::StaleMetadata).into();
            let describe = |name: &str| {
                let numbers = 0..env.scenario.source.len() as i32;
                let partitions = numbers.map(|number| (number, env.brokers.leader(number, moves_ago))).collect();
                let exists = if name == SOURCE { Ok(SOURCE) } else { destination(name, env) };
                (topic(name), exists.map(|_| TopicLeaders { id: Some(1), partitions }))
            };
            let topics = request.topics.iter().flatten().flat_map(|it| &it.name).map(|name| describe(name)).collect();
            Response::Metadata { brokers: [0, 1].map(|id| (id, address(id))).into(), topics }
        }
        Request::ListOffsets(request) => {
            let numbers = request.topics.iter().flat_map(|it| &it.partitions).map(|it| it.partition_index);
            let first = |partition| {
                (
                    TopicPartition { topic: topic(SOURCE), partition },
                    env.brokers.check_leader(partition, at).map(|()| 0),
                )
            };
            Response::ListOffsets(numbers.map(first).collect())
        }
        Request::Fetch(request) => fetch(&request, at, env),
        Request::Produce(request) => produce(request, at, env)?,
        Request::FindCoordinator(_) => Response::FindCoordinator(Ok(address(env.brokers.coordinator))),
        Request::InitProducerId(request) => Response::InitProducerId(init_producer(&request, at, env)),
        Request::AddPartitionsToTxn(request) => Response::Transaction((|| {
            let id = session(&request.v3_and_below_transactional_id, request.v3_and_below_producer_epoch, env)?;
            let mut logs = Vec::new();
            for of_topic in &request.v3_and_below_topics {
                let name = destination(&of_topic.name, env)?;
                logs.extend(of_topic.partitions.iter().map(|&number| (name, number)));
            }
            open(id, env).map(|session| session.partitions.extend(logs))
        })()),
        Request::AddOffsetsToTxn(request) => {
            let id = session(&request.transactional_id, request.producer_epoch, env);
            Response::Transaction(id.and_then(|id| open(id, env)).map(|session| session.has_group = true))
        }
        Request::TxnOffsetCommit(request) => match session(&request.transactional_id, request.producer_epoch, env) {
            Ok(id) => Response::Transaction(take_offsets(id, &request, env)?),
            Err(error) => Response::Transaction(Err(error)),
        },
        Request::EndTxn(request) => {
            let state = if request.committed { TransactionState::Committed } else { TransactionState::Aborted };
            let ended = session(&request.transactional_id, request.producer_epoch, env).and_then(|id| {
                let transaction = env.brokers.sessions.entry(id).or_default().transaction.ok_or(InvalidTxnState)?;
                env.kafka.end(transaction, state);
                if env.kafka.transactions[transaction].state == state { Ok(()) } else { Err(InvalidTxnState) }
            });
            env.checker.committed(&env.scenario, &env.kafka)?;
            Response::Transaction(ended)
        }
        Request::ApiVersions(_) | Request::SaslHandshake(_) | Request::SaslAuthenticate(_) => {
            return Err("a request that only a connection makes".to_owned());
        }
    })
}

fn fetch(request: &FetchRequest, at: &Address, env: &mut Environment) -> Response {
    let mut logs = Vec::new();
    for partition in request.topics.iter().flat_map(|it| &it.partitions) {
        let (number, most_bytes) = (partition.partition, env.chance.rng.usize(..2000));
        let read = |()| env.source_logs[number as usize].read(partition.fetch_offset, most_bytes, env.now);
        logs.push((TopicKey::Id(1), number, env.brokers.check_leader(number, at).map(read)));
    }
    Response::Fetch(Ok(logs))
}

fn init_producer(
    request: &InitProducerIdRequest,
    at: &Address,
    env: &mut Environment,
) -> Result<router_records::ProducerEpoch, ResponseError> {
    let Some(id) = request.transactional_id.as_ref().and_then(|id| id.parse::<usize>().ok()) else {
        env.brokers.idempotent_ids += 1;
        // Near its last epoch, so that it must ask for another id now and then.
        return Ok(router_records::ProducerEpoch {
            id: FIRST_IDEMPOTENT_ID + env.brokers.idempotent_ids,
            epoch: i16::MAX - 1,
        });
    };
    if address(env.brokers.coordinator) != *at {
        return Err(NotCoordinator);
    }
    let (given, current) = (request.producer_epoch, env.kafka.epoch(id) as i16);
    let session = env.brokers.sessions.entry(id).or_default();
    if given == -1 || given == current {
        let was_open = session.transaction.is_some_and(|transaction| env.kafka.is_open(transaction));
        let epoch = env.kafka.init_transactions(id).epoch as i16;
        *session = Session { bump: (given == current && !was_open).then_some((given, epoch)), ..Session::default() };
        if was_open {
            return Err(ConcurrentTransactions);
        }
    } else if session.bump != Some((given, current)) {
        return Err(ProducerFenced);
    }
    Ok(router_records::ProducerEpoch { id: id as i64, epoch: env.kafka.epoch(id) as i16 })
}

/// Begins a transaction unless one is open.
fn open(id: usize, env: &mut Environment) -> Result<&mut Session, ResponseError> {
    let session = env.brokers.sessions.entry(id).or_default();
    if !session.transaction.is_some_and(|transaction| env.kafka.is_open(transaction)) {
        if env.chance.strikes(Fault::ConcurrentTransactions) {
            return Err(ConcurrentTransactions);
        }
        let transaction = Some(env.kafka.begin(ProducerEpoch { id, epoch: env.kafka.epoch(id) }, env.now));
        *session = Session { transaction, bump: session.bump, ..Session::default() };
    }
    Ok(session)
}

fn take_offsets(
    id: usize,
    request: &TxnOffsetCommitRequest,
    env: &mut Environment,
) -> Result<Result<(), ResponseError>, Violation> {
    let session = env.brokers.sessions.entry(id).or_default();
    let Some(transaction) = session.transaction.filter(|&it| session.has_group && env.kafka.is_open(it)) else {
        return Ok(Err(InvalidTxnState));
    };
    let member = request.member_id.parse().unwrap_or(0);
    if !env.kafka.group.takes_offsets_from(member, request.generation_id) || env.chance.strikes(Fault::CommitFails) {
        return Ok(Err(IllegalGeneration));
    }
    let partitions = request.topics.iter().flat_map(|it| &it.partitions);
    let offsets: Vec<_> = partitions.map(|it| (it.partition_index as usize, it.committed_offset)).collect();
    env.checker.offered(&env.kafka, member, &offsets)?;
    env.kafka.transactions[transaction].offsets.extend(offsets);
    Ok(Ok(()))
}

fn produce(request: ProduceRequest, at: &Address, env: &mut Environment) -> Result<Response, Violation> {
    let mut answers = Vec::new();
    for (name, batch) in request.batches {
        let (stamp, mut records) = decode(batch.to_vec().into(), name.topic.as_str() == STATE.as_str())?;
        let log = destination(name.topic.as_str(), env).map(|topic| (topic, name.partition));
        let answer =
            match log.map_err(refused).and_then(|log| admit(log, stamp, &mut records, at, env).map(|it| (log, it))) {
                Ok((log, offset)) => {
                    for record in records {
                        let stored = env.kafka.logs.entry(log).or_default();
                        env.checker.appended(&env.scenario, log, stored.len(), &record)?;
                        stored.push(record);
                    }
                    let appended = Appended { offset: Some(offset), log_append_time: None };
                    if env.chance.strikes(Fault::LostAcknowledgement) {
                        Err(refused(RequestTimedOut))
                    } else {
                        Ok(appended)
                    }
                }
                Err(refusal) => Err(refusal),
            };
        answers.push((name, answer));
    }
    Ok(Response::Produce(answers))
}

fn refused(error: ResponseError) -> Refused {
    Refused { error, records: Vec::new() }
}

/// Returns the batch's offset, and leaves in `records` those to append, which a repeated batch has none of.
fn admit(
    log: Log,
    stamp: Stamp,
    records: &mut Vec<Stored>,
    at: &Address,
    env: &mut Environment,
) -> Result<i64, Refused> {
    env.brokers.check_leader(log.1, at).map_err(refused)?;
    if env.chance.strikes(Fault::WriteOutage) {
        return Err(refused(NotEnoughReplicas));
    }
    if stamp.is_transactional {
        let id = stamp.producer.id as usize;
        if env.kafka.epoch(id) != stamp.producer.epoch as u32 {
            return Err(refused(InvalidProducerEpoch));
        }
        let session = env.brokers.sessions.entry(id).or_default();
        let transaction = session.transaction.filter(|&it| env.kafka.is_open(it) && session.partitions.contains(&log));
        let transaction = transaction.ok_or(refused(InvalidTxnState))?;
        records.iter_mut().for_each(|record| record.transaction = Some(transaction));
    }
    validate(log, records, env)?;

    let (count, end) = (records.len() as u32, env.kafka.logs.get(&log).map_or(0, Vec::len) as i64);
    let known = env.brokers.sequences.entry((log, stamp.producer.id)).or_default();
    match known.batches.back() {
        // It takes any sequence from a producer that it does not know.
        None => {}
        Some(_) if stamp.producer.epoch < known.epoch => return Err(refused(InvalidProducerEpoch)),
        Some(_) if stamp.producer.epoch > known.epoch && stamp.sequence == 0 => known.batches.clear(),
        Some(_) if stamp.producer.epoch > known.epoch => return Err(refused(OutOfOrderSequenceNumber)),
        Some(&(first, last_count, _)) if stamp.sequence == first + last_count as i32 => {}
        Some(_) => {
            let repeated =
                known.batches.iter().find(|&&(first, its_count, _)| (first, its_count) == (stamp.sequence, count));
            records.clear();
            return repeated.map(|&(.., offset)| offset).ok_or(refused(OutOfOrderSequenceNumber));
        }
    }
    known.epoch = stamp.producer.epoch;
    known.batches.push_back((stamp.sequence, count, end));
    if known.batches.len() > REMEMBERED_BATCHES {
        known.batches.pop_front();
    }
    let is_old = records.iter().all(|record| record.timestamp < Some(START_MS));
    if is_old && !stamp.is_transactional && env.chance.strikes(Fault::ProducerExpires) {
        known.batches.clear();
        env.checker.excuse_duplicates("a broker forgot a producer");
    }
    Ok(end)
}

fn validate((topic, _): Log, records: &[Stored], env: &mut Environment) -> Result<(), Refused> {
    let values = || records.iter().map(|record| record.value.as_deref().unwrap_or_default());
    if topic != STATE.as_str() && values().map(<[u8]>::len).sum::<usize>() > env.scenario.max_batch_bytes {
        env.chance.count(Fault::OversizedBatch);
        return Err(refused(MessageTooLarge));
    }
    let is_bad = |(_, value): &(usize, &[u8])| topic == MAIN && Kind::of(value).is_refused();
    let culprits: Vec<_> = values().enumerate().filter(is_bad).map(|(index, _)| index).collect();
    if culprits.is_empty() {
        return Ok(());
    }
    env.chance.count(Fault::RejectedRecord);
    if env.scenario.settings.on_error == OnError::Stop {
        env.checker.excuse_duplicates("a rejection stopped a router");
    }
    Err(if env.chance.strikes(Fault::CulpritsUnnamed) {
        refused(CorruptMessage)
    } else {
        Refused { error: InvalidRecord, records: culprits.into_iter().map(|index| (index, String::new())).collect() }
    })
}

fn decode(mut bytes: bytes::Bytes, is_state: bool) -> Result<(Stamp, Vec<Stored>), Violation> {
    let damaged = |error| format!("a damaged batch: {error}");
    let batch =
        RecordBatch::split_from(&mut bytes).map_err(damaged)?.filter(|it| bytes.is_empty() && it.is_forwardable());
    let (stamp, batch) = batch.and_then(|it| Some((it.stamp()?, it))).ok_or("a request without exactly one batch")?;
    let mut records = Records::default();
    RecordReader::new(&batch, usize::MAX).and_then(|mut it| it.read_into(&mut records, usize::MAX)).map_err(damaged)?;
    let stored = (0..records.len()).map(|index| {
        let record = records.get(index);
        let (partition, offset) = if is_state { (0, 0) } else { origin_of(record.value().unwrap_or_default()) };
        let signatures = record.headers().filter(|header| header.name == VERSION_HEADER);
        let written = record.headers().find(|header| header.name == b"router.written");
        Stored {
            partition,
            offset,
            key: record.key().map(Vec::from),
            value: record.value().map(Vec::from),
            timestamp: record.timestamp,
            versions: signatures.filter_map(|header| header.value?.first().copied()).collect(),
            written: written.and_then(|it| it.value).map(|it| it.escape_ascii().to_string()).unwrap_or_default(),
            transaction: None,
        }
    });
    Ok((stamp, stored.collect()))
}
