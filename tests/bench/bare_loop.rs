//! The least that a job on librdkafka does: its cheapest calls, a substring for a filter, no group and no commits.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::time::Duration;
use std::{ptr, slice};

use rdkafka::bindings::{
    self as sys, rd_kafka_vtype_t as Kind, rd_kafka_vu_s as Part, rd_kafka_vu_s__bindgen_ty_1 as Value,
};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

const WAIT: Duration = Duration::from_secs(60);

/// `tuning` holds more properties for the consumer.
pub fn run(brokers: &str, from: &str, to: &str, keeps_all: bool, tuning: &[(&str, &str)]) -> ! {
    let config = |settings: &[(&str, &str)]| -> ClientConfig {
        settings
            .iter()
            .chain(&[("bootstrap.servers", brokers)])
            .map(|&(name, value)| (name.to_owned(), value.to_owned()))
            .collect()
    };
    let consuming = [
        ("group.id", "bare"),
        ("enable.auto.commit", "false"),
        ("check.crcs", "true"),
        ("fetch.queue.backoff.ms", "10"),
    ];
    let consumer: BaseConsumer = config(&[&consuming, tuning].concat()).create().expect("a consumer");
    // Its output is counted afterwards, so it need not hear of each success.
    let producing = [
        ("enable.idempotence", "true"),
        ("compression.type", "lz4"),
        ("linger.ms", "20"),
        ("delivery.report.only.error", "true"),
    ];
    let producer: BaseProducer = config(&producing).create().expect("a producer");
    let mut partitions = TopicPartitionList::new();
    for partition in consumer.fetch_metadata(Some(from), WAIT).expect("metadata").topics()[0].partitions() {
        partitions.add_partition_offset(from, partition.id(), Offset::Beginning).expect("an offset");
    }
    consumer.assign(&partitions).expect("an assignment");

    let (name, nyse) = (CString::new(to).expect("a name"), memchr::memmem::Finder::new(r#""marketid":"nyse""#));
    let mut messages = [ptr::null_mut(); 1024];
    // SAFETY: both clients outlive the queue and the topic, and each message is used before it is destroyed.
    unsafe {
        let queue = sys::rd_kafka_queue_get_consumer(consumer.client().native_ptr());
        let topic = sys::rd_kafka_topic_new(producer.client().native_ptr(), name.as_ptr(), ptr::null_mut());
        loop {
            let count = sys::rd_kafka_consume_batch_queue(queue, 10, messages.as_mut_ptr(), messages.len());
            for &message in &messages[..usize::try_from(count).expect("a batch")] {
                assert_eq!((*message).err, RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR);
                if keeps_all || nyse.find(slice::from_raw_parts((*message).payload.cast(), (*message).len)).is_some() {
                    forward(&producer, topic, message);
                }
                sys::rd_kafka_message_destroy(message);
            }
            producer.poll(Duration::ZERO);
        }
    }
}

/// # Safety
/// The topic is the producer's, and the message is alive.
unsafe fn forward(producer: &BaseProducer, topic: *mut sys::rd_kafka_topic_t, message: *mut sys::rd_kafka_message_t) {
    let memory = |ptr, size| Value { mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr, size } };
    // SAFETY: as the caller promised. The headers pass to the producer once it accepts the record.
    unsafe {
        let mut headers = ptr::null_mut();
        sys::rd_kafka_message_detach_headers(message, &raw mut headers);
        let parts = [
            Part { vtype: Kind::RD_KAFKA_VTYPE_RKT, u: Value { rkt: topic } },
            Part { vtype: Kind::RD_KAFKA_VTYPE_PARTITION, u: Value { i32_: (*message).partition } },
            Part { vtype: Kind::RD_KAFKA_VTYPE_MSGFLAGS, u: Value { i: sys::RD_KAFKA_MSG_F_COPY } },
            Part { vtype: Kind::RD_KAFKA_VTYPE_KEY, u: memory((*message).key, (*message).key_len) },
            Part { vtype: Kind::RD_KAFKA_VTYPE_VALUE, u: memory((*message).payload, (*message).len) },
            Part {
                vtype: Kind::RD_KAFKA_VTYPE_TIMESTAMP,
                u: Value { i64_: sys::rd_kafka_message_timestamp(message, ptr::null_mut()) },
            },
            Part { vtype: Kind::RD_KAFKA_VTYPE_HEADERS, u: Value { headers } },
        ];
        loop {
            let error = sys::rd_kafka_produceva(producer.client().native_ptr(), parts.as_ptr(), parts.len());
            if error.is_null() {
                return;
            }
            assert_eq!(sys::rd_kafka_error_code(error), RDKafkaRespErr::RD_KAFKA_RESP_ERR__QUEUE_FULL);
            sys::rd_kafka_error_destroy(error);
            producer.poll(Duration::from_millis(1));
        }
    }
}
