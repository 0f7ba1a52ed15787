//! Writes records through the plain rdkafka crate, and fails if one is not acknowledged.

use std::sync::Mutex;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Offset};

use crate::Record;
use crate::client::{TIMEOUT, config, list};

#[derive(Default)]
struct Failures(Mutex<Vec<String>>);

impl ClientContext for Failures {}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().expect("the failures").push(error.to_string());
        }
    }
}

pub struct Writer(BaseProducer<Failures>);

impl Writer {
    pub fn new(address: &str, settings: &[(&str, &str)]) -> Self {
        let mut config = config(address);
        config.set("enable.idempotence", "true").set("compression.type", "lz4").set("message.max.bytes", "100000000");
        config.extend(settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        Self(config.create_with_context(Failures::default()).expect("a producer"))
    }

    pub fn send(&self, topic: &str, record: &Record) {
        let headers = record
            .headers
            .iter()
            .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: value.as_ref() }));
        let unsent = BaseRecord::to(topic)
            .partition(record.partition)
            .timestamp(record.timestamp.unwrap_or(-1))
            .headers(headers);
        let mut unsent = BaseRecord { key: record.key.as_ref(), payload: record.value.as_ref(), ..unsent };
        while let Err((error, returned)) = self.0.send(unsent) {
            assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull));
            self.0.poll(Duration::from_millis(5));
            unsent = returned;
        }
    }

    /// Serves delivery reports, which a writer that goes on for long must do.
    pub fn poll(&self) {
        self.0.poll(Duration::ZERO);
    }

    pub fn flush(&self) {
        self.0.flush(TIMEOUT).expect("every record is answered");
        assert_eq!(self.0.context().0.lock().expect("the failures").first(), None);
    }

    /// Needs a `transactional.id`. Returns a call that tries to commit, and says whether it did.
    pub fn leave_transaction_open(self, topic: &str, record: &Record) -> impl FnOnce() -> bool + use<> {
        self.0.init_transactions(TIMEOUT).expect("a transactional producer");
        self.begin_with(topic, record);
        move || self.0.commit_transaction(TIMEOUT).is_ok()
    }

    /// The same, for a transaction that holds a group's offset of partition 0.
    pub fn leave_offset_open(self, group: &BaseConsumer, topic: &str, offset: i64) -> impl FnOnce() -> bool + use<> {
        self.0.init_transactions(TIMEOUT).and_then(|()| self.0.begin_transaction()).expect("a transaction");
        let (offsets, group) = (list(topic, 1, Offset::Offset(offset)), group.group_metadata().expect("a group"));
        self.0.send_offsets_to_transaction(&offsets, &group, TIMEOUT).expect("the offset is taken");
        move || self.0.commit_transaction(TIMEOUT).is_ok()
    }

    /// Needs a `transactional.id`.
    pub fn write_transactions(&self, topic: &str, transactions: &[(Record, bool)]) {
        self.0.init_transactions(TIMEOUT).expect("a transactional producer");
        for (record, commits) in transactions {
            self.begin_with(topic, record);
            if *commits { self.0.commit_transaction(TIMEOUT) } else { self.0.abort_transaction(TIMEOUT) }
                .expect("its end");
        }
    }

    fn begin_with(&self, topic: &str, record: &Record) {
        self.0.begin_transaction().expect("a transaction");
        self.send(topic, record);
        self.flush();
    }
}
