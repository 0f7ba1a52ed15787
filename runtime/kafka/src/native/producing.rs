//! Hands records to a producer, and hears of them again by the batch.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::Producer as _;
use rdkafka::{ClientContext, TopicPartitionList};
use rdkafka_sys as sys;
use router_core::{Header, Receipt, Topic, View};
use sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
use sys::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME as LOG_APPEND_TIME;
use sys::rd_kafka_vtype_t as Kind;

use super::{Queue, c_name, string};
use crate::client::{Inbox, Producer};

/// A destination topic, looked up once.
pub struct TopicHandle {
    topic: NonNull<sys::rd_kafka_topic_t>,
    producer: Arc<Producer>,
}

impl TopicHandle {
    pub fn new(producer: &Arc<Producer>, topic: &Topic) -> Option<Self> {
        // SAFETY: the client is alive, the name is a C string, and null asks for the default settings.
        let topic =
            unsafe { sys::rd_kafka_topic_new(producer.client().native_ptr(), c_name(topic).as_ptr(), ptr::null_mut()) };
        Some(Self { topic: NonNull::new(topic)?, producer: Arc::clone(producer) })
    }

    /// Copies a record into the producer's queue. Its delivery report will carry `tag`.
    pub fn produce(&self, partition: i32, view: &View<'_>, timestamp: i64, tag: usize) -> Result<(), RDKafkaErrorCode> {
        use sys::{rd_kafka_vu_s as Part, rd_kafka_vu_s__bindgen_ty_1 as Value};
        let start = |bytes: Option<&[u8]>| bytes.map_or(ptr::null(), |bytes| bytes.as_ptr().cast::<c_void>());
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let memory = |bytes| Value {
            mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr: start(bytes).cast_mut(), size: length(bytes) },
        };
        // SAFETY: every pointer is to live data of the stated length, which librdkafka copies. It takes
        // the header list only if it accepts the record.
        unsafe {
            let mut headers = ptr::null_mut::<sys::rd_kafka_headers_t>();
            for Header { name, value } in view.headers() {
                if headers.is_null() {
                    headers = sys::rd_kafka_headers_new(4);
                }
                sys::rd_kafka_header_add(
                    headers,
                    name.as_ptr().cast(),
                    name.len() as isize,
                    start(value),
                    length(value) as isize,
                );
            }
            let parts = [
                Part { vtype: Kind::RD_KAFKA_VTYPE_RKT, u: Value { rkt: self.topic.as_ptr() } },
                Part { vtype: Kind::RD_KAFKA_VTYPE_PARTITION, u: Value { i32_: partition } },
                Part { vtype: Kind::RD_KAFKA_VTYPE_MSGFLAGS, u: Value { i: sys::RD_KAFKA_MSG_F_COPY } },
                Part { vtype: Kind::RD_KAFKA_VTYPE_KEY, u: memory(view.key()) },
                Part { vtype: Kind::RD_KAFKA_VTYPE_VALUE, u: memory(view.value()) },
                Part { vtype: Kind::RD_KAFKA_VTYPE_TIMESTAMP, u: Value { i64_: timestamp } },
                Part { vtype: Kind::RD_KAFKA_VTYPE_OPAQUE, u: Value { ptr: ptr::without_provenance_mut(tag) } },
                Part { vtype: Kind::RD_KAFKA_VTYPE_HEADERS, u: Value { headers } },
            ];
            let error = sys::rd_kafka_produceva(self.producer.client().native_ptr(), parts.as_ptr(), parts.len());
            if error.is_null() {
                return Ok(());
            }
            let code = sys::rd_kafka_error_code(error);
            sys::rd_kafka_error_destroy(error);
            if !headers.is_null() {
                sys::rd_kafka_headers_destroy(headers);
            }
            Err(code.into())
        }
    }

    /// A pause and a resume each leave a marker in a queue that only consumers read. This frees them.
    pub fn discard_pause_markers(&self, partition: i32) {
        let mut message = ptr::null_mut();
        // SAFETY: there is room for one pointer, and a message that comes back is ours to destroy.
        unsafe {
            if sys::rd_kafka_consume_batch(self.topic.as_ptr(), partition, 0, &raw mut message, 1) == 1 {
                sys::rd_kafka_message_destroy(message);
            }
        }
    }
}

