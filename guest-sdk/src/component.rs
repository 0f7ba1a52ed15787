//! Implements the contract's `batch-interceptor` world for whatever `export!` was given.

use std::cell::RefCell;
use std::marker::PhantomData;

use bindings::exports::router::guest::{acknowledging, batching, committing, lifecycle};
use bindings::router::guest::types;

use crate::batch::Batch;
use crate::export::{Entry, Running, hook};
use crate::host::{self, Level};
use crate::{Acknowledgement, Config, Edit, Position, Verdict};

pub mod bindings {
    wit_bindgen::generate!({ world: "batch-interceptor", pub_export_macro: true });
}

thread_local! {
    static RUNNING: RefCell<Option<Box<dyn Running>>> = const { RefCell::new(None) };
}

fn with_module<T>(call: impl FnOnce(&mut dyn Running) -> T) -> T {
    RUNNING.with_borrow_mut(|running| call(running.as_deref_mut().expect("the router calls `configure` first")))
}

pub struct Component<E>(PhantomData<E>);

impl<E: Entry> lifecycle::Guest for Component<E> {
    fn configure(config: String) -> Result<(), types::Failure> {
        // `wasm32-unknown-unknown` has no stderr, so a panic would be a trap with no message.
        std::panic::set_hook(Box::new(|panic| host::log(Level::Error, &panic.to_string().replacen('\n', " ", 1))));
        let running = E::START(&Config::new(config)).map_err(|error| types::Failure { message: format!("{error:#}") });
        RUNNING.set(Some(running?));
        Ok(())
    }

    fn close() {
        with_module(|module| module.close());
    }
}

const HOOKS: [(batching::Hook, u8); 5] = [
    (batching::Hook::OnConsume, hook::ON_CONSUME),
    (batching::Hook::Route, hook::ROUTE),
    (batching::Hook::OnSend, hook::ON_SEND),
    (batching::Hook::OnAcknowledgement, hook::ON_ACKNOWLEDGEMENT),
    (batching::Hook::OnCommit, hook::ON_COMMIT),
];

impl<E: Entry> batching::Guest for Component<E> {
    fn hooks() -> Vec<batching::Hook> {
        HOOKS.into_iter().filter(|(_, bit)| E::HOOKS & bit != 0).map(|(hook, _)| hook).collect()
    }

    fn process(hook: batching::Hook, batch: batching::Batch) -> batching::Decisions {
        let batching::Batch { topic, partition, destinations, count, data } = &batch;
        let batch = Batch { topic, partition: *partition, destinations, count: *count, data };
        batch.enter();
        let decisions = with_module(|module| module.process(HOOKS[hook as usize].1, batch));
        let lower =
            |outcome: Result<Verdict, String>| outcome.map(verdict).map_err(|message| types::Failure { message });
        batching::Decisions {
            outcomes: decisions.outcomes.into_iter().map(lower).collect(),
            choices: decisions.choices,
        }
    }
}

impl<E: Entry> acknowledging::Guest for Component<E> {
    fn on_acknowledgement(acknowledgements: Vec<acknowledging::Acknowledgement>) {
        let lift = |given: acknowledging::Acknowledgement| Acknowledgement {
            source: position(given.source),
            topic: given.topic,
            partition: given.partition,
            offset: given.offset,
            timestamp: given.timestamp,
            key_size: given.key_size,
            value_size: given.value_size,
            error: given.error,
        };
        let acknowledgements: Vec<_> = acknowledgements.into_iter().map(lift).collect();
        with_module(|module| module.on_acknowledgement(&acknowledgements));
    }
}

impl<E: Entry> committing::Guest for Component<E> {
    fn on_commit(offsets: Vec<types::Position>) {
        let offsets: Vec<_> = offsets.into_iter().map(position).collect();
        with_module(|module| module.on_commit(&offsets));
    }
}

fn position(types::Position { topic, partition, offset }: types::Position) -> Position {
    Position { topic, partition, offset }
}

fn verdict(verdict: Verdict) -> types::Verdict {
    match verdict {
        Verdict::Keep => types::Verdict::Keep,
        Verdict::Discard => types::Verdict::Discard,
        Verdict::Forward(topic) => types::Verdict::Forward(topic),
        Verdict::Emit(copies) => {
            types::Verdict::Emit(copies.into_iter().map(|edits| edits.0.into_iter().map(edit).collect()).collect())
        }
        Verdict::DeadLetter(reason) => types::Verdict::DeadLetter(reason),
    }
}

fn edit(edit: Edit) -> types::Edit {
    match edit {
        Edit::Topic(topic) => types::Edit::Topic(topic),
        Edit::Partition(partition) => types::Edit::Partition(partition),
        Edit::PartitionBy(bytes) => types::Edit::PartitionBy(bytes),
        Edit::AnyPartition => types::Edit::AnyPartition,
        Edit::Timestamp(timestamp) => types::Edit::Timestamp(timestamp),
        Edit::Key(key) => key.map_or(types::Edit::ClearKey, types::Edit::Key),
        Edit::Value(value) => value.map_or(types::Edit::ClearValue, types::Edit::Value),
        Edit::AddHeader(name, value) => types::Edit::AddHeader(types::Header { name, value }),
        Edit::RemoveHeader(name) => types::Edit::RemoveHeader(name),
    }
}
