//! Chooses the version of a request, and encodes it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::Result;
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, ApiKey, ApiVersionsRequest, EndTxnRequest, FetchRequest,
    FindCoordinatorRequest, InitProducerIdRequest, ListOffsetsRequest, MetadataRequest, RequestHeader,
    SaslAuthenticateRequest, SaslHandshakeRequest, TxnOffsetCommitRequest,
};
use kafka_protocol::protocol::Encodable;

use super::frames::Frame;
use super::{Frames, ProduceRequest, text};

trait Body {
    fn put(self, frame: &mut Frame, version: i16) -> Result<()>;
}

impl<Message: Encodable> Body for Message {
    fn put(self, frame: &mut Frame, version: i16) -> Result<()> {
        self.encode(&mut frame.tail, version)
    }
}

impl Body for ProduceRequest {
    fn put(self, frame: &mut Frame, version: i16) -> Result<()> {
        self.encode(frame, version);
        Ok(())
    }
}

macro_rules! apis {
    ($($(#[$doc:meta])* $name:ident($request:ty): $versions:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Api { $($name,)* }

        #[derive(Clone, Debug)]
        pub enum Request { $($(#[$doc])* $name($request),)* }

        impl Api {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// Those that the client speaks. Kafka 2.5 has the lowest of each.
            pub fn versions(self) -> RangeInclusive<i16> {
                match self { $(Self::$name => $versions,)* }
            }

            fn key(self) -> ApiKey {
                match self { $(Self::$name => ApiKey::$name,)* }
            }
        }

        impl Request {
            pub fn api(&self) -> Api {
                match self { $(Self::$name(_) => Api::$name,)* }
            }

            fn put_body(self, frame: &mut Frame, version: i16) -> Result<()> {
                match self { $(Self::$name(request) => request.put(frame, version),)* }
            }
        }
    };
}

apis! {
    /// Every broker takes version 0, and later ones add nothing that is needed.
    ApiVersions(ApiVersionsRequest): 0..=0,
    SaslHandshake(SaslHandshakeRequest): 1..=1,
    SaslAuthenticate(SaslAuthenticateRequest): 1..=1,
    Metadata(MetadataRequest): 9..=12,
    ListOffsets(ListOffsetsRequest): 5..=5,
    Fetch(FetchRequest): 11..=13,
    /// Version 12 would select the second protocol of transactions.
    Produce(ProduceRequest): 8..=11,
    InitProducerId(InitProducerIdRequest): 3..=4,
    FindCoordinator(FindCoordinatorRequest): 2..=2,
    AddPartitionsToTxn(AddPartitionsToTxnRequest): 1..=2,
    AddOffsetsToTxn(AddOffsetsToTxnRequest): 1..=2,
    TxnOffsetCommit(TxnOffsetCommitRequest): 3..=3,
    EndTxn(EndTxnRequest): 1..=2,
}

const FETCH_WITH_LAST_EPOCH: i16 = 12;
pub(super) const FETCH_BY_ID: i16 = 13;

impl Api {
    /// Whether its lengths are compact and it has tagged fields.
    pub(super) fn is_flexible(self, version: i16) -> bool {
        self.key().request_header_version(version) >= 2
    }
}

/// Those that one broker speaks, by API key.
#[derive(Clone, Debug, Default)]
pub struct Versions(pub BTreeMap<i16, RangeInclusive<i16>>);

impl Versions {
    /// The highest that both sides speak.
    pub fn of(&self, api: Api) -> Option<i16> {
        let theirs = self.0.get(&(api.key() as i16))?;
        api.versions().rev().find(|version| theirs.contains(version))
    }

    pub fn for_request(&self, request: &Request) -> Option<i16> {
        let highest = self.of(request.api())?;
        match request {
            Request::Fetch(fetch) if fetch.topics.iter().any(|topic| topic.topic_id.is_nil()) => {
                Some(highest.min(FETCH_BY_ID - 1))
            }
            _ => Some(highest),
        }
    }
}

impl Request {
    /// Appends it with its length and its header.
    pub fn encode(mut self, version: i16, correlation_id: i32, client_id: &str, out: &mut Frames) -> Result<()> {
        if let (Self::Fetch(fetch), ..FETCH_WITH_LAST_EPOCH) = (&mut self, version) {
            for partition in fetch.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
                partition.last_fetched_epoch = -1;
            }
        }
        let (key, mut frame) = (self.api().key(), Frame::new());
        let header = RequestHeader::default()
            .with_request_api_key(key as i16)
            .with_request_api_version(version)
            .with_correlation_id(correlation_id)
            .with_client_id(Some(text(client_id)));
        header.put(&mut frame, key.request_header_version(version))?;
        self.put_body(&mut frame, version)?;
        out.push(frame)
    }
}
