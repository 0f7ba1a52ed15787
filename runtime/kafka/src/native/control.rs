//! The calls about topics, group membership and tokens.

use std::collections::BTreeMap;
use std::ffi::{CString, NulError};
use std::ptr::NonNull;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::client::Client;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer as _;
use rdkafka_sys as sys;
use router_core::{Generation, Topic};
use router_protocol::messages::TopicId;
use router_security::Token;
use sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
use sys::rd_kafka_resp_err_t::{RD_KAFKA_RESP_ERR__TIMED_OUT, RD_KAFKA_RESP_ERR_NO_ERROR};

use super::{c_name, string};
use crate::client::{Consumer, Inbox, Producer, has_admin_api};
use crate::commits::TransactionError;

/// A part is `None` where the cluster does not say.
pub struct TopicDescription {
    pub partitions: usize,
    /// The fewest of any partition, since one that is being reassigned has more.
    pub replicas: Option<usize>,
    pub id: Option<TopicId>,
    pub may_read: Option<bool>,
    pub may_write: Option<bool>,
}

/// Each topic has its own answer. The demo's broker gives none.
pub fn describe(
    client: &Client<Inbox>,
    topics: &[&Topic],
    timeout: Duration,
) -> Result<BTreeMap<Topic, Result<TopicDescription, RDKafkaErrorCode>>, RDKafkaErrorCode> {
    if !has_admin_api(client) {
        return Ok(BTreeMap::new());
    }
    let client = client.native_ptr();
    let names: Vec<_> = topics.iter().map(|topic| c_name(topic)).collect();
    let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the client is alive, and the names are copied. A request always ends in one event, at the
    // latest when it times out. Each handle is freed once, and nothing of the event is kept.
    unsafe {
        let options = sys::rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        sys::rd_kafka_AdminOptions_set_request_timeout(options, timeout.as_millis() as i32, [0; 128].as_mut_ptr(), 128);
        sys::rd_kafka_error_destroy(sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1));
        let collection = sys::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
        let queue = sys::rd_kafka_queue_new(client);
        sys::rd_kafka_DescribeTopics(client, collection, options, queue);
        let event = sys::rd_kafka_queue_poll(queue, -1);
        let error = if event.is_null() { RD_KAFKA_RESP_ERR__TIMED_OUT } else { sys::rd_kafka_event_error(event) };
        let described = if error == RD_KAFKA_RESP_ERR_NO_ERROR {
            let (result, mut count) = (sys::rd_kafka_event_DescribeTopics_result(event), 0);
            let all = sys::rd_kafka_DescribeTopics_result_topics(result, &raw mut count);
            Ok((0..count).filter_map(|index| read_description(*all.add(index))).collect())
        } else {
            Err(error.into())
        };
        sys::rd_kafka_event_destroy(event);
        sys::rd_kafka_queue_destroy(queue);
        sys::rd_kafka_TopicCollection_destroy(collection);
        sys::rd_kafka_AdminOptions_destroy(options);
        described
    }
}

