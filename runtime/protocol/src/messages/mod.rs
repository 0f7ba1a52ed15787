//! The requests that the client makes, the versions in which it makes them, and their answers.
//!
//! Requests are the `kafka-protocol` crate's, but for Produce. Answers are decoded here, because that crate allocates whatever an
//! array's length claims.

mod decoder;
mod frames;
mod produce;
mod request;
mod response;

pub use frames::Frames;
pub use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;
pub use produce::ProduceRequest;
pub use request::{Api, Request, Versions};
pub use response::*;
use router_core::Topic;

/// It tells a topic from an earlier one of the same name.
pub type TopicId = u128;

pub(crate) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub(crate) fn topic_name(topic: &Topic) -> TopicName {
    TopicName(text(topic.as_str()))
}

/// An error code in words.
pub fn explain(error: ResponseError) -> String {
    match error {
        ResponseError::UnknownTopicOrPartition | ResponseError::UnknownTopicId => "it does not exist".to_owned(),
        ResponseError::TopicAuthorizationFailed => "the cluster's ACLs refuse it".to_owned(),
        ResponseError::Unknown(code) => format!("the broker answers with the error code {code}"),
        known => {
            let name = format!("{known:?}");
            let spaced = name.chars().flat_map(|it| [it.is_uppercase().then_some(' '), Some(it.to_ascii_lowercase())]);
            spaced.flatten().skip(1).collect()
        }
    }
}
