//! What the client needs of each answer, and how it is read.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use router_core::{Topic, TopicPartition};
use router_records::ProducerEpoch;

use super::decoder::Decoder;
use super::request::FETCH_BY_ID;
use super::{Api, ResponseError, TopicId, Versions};
use crate::Address;

type Outcome<T> = Result<T, ResponseError>;

#[derive(Clone, Debug)]
pub enum Response {
    ApiVersions(Outcome<Versions>),
    /// An error comes with the mechanisms that the broker has.
    SaslHandshake(Result<(), Vec<String>>),
    SaslAuthenticate(Result<SaslReply, String>),
    Metadata {
        brokers: BTreeMap<i32, Address>,
        topics: Vec<(Topic, Outcome<TopicLeaders>)>,
    },
    ListOffsets(Vec<(TopicPartition, Outcome<i64>)>),
    Fetch(Outcome<Vec<(TopicKey, i32, Outcome<FetchedLog>)>>),
    Produce(Vec<(TopicPartition, Result<Appended, Refused>)>),
    InitProducerId(Outcome<ProducerEpoch>),
    FindCoordinator(Outcome<Address>),
    /// The other requests of a transaction. It has the first error that says something.
    Transaction(Outcome<()>),
}

#[derive(Clone, Debug)]
pub struct SaslReply {
    pub bytes: Bytes,
    /// After this, the broker closes the connection at its next request.
    pub lifetime: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopicLeaders {
    pub id: Option<TopicId>,
    pub partitions: BTreeMap<i32, Leader>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leader {
    /// -1 while there is none.
    pub broker: i32,
    pub epoch: i32,
}

#[derive(Clone, Debug)]
pub enum TopicKey {
    Name(Topic),
    Id(TopicId),
}

#[derive(Clone, Debug, Default)]
pub struct FetchedLog {
    pub records: Bytes,
    pub last_stable_offset: i64,
    /// The first offset and the producer id of each aborted transaction.
    pub aborted: Vec<(i64, i64)>,
    pub preferred_replica: Option<i32>,
    /// Where the epoch of the last fetch ends, if the log no longer has what was read of it.
    pub diverges_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Appended {
    pub offset: Option<i64>,
    pub log_append_time: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Refused {
    pub error: ResponseError,
    /// The index of each record that is at fault, with what the broker says of it.
    pub records: Vec<(usize, String)>,
}

impl Response {
    /// Reads what follows an answer's length. Returns its correlation id, itself, and how long the broker throttles
    /// the connection. `None` if it is damaged.
    pub fn decode(api: Api, version: i16, frame: Bytes) -> Option<(i32, Self, Duration)> {
        let from = &mut Decoder::new(frame, api.is_flexible(version));
        let correlation_id = from.i32()?;
        from.skip_tags()?;
        let begins_with_throttle =
            !matches!(api, Api::ApiVersions | Api::SaslHandshake | Api::SaslAuthenticate | Api::Produce);
        let mut throttle_ms = if begins_with_throttle { from.i32()? } else { 0 };
        let response = match api {
            Api::ApiVersions => api_versions(from)?,
            Api::SaslHandshake => sasl_handshake(from)?,
            Api::SaslAuthenticate => sasl_authenticate(from)?,
            Api::Metadata => metadata(from, version)?,
            Api::ListOffsets => Self::ListOffsets(by_partition(from, list_offset)?),
            Api::Fetch => fetch(from, version)?,
            Api::Produce => {
                let partitions = by_partition(from, produced)?;
                throttle_ms = from.i32()?;
                Self::Produce(partitions)
            }
            Api::InitProducerId => {
                let (error, id, epoch) = (from.error()?, from.i64()?, from.i16()?);
                Self::InitProducerId(unless(error, ProducerEpoch { id, epoch }))
            }
            Api::FindCoordinator => {
                let (error, _message, _id) = (from.error()?, from.string()?, from.i32()?);
                Self::FindCoordinator(unless(error, address(from)?))
            }
            Api::AddPartitionsToTxn | Api::TxnOffsetCommit => {
                let errors = by_partition(from, Decoder::error)?.into_iter().filter_map(|(_, error)| error);
                Self::Transaction(unless(errors.min_by_key(|it| *it == ResponseError::OperationNotAttempted), ()))
            }
            Api::AddOffsetsToTxn | Api::EndTxn => Self::Transaction(unless(from.error()?, ())),
        };
        Some((correlation_id, response, Duration::from_millis(throttle_ms.max(0) as u64)))
    }
}

fn unless<T>(error: Option<ResponseError>, value: T) -> Outcome<T> {
    error.map_or(Ok(value), Err)
}

fn topic(from: &mut Decoder) -> Option<Topic> {
    from.string()?.parse().ok()
}

fn address(from: &mut Decoder) -> Option<Address> {
    let (host, port) = (from.string()?, from.i32()?);
    Some(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }.into())
}

/// The usual shape: topics, each with partitions that begin with their number.
fn by_partition<T>(from: &mut Decoder, read: fn(&mut Decoder) -> Option<T>) -> Option<Vec<(TopicPartition, T)>> {
    let topics = from.structures(|from| {
        let topic = topic(from)?;
        from.structures(|from| Some((TopicPartition { topic: topic.clone(), partition: from.i32()? }, read(from)?)))
    })?;
    Some(topics.into_iter().flatten().collect())
}

fn api_versions(from: &mut Decoder) -> Option<Response> {
    let (error, versions) = (from.error()?, from.structures(|from| Some((from.i16()?, from.i16()?..=from.i16()?)))?);
    Some(Response::ApiVersions(unless(error, Versions(versions.into_iter().collect()))))
}

fn sasl_handshake(from: &mut Decoder) -> Option<Response> {
    let (error, mechanisms) = (from.error()?, from.structures(Decoder::string)?);
    Some(Response::SaslHandshake(error.map_or(Ok(()), |_| Err(mechanisms))))
}

fn sasl_authenticate(from: &mut Decoder) -> Option<Response> {
    let (error, message, bytes, lifetime_ms) = (from.error()?, from.string()?, from.bytes()?, from.i64()?);
    let lifetime = (lifetime_ms > 0).then(|| Duration::from_millis(lifetime_ms as u64));
    Some(Response::SaslAuthenticate(error.map_or(Ok(SaslReply { bytes, lifetime }), |_| Err(message))))
}

fn metadata(from: &mut Decoder, version: i16) -> Option<Response> {
    const WITH_TOPIC_IDS: i16 = 10;
    let brokers = from.structures(|from| {
        let (id, address, _rack) = (from.i32()?, address(from)?, from.string()?);
        Some((id, address))
    })?;
    let (_cluster_id, _controller) = (from.string()?, from.i32()?);
    let topics = from.structures(|from| {
        let (error, topic) = (from.error()?, topic(from)?);
        let id = if version >= WITH_TOPIC_IDS { Some(from.uuid()?).filter(|&id| id != 0) } else { None };
        from.skip(1)?; // Whether it is internal.
        let partitions = from.structures(|from| {
            let (_error, number, leader) =
                (from.i16()?, from.i32()?, Leader { broker: from.i32()?, epoch: from.i32()? });
            let (_replicas, _in_sync, _offline) = (from.skip_numbers()?, from.skip_numbers()?, from.skip_numbers()?);
            Some((number, leader))
        })?;
        let _authorized_operations = from.i32()?;
        Some((topic, unless(error, TopicLeaders { id, partitions: partitions.into_iter().collect() })))
    })?;
    Some(Response::Metadata { brokers: brokers.into_iter().collect(), topics })
}

fn list_offset(from: &mut Decoder) -> Option<Outcome<i64>> {
    let (error, _timestamp, offset, _leader_epoch) = (from.error()?, from.i64()?, from.i64()?, from.i32()?);
    Some(unless(error.or((offset < 0).then_some(ResponseError::OffsetNotAvailable)), offset))
}

fn fetch(from: &mut Decoder, version: i16) -> Option<Response> {
    const DIVERGING_EPOCH: usize = 0;
    let (error, _session_id, mut logs) = (from.error()?, from.i32()?, Vec::new());
    from.structures(|from| {
        let key = if version >= FETCH_BY_ID { TopicKey::Id(from.uuid()?) } else { TopicKey::Name(topic(from)?) };
        from.each(|from| {
            let (number, error) = (from.i32()?, from.error()?);
            let (_high_watermark, last_stable_offset, _log_start) = (from.i64()?, from.i64()?, from.i64()?);
            let aborted = from.structures(|from| from.i64().zip(from.i64()).map(|(id, first)| (first, id)))?;
            let preferred_replica = Some(from.i32()?).filter(|&id| id >= 0);
            let mut log = FetchedLog {
                last_stable_offset,
                aborted,
                preferred_replica,
                records: from.bytes()?,
                diverges_at: None,
            };
            from.tags(|tag, mut field| {
                if tag == DIVERGING_EPOCH {
                    let (_epoch, end_offset) = (field.i32()?, field.i64()?);
                    log.diverges_at = Some(end_offset).filter(|&offset| offset >= 0);
                }
                Some(())
            })?;
            logs.push((key.clone(), number, unless(error, log)));
            Some(())
        })
    })?;
    Some(Response::Fetch(unless(error, logs)))
}

fn produced(from: &mut Decoder) -> Option<Result<Appended, Refused>> {
    let (error, offset, log_append_time, _log_start) = (from.error()?, from.i64()?, from.i64()?, from.i64()?);
    let records = from.structures(|from| Some((from.i32()? as usize, from.string()?)))?;
    let _message = from.string()?;
    let known = |number: i64| (0..i64::MAX / 2).contains(&number).then_some(number);
    let appended = Appended { offset: known(offset), log_append_time: known(log_append_time) };
    Some(unless(error, appended).map_err(|error| Refused { error, records }))
}