/// # Safety
/// `one` is alive.
unsafe fn read_description(
    one: *const sys::rd_kafka_TopicDescription_t,
) -> Option<(Topic, Result<TopicDescription, RDKafkaErrorCode>)> {
    use sys::rd_kafka_AclOperation_t::{
        RD_KAFKA_ACL_OPERATION_ALL as ALL, RD_KAFKA_ACL_OPERATION_READ as READ, RD_KAFKA_ACL_OPERATION_WRITE as WRITE,
    };
    // SAFETY: all that is read belongs to `one`.
    unsafe {
        let topic = string(sys::rd_kafka_TopicDescription_name(one)).parse().ok()?;
        let error = sys::rd_kafka_TopicDescription_error(one);
        if !error.is_null() {
            return Some((topic, Err(sys::rd_kafka_error_code(error).into())));
        }
        let mut partitions = 0;
        let all = sys::rd_kafka_TopicDescription_partitions(one, &raw mut partitions);
        let replicas = (0..partitions).map(|index| {
            let mut count = 0;
            sys::rd_kafka_TopicPartitionInfo_replicas(*all.add(index), &raw mut count);
            count
        });
        let replicas = replicas.filter(|count| *count > 0).min();
        let id = sys::rd_kafka_TopicDescription_topic_id(one);
        let (high, low) = (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
        let id = u128::from(high as u64) << 64 | u128::from(low as u64);
        let mut allowed = 0;
        let operations = sys::rd_kafka_TopicDescription_authorized_operations(one, &raw mut allowed);
        // As integers, because a newer broker may name an operation that the enum lacks.
        let operations = items(operations.cast::<u32>(), allowed as i32);
        let may = |wanted| (allowed > 0).then(|| operations.contains(&wanted) || operations.contains(&(ALL as u32)));
        let (may_read, may_write) = (may(READ as u32), may(WRITE as u32));
        let description = TopicDescription { partitions, replicas, id: (id != 0).then_some(id), may_read, may_write };
        Some((topic, Ok(description)))
    }
}

/// Each member's assignment, as the group's leader encoded it. `None` unless the group is stable.
///
/// Not `DescribeConsumerGroups`, which aborts the process if it fails while the coordinator is away.
pub fn member_assignments(client: &Client<Inbox>, group: &str, timeout: Duration) -> Option<Vec<Vec<u8>>> {
    let group = CString::new(group).ok().filter(|_| has_admin_api(client))?;
    let mut list = std::ptr::null();
    // SAFETY: the client is alive. A list is set only if it is ours, also a partial one, and it is freed last.
    unsafe {
        sys::rd_kafka_list_groups(client.native_ptr(), group.as_ptr(), &raw mut list, timeout.as_millis() as i32);
        let groups = list.as_ref().map(|list| items(list.groups, list.group_cnt))?;
        let stable = groups.iter().find(|it| string(it.state) == "Stable");
        let assignments = stable.map(|it| {
            let members = items(it.members, it.member_cnt).iter();
            members.map(|it| items(it.member_assignment.cast::<u8>(), it.member_assignment_size).to_vec()).collect()
        });
        sys::rd_kafka_group_list_destroy(list);
        assignments
    }
}

/// # Safety
/// `first` is null, or points to `count` items that outlive the slice.
pub(super) unsafe fn items<'a, T>(first: *const T, count: i32) -> &'a [T] {
    // SAFETY: as the caller promised.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count.max(0) as usize) } }
}

/// A consumer's place in its group at one moment. The crate's own hides the member and the generation.
pub struct Membership(NonNull<sys::rd_kafka_consumer_group_metadata_t>);

// SAFETY: it is a copy that nothing else refers to.
unsafe impl Send for Membership {}

impl Membership {
    pub fn of(consumer: &Consumer) -> Option<Self> {
        // SAFETY: the client is alive.
        NonNull::new(unsafe { sys::rd_kafka_consumer_group_metadata(consumer.client().native_ptr()) }).map(Self)
    }

    pub fn generation(&self) -> Generation {
        let own = self.0.as_ptr();
        // SAFETY: it is ours until `drop`, and so is its id.
        unsafe {
            let member_id = string(sys::rd_kafka_consumer_group_metadata_member_id(own));
            Generation { member_id, generation_id: sys::rd_kafka_consumer_group_metadata_generation_id(own) }
        }
    }

    pub fn send_offsets(
        &self,
        producer: &Producer,
        offsets: &TopicPartitionList,
        timeout: Duration,
    ) -> Result<(), TransactionError> {
        let (client, timeout) = (producer.client().native_ptr(), timeout.as_millis() as i32);
        // SAFETY: all three are alive, and an error is ours to destroy.
        unsafe {
            let error = sys::rd_kafka_send_offsets_to_transaction(client, offsets.ptr(), self.0.as_ptr(), timeout);
            if error.is_null() {
                return Ok(());
            }
            let failure = TransactionError {
                is_retriable: sys::rd_kafka_error_is_retriable(error) == 1,
                requires_abort: sys::rd_kafka_error_txn_requires_abort(error) == 1,
                code: sys::rd_kafka_error_code(error).into(),
                text: string(sys::rd_kafka_error_string(error)),
            };
            sys::rd_kafka_error_destroy(error);
            Err(failure)
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { sys::rd_kafka_consumer_group_metadata_destroy(self.0.as_ptr()) }
    }
}

/// The crate sets tokens only from `poll`, which would hold a worker up, and without extensions.
pub fn set_token(client: &Client<Inbox>, token: &Token, extensions: &BTreeMap<String, String>) -> Result<(), String> {
    let has_nul = |_: NulError| "it holds a NUL".to_owned();
    let value = CString::new(token.value.as_str()).map_err(has_nul)?;
    let extensions = extensions.iter().flat_map(|(name, value)| [name, value]).map(|text| CString::new(text.as_str()));
    let extensions: Vec<_> = extensions.collect::<Result<_, _>>().map_err(has_nul)?;
    let mut pointers: Vec<_> = extensions.iter().map(|text| text.as_ptr()).collect();
    let mut error = [0; 256];
    // SAFETY: the client is alive, the strings are copied, and the error is a C string within its buffer.
    unsafe {
        match sys::rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            value.as_ptr(),
            token.expires.0,
            c"wasm-router".as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            error.as_mut_ptr(),
            error.len(),
        ) {
            RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
            _ => Err(string(error.as_ptr())),
        }
    }
}
