//! Does what each record's value orders. `obedient_typed` has the same logic, in the typed form.
#![cfg(target_arch = "wasm32")]

mod orders;

use orders::{Change, Order, Settings};
use wasm_router_sdk::{Edits, Record, Result, Verdict, bail, host};

fn route(record: &Record, settings: &Settings) -> Result<Verdict> {
    let edit = |edits: Edits, change| match change {
        Change::Topic(topic) => edits.topic(topic),
        Change::Partition(number) => edits.partition(number),
        Change::PartitionBy(text) => edits.partition_by(text),
        Change::AnyPartition => edits.any_partition(),
        Change::Timestamp(time) => edits.timestamp(time),
        Change::Key(Some(text)) => edits.key(text),
        Change::Key(None) => edits.clear_key(),
        Change::Value(Some(text)) => edits.value(text),
        Change::Value(None) => edits.clear_value(),
        Change::Bytes(bytes) => edits.key(bytes.clone()).value(bytes),
        Change::AddHeader(name, Some(text)) => edits.add_header(name, text),
        Change::AddHeader(name, None) => edits.add_null_header(name),
        Change::RemoveHeader(name) => edits.remove_header(name),
    };
    Ok(match Order::of(record.value(), settings) {
        Order::Keep => Verdict::Keep,
        Order::Discard => Verdict::Discard,
        Order::Forward(topic) => Verdict::forward(topic),
        Order::DeadLetter(reason) => Verdict::dead_letter(reason),
        Order::Fail(message) => bail!(message),
        Order::Emit(copies) => {
            Verdict::emit(copies.into_iter().map(|changes| changes.into_iter().fold(Edits::new(), edit)))
        }
        Order::CountPartitions(topic) => Edits::new().value(host::partition_count(&topic)?.to_string()).into(),
        Order::Describe => {
            let headers: Vec<_> = record.headers().map(|header| (header.name, header.value)).collect();
            let source = (record.topic(), record.partition(), record.offset());
            let seen = (
                source,
                record.destination(),
                record.destination_partition(),
                record.timestamp(),
                record.key(),
                headers,
            );
            Edits::new().json(&seen)?.into()
        }
    })
}

wasm_router_sdk::export!(route);
