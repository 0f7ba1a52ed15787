//! The librdkafka calls that the rdkafka crate lacks, or makes at a cost for each record.
//!
//! Every handle here keeps its client alive, because librdkafka must be destroyed last.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::client::Client;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer as _;
use rdkafka_sys as sys;
use sys::rd_kafka_resp_err_t::{RD_KAFKA_RESP_ERR__NOENT, RD_KAFKA_RESP_ERR_NO_ERROR};
use sys::rd_kafka_vtype_t as Kind;

use super::client::{Consumer, Inbox, Producer, has_admin_api};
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

/// It tells a topic from an earlier one of the same name.
pub type TopicId = (i64, i64);

/// Each part is `None` where the cluster does not say.
pub struct Description {
    pub id: Option<TopicId>,
    pub may_write: Option<bool>,
}

/// Leaves out the topics about which no answer comes in time.
pub fn describe(client: &Client<Inbox>, topics: &[&Topic], timeout: Duration) -> BTreeMap<Topic, Description> {
    use sys::rd_kafka_AclOperation_t::{RD_KAFKA_ACL_OPERATION_ALL as ALL, RD_KAFKA_ACL_OPERATION_WRITE as WRITE};
    let names: Vec<_> = topics.iter().map(|topic| c_name(topic)).collect();
    let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let mut described = BTreeMap::new();
    if !has_admin_api(client) {
        return described;
    }
    // SAFETY: the client is alive, the names are copied, and all that is read belongs to the event. A
    // request always ends in one event, at the latest when it times out. Each handle is freed once.
    unsafe {
        let client = client.native_ptr();
        let collection = sys::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
        let options =
            sys::rd_kafka_AdminOptions_new(client, sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        sys::rd_kafka_AdminOptions_set_request_timeout(options, timeout.as_millis() as i32, [0; 128].as_mut_ptr(), 128);
        sys::rd_kafka_error_destroy(sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1));
        let queue = sys::rd_kafka_queue_new(client);
        sys::rd_kafka_DescribeTopics(client, collection, options, queue);
        let event = sys::rd_kafka_queue_poll(queue, -1);
        if !event.is_null() && sys::rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR_NO_ERROR {
            let mut count = 0;
            let all = sys::rd_kafka_DescribeTopics_result_topics(
                sys::rd_kafka_event_DescribeTopics_result(event),
                &raw mut count,
            );
            for one in (0..count)
                .map(|index| *all.add(index))
                .filter(|&one| sys::rd_kafka_TopicDescription_error(one).is_null())
            {
                let name = CStr::from_ptr(sys::rd_kafka_TopicDescription_name(one)).to_string_lossy();
                let id = sys::rd_kafka_TopicDescription_topic_id(one);
                let id = (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
                let mut allowed = 0;
                let operations = sys::rd_kafka_TopicDescription_authorized_operations(one, &raw mut allowed);
                // As integers, because a newer broker may name an operation that the enum lacks.
                let may_write = (0..allowed)
                    .any(|index| [WRITE as u32, ALL as u32].contains(&*operations.cast::<u32>().add(index)));
                let description =
                    Description { id: (id != (0, 0)).then_some(id), may_write: (allowed > 0).then_some(may_write) };
                described.extend(name.parse().ok().map(|topic| (topic, description)));
            }
        }
        sys::rd_kafka_event_destroy(event);
        sys::rd_kafka_queue_destroy(queue);
        sys::rd_kafka_AdminOptions_destroy(options);
        sys::rd_kafka_TopicCollection_destroy(collection);
    }
    described
}
