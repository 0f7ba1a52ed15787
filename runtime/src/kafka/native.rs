//! The librdkafka calls that the rdkafka crate lacks, or makes at a cost for each record.
//!
//! Every handle here keeps its client alive, because librdkafka must be destroyed last.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;
use std::task::Waker;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer as _;
use rdkafka_sys as sys;
use sys::rd_kafka_resp_err_t::{RD_KAFKA_RESP_ERR__NOENT, RD_KAFKA_RESP_ERR_NO_ERROR};
use sys::rd_kafka_vtype_t as Kind;

use super::client::{Consumer, Producer};
use crate::flow::{Header, Topic, View};

fn c_name(topic: &Topic) -> CString {
    CString::new(topic.as_str()).unwrap_or_default()
}

/// # Safety
/// `start` is null, or points to `length` bytes that live for `'a`.
unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: as the caller promised.
    (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), length) })
}

pub struct Queue {
    queue: NonNull<sys::rd_kafka_queue_t>,
    waker: Option<Box<Waker>>,
    _client: Arc<dyn Send + Sync>,
}

impl Queue {
    fn of(queue: *mut sys::rd_kafka_queue_t, client: Arc<dyn Send + Sync>) -> Option<Self> {
        Some(Self { queue: NonNull::new(queue)?, waker: None, _client: client })
    }

    /// Delivery reports, errors and logs.
    pub fn producer_events(producer: &Arc<Producer>) -> Option<Self> {
        // SAFETY: the client is alive.
        Self::of(unsafe { sys::rd_kafka_queue_get_main(producer.client().native_ptr()) }, producer.clone())
    }

    /// Rebalances, errors and logs.
    pub fn consumer_events(consumer: &Arc<Consumer>) -> Option<Self> {
        // SAFETY: the client is alive.
        Self::of(unsafe { sys::rd_kafka_queue_get_consumer(consumer.client().native_ptr()) }, consumer.clone())
    }

    /// An empty queue, for `gather`.
    pub fn new(consumer: &Arc<Consumer>) -> Option<Self> {
        // SAFETY: the client is alive.
        Self::of(unsafe { sys::rd_kafka_queue_new(consumer.client().native_ptr()) }, consumer.clone())
    }

    /// Wakes `waker` whenever the queue stops being empty.
    pub fn waking(mut self, waker: &Waker) -> Self {
        unsafe extern "C" fn wake(_: *mut sys::rd_kafka_t, waker: *mut c_void) {
            // SAFETY: it is the boxed waker, which `drop` frees only after it has removed this callback.
            unsafe { &*waker.cast::<Waker>() }.wake_by_ref();
        }
        let waker = ptr::from_ref::<Waker>(self.waker.insert(Box::new(waker.clone())));
        // SAFETY: the queue is alive, and a `Waker` may be used from any thread.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.queue.as_ptr(), Some(wake), waker.cast_mut().cast()) };
        self
    }

    pub fn len(&self) -> usize {
        // SAFETY: the queue is alive.
        unsafe { sys::rd_kafka_queue_length(self.queue.as_ptr()) }
    }

    /// Sends a partition's records here for as long as the result is kept. Call it before assigning.
    pub fn gather(&self, consumer: &Arc<Consumer>, topic: &Topic, partition: i32) -> Option<Self> {
        // SAFETY: the client and both queues are alive, and the name is a C string.
        unsafe {
            let queue =
                sys::rd_kafka_queue_get_partition(consumer.client().native_ptr(), c_name(topic).as_ptr(), partition);
            let gathered = Self::of(queue, consumer.clone())?;
            sys::rd_kafka_queue_forward(queue, self.queue.as_ptr());
            Some(gathered)
        }
    }

    /// Takes up to `most` messages without waiting.
    pub fn take(&self, most: usize) -> Vec<Message<'_>> {
        let mut messages: Vec<Message<'_>> = Vec::with_capacity(most);
        // SAFETY: there is room for `most` pointers, a `Message` is one, and the call says how many it wrote.
        unsafe {
            let count = sys::rd_kafka_consume_batch_queue(self.queue.as_ptr(), 0, messages.as_mut_ptr().cast(), most);
            messages.set_len(count.try_into().unwrap_or(0));
        }
        messages
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the handle is ours. The callback runs under the queue's lock, so none is running after its removal.
        unsafe {
            if self.waker.is_some() {
                sys::rd_kafka_queue_cb_event_enable(self.queue.as_ptr(), None, ptr::null_mut());
            }
            sys::rd_kafka_queue_destroy(self.queue.as_ptr());
        }
    }
}

/// A record, or an error in its place.
#[repr(transparent)]
pub struct Message<'queue>(NonNull<sys::rd_kafka_message_t>, std::marker::PhantomData<&'queue Queue>);

impl Message<'_> {
    fn fields(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the message is ours until `drop`.
        unsafe { self.0.as_ref() }
    }

    pub fn is_in_partition_of(&self, other: &Self) -> bool {
        (self.fields().rkt, self.partition()) == (other.fields().rkt, other.partition())
    }

    pub fn topic(&self) -> Option<&str> {
        let topic = NonNull::new(self.fields().rkt)?;
        // SAFETY: the message holds its topic, whose name is a C string.
        unsafe { CStr::from_ptr(sys::rd_kafka_topic_name(topic.as_ptr())) }.to_str().ok()
    }

    pub fn partition(&self) -> i32 {
        self.fields().partition
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    /// If there is one, `value` is its text.
    pub fn error(&self) -> Option<RDKafkaErrorCode> {
        (self.fields().err != RD_KAFKA_RESP_ERR_NO_ERROR).then(|| self.fields().err.into())
    }

    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message owns these bytes.
        unsafe { bytes(self.fields().key, self.fields().key_len) }
    }

    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: the message owns these bytes.
        unsafe { bytes(self.fields().payload, self.fields().len) }
    }

    pub fn timestamp(&self) -> Option<i64> {
        // SAFETY: the message is alive, and the type's pointer may be null.
        Some(unsafe { sys::rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) }).filter(|&time| time != -1)
    }

    /// Fails if they cannot be parsed, where the crate would report that there are none.
    pub fn headers(&self) -> Result<impl Iterator<Item = Header<'_>>, RDKafkaErrorCode> {
        let mut headers = ptr::null_mut();
        // SAFETY: the message is alive, and keeps the list.
        let count = match unsafe { sys::rd_kafka_message_headers(self.0.as_ptr(), &raw mut headers) } {
            // SAFETY: on success the list is set.
            RD_KAFKA_RESP_ERR_NO_ERROR => unsafe { sys::rd_kafka_header_cnt(headers) },
            RD_KAFKA_RESP_ERR__NOENT => 0,
            error => return Err(error.into()),
        };
        Ok((0..count).map(move |index| {
            let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
            // SAFETY: the index is in range. The API gives the name as a C string, which loses all after a
            // NUL; its true length is two words before it, in `rd_kafka_header_s` of the pinned version.
            unsafe {
                sys::rd_kafka_header_get_all(headers, index, &raw mut name, &raw mut value, &raw mut length);
                let name = slice::from_raw_parts(name.cast(), name.cast::<usize>().sub(2).read_unaligned());
                Header { name, value: bytes(value, length) }
            }
        }))
    }
}

impl Drop for Message<'_> {
    fn drop(&mut self) {
        // SAFETY: the message is ours.
        unsafe { sys::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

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