impl Drop for TopicHandle {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { sys::rd_kafka_topic_destroy(self.topic.as_ptr()) }
    }
}

/// Keeps these partitions from sending. Each entry's error says whether that worked.
pub fn pause(producer: &Producer, partitions: &mut TopicPartitionList) {
    // SAFETY: the client and the list are alive.
    unsafe { sys::rd_kafka_pause_partitions(producer.client().native_ptr(), partitions.ptr()) };
}

pub fn resume(producer: &Producer, partitions: &mut TopicPartitionList) {
    // SAFETY: the client and the list are alive. A flush that does not wait just wakes the
    // connections' threads, which resuming does not.
    unsafe {
        sys::rd_kafka_resume_partitions(producer.client().native_ptr(), partitions.ptr());
        sys::rd_kafka_flush(producer.client().native_ptr(), 0);
    }
}

/// What became of `count` records in a row.
pub struct Report {
    pub tag: usize,
    pub count: usize,
    /// The first one's offset, and the timestamp if the broker replaced theirs.
    pub result: Result<Receipt, RDKafkaErrorCode>,
}

impl Queue {
    /// Empties a producer's queue. Logs and errors go to `inbox`.
    pub fn serve(&self, inbox: &Inbox, reports: &mut Vec<Report>) {
        // SAFETY: the queue is alive, and all that is read belongs to an event, which is freed once.
        unsafe {
            while let Some(event) = NonNull::new(sys::rd_kafka_queue_poll(self.queue.as_ptr(), 0)) {
                let event = event.as_ptr();
                match sys::rd_kafka_event_type(event) {
                    sys::RD_KAFKA_EVENT_DR => read_reports(event, reports),
                    sys::RD_KAFKA_EVENT_LOG => {
                        let (mut facility, mut text, mut level) = (ptr::null(), ptr::null(), 0);
                        sys::rd_kafka_event_log(event, &raw mut facility, &raw mut text, &raw mut level);
                        inbox.log_line(level, &string(facility), &string(text));
                    }
                    sys::RD_KAFKA_EVENT_ERROR => inbox.error(
                        KafkaError::Global(sys::rd_kafka_event_error(event).into()),
                        &string(sys::rd_kafka_event_error_string(event)),
                    ),
                    sys::RD_KAFKA_EVENT_STATS => inbox.stats_raw(string(sys::rd_kafka_event_stats(event)).as_bytes()),
                    _ => {}
                }
                sys::rd_kafka_event_destroy(event);
            }
        }
    }
}

/// # Safety
/// `event` is a live delivery report.
unsafe fn read_reports(event: *mut sys::rd_kafka_event_t, reports: &mut Vec<Report>) {
    // SAFETY: the event keeps its messages.
    unsafe {
        let count = sys::rd_kafka_event_message_count(event);
        while let Some(message) = sys::rd_kafka_event_message_next(event).as_ref() {
            let tag = message._private.addr();
            if message.err != RD_KAFKA_RESP_ERR_NO_ERROR {
                reports.push(Report { tag, count: 1, result: Err(message.err.into()) });
                continue;
            }
            // An event that reports success is for one batch, so its first message speaks for all.
            let mut kind = sys::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
            let timestamp = sys::rd_kafka_message_timestamp(message, &raw mut kind);
            let offset = Some(message.offset).filter(|&offset| offset >= 0);
            let receipt = Receipt {
                count,
                offset,
                log_append_time: (kind == LOG_APPEND_TIME).then_some(timestamp),
                ..Receipt::default()
            };
            return reports.push(Report { tag, count, result: Ok(receipt) });
        }
    }
}
