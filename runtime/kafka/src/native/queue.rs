//! librdkafka's queues, and the messages that a consumer takes from them.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;
use std::task::Waker;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer as _;
use rdkafka_sys as sys;
use router_core::{Topic, TopicPartition};
use sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;

use super::c_name;
use crate::client::{Consumer, Producer};

/// # Safety
/// `start` is null, or points to `length` bytes that live for `'a`.
unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: as the caller promised.
    (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), length) })
}

pub struct Queue {
    pub(super) queue: NonNull<sys::rd_kafka_queue_t>,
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

    /// An empty queue, to gather partitions in.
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

    /// A partition's records come here, or go on to `gathering` for as long as this is kept. Call it before assigning.
    pub fn of_partition(
        consumer: &Arc<Consumer>,
        topic: &Topic,
        partition: i32,
        gathering: Option<&Self>,
    ) -> Option<Self> {
        // SAFETY: the client and both queues are alive, and the name is a C string.
        unsafe {
            let queue =
                sys::rd_kafka_queue_get_partition(consumer.client().native_ptr(), c_name(topic).as_ptr(), partition);
            let own = Self::of(queue, consumer.clone())?;
            sys::rd_kafka_queue_forward(queue, gathering.map_or(ptr::null_mut(), |it| it.queue.as_ptr()));
            Some(own)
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

    pub fn topic_partition(&self) -> Option<TopicPartition> {
        let topic = NonNull::new(self.fields().rkt)?;
        // SAFETY: the message holds its topic, whose name is a C string.
        let name = unsafe { CStr::from_ptr(sys::rd_kafka_topic_name(topic.as_ptr())) };
        Some(TopicPartition { topic: name.to_str().ok()?.parse().ok()?, partition: self.partition() })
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

    /// Of a record's key, value and headers.
    pub fn size(&self) -> usize {
        self.fields().key_len + self.fields().len + self.encoded_headers().len()
    }

    /// A record's headers, as they were fetched. The API would copy each, and cut its name at a NUL.
    pub fn encoded_headers(&self) -> &[u8] {
        if self.error().is_some() {
            return &[];
        }
        // SAFETY: a fetched record is the start of a `Fetched`, which points into the buffer that it holds.
        unsafe {
            let fetched = self.0.cast::<Fetched>().as_ref();
            bytes(fetched.headers, fetched.headers_length.try_into().unwrap_or(0)).unwrap_or_default()
        }
    }
}

/// The start of `rd_kafka_msg_s`, in the pinned version.
#[repr(C)]
struct Fetched {
    public: sys::rd_kafka_message_t,
    links: [*const c_void; 2],
    flags_and_timestamp_type: [i32; 2],
    timestamp: i64,
    parsed_headers: *const c_void,
    status_and_broker: [i32; 2],
    /// A union begins here, which 64-bit members align.
    _aligned: [i64; 0],
    headers_length: i32,
    headers: *const c_void,
}

impl Drop for Message<'_> {
    fn drop(&mut self) {
        // SAFETY: the message is ours.
        unsafe { sys::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}
