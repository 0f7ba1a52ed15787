//! The logic of `obedient`, on plain bindings of the smallest world.
#![cfg(target_arch = "wasm32")]

mod orders;

use exports::router::guest::routing::{Failure, Guest, Message, Verdict};
use orders::{Change, Order};
use router::guest::host;
use router::guest::types::{Edit, Header};

wit_bindgen::generate!({ path: "../../wit", world: "filter" });

struct Obedient;

fn edits(change: Change) -> Vec<Edit> {
    vec![match change {
        Change::Topic(topic) => Edit::Topic(topic),
        Change::Partition(number) => Edit::Partition(number),
        Change::PartitionBy(text) => Edit::PartitionBy(text.into()),
        Change::AnyPartition => Edit::AnyPartition,
        Change::Timestamp(time) => Edit::Timestamp(time),
        Change::Key(text) => text.map_or(Edit::ClearKey, Edit::KeyText),
        Change::Value(text) => text.map_or(Edit::ClearValue, Edit::ValueText),
        Change::Bytes(bytes) => return vec![Edit::Key(bytes.clone()), Edit::Value(bytes)],
        Change::AddHeader(name, Some(text)) => Edit::AddHeaderText((name, text)),
        Change::AddHeader(name, None) => Edit::AddHeader(Header { name, value: None }),
        Change::RemoveHeader(name) => Edit::RemoveHeader(name),
    }]
}

impl Guest for Obedient {
    fn route(message: Message) -> Result<Verdict, Failure> {
        let with_value = |text| Verdict::Emit(vec![vec![Edit::ValueText(text)]]);
        Ok(match Order::of(message.value.as_deref(), &serde_json::from_str(&host::config()).unwrap()) {
            Order::Keep => Verdict::Keep,
            Order::Discard => Verdict::Discard,
            Order::Forward(topic) => Verdict::Forward(topic),
            Order::DeadLetter(reason) => Verdict::DeadLetter(reason),
            Order::Fail(message) => return Err(Failure { message }),
            Order::Emit(copies) => {
                Verdict::Emit(copies.into_iter().map(|changes| changes.into_iter().flat_map(edits).collect()).collect())
            }
            Order::CountPartitions(topic) => with_value(host::partition_count(&topic)?.to_string()),
            Order::Describe => {
                let headers: Vec<_> = message.headers.iter().map(|header| (&header.name, &header.value)).collect();
                let source = (message.source.topic, message.source.partition, message.source.offset);
                let seen = (source, message.destination, message.partition, message.timestamp, message.key, headers);
                with_value(serde_json::to_string(&seen).unwrap())
            }
        })
    }
}

export!(Obedient);
