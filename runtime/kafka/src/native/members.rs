//! Asks who is in a group, under either protocol.

use std::ffi::CString;
use std::time::Duration;

use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka_sys as sys;
use router_core::TopicPartition;
use sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
use sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;

use super::control::items;
use super::string;
use crate::client::Inbox;

pub struct Member {
    /// Its `instance_id`, or else the id that the group has given it.
    pub id: String,
    pub host: String,
    pub partitions: Vec<TopicPartition>,
}

/// Only for a command, and just after the coordinator has answered: see `member_assignments`.
pub fn members(client: &Client<Inbox>, group: &str, timeout: Duration) -> Result<Vec<Member>, RDKafkaErrorCode> {
    let (client, group) = (client.native_ptr(), CString::new(group).map_err(|_| RDKafkaErrorCode::InvalidGroupId)?);
    // SAFETY: the client is alive, and the name is copied. A request always ends in one event, at the latest when it
    // times out. Each handle is freed once, and nothing of the event is kept.
    unsafe {
        let options = sys::rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS);
        sys::rd_kafka_AdminOptions_set_request_timeout(options, timeout.as_millis() as i32, [0; 128].as_mut_ptr(), 128);
        let queue = sys::rd_kafka_queue_new(client);
        sys::rd_kafka_DescribeConsumerGroups(client, [group.as_ptr()].as_mut_ptr(), 1, options, queue);
        let event = sys::rd_kafka_queue_poll(queue, -1);
        let members = if event.is_null() { Err(RDKafkaErrorCode::OperationTimedOut) } else { read_members(event) };
        sys::rd_kafka_event_destroy(event);
        sys::rd_kafka_queue_destroy(queue);
        sys::rd_kafka_AdminOptions_destroy(options);
        members
    }
}

/// # Safety
/// `event` is the answer to `DescribeConsumerGroups`, and is alive.
unsafe fn read_members(event: *mut sys::rd_kafka_event_t) -> Result<Vec<Member>, RDKafkaErrorCode> {
    // SAFETY: all that is read belongs to the event.
    unsafe {
        if sys::rd_kafka_event_error(event) != RD_KAFKA_RESP_ERR_NO_ERROR {
            return Err(sys::rd_kafka_event_error(event).into());
        }
        let (result, mut count) = (sys::rd_kafka_event_DescribeConsumerGroups_result(event), 0);
        let groups = sys::rd_kafka_DescribeConsumerGroups_result_groups(result, &raw mut count);
        let Some(&group) = items(groups, count as i32).first() else { return Ok(Vec::new()) };
        let error = sys::rd_kafka_ConsumerGroupDescription_error(group);
        if !error.is_null() {
            let code = sys::rd_kafka_error_code(error).into();
            return if code == RDKafkaErrorCode::GroupIdNotFound { Ok(Vec::new()) } else { Err(code) };
        }
        let members = (0..sys::rd_kafka_ConsumerGroupDescription_member_count(group)).map(|index| {
            let member = sys::rd_kafka_ConsumerGroupDescription_member(group, index);
            let list = sys::rd_kafka_MemberAssignment_partitions(sys::rd_kafka_MemberDescription_assignment(member));
            let owned = list.as_ref().map_or(&[][..], |list| items(list.elems, list.cnt)).iter();
            let owned = owned.filter_map(|it| {
                Some(TopicPartition { topic: string(it.topic).parse().ok()?, partition: it.partition })
            });
            let instance = string(sys::rd_kafka_MemberDescription_group_instance_id(member));
            Member {
                id: if instance.is_empty() {
                    string(sys::rd_kafka_MemberDescription_consumer_id(member))
                } else {
                    instance
                },
                host: string(sys::rd_kafka_MemberDescription_host(member)).trim_start_matches('/').to_owned(),
                partitions: owned.collect(),
            }
        });
        Ok(members.collect())
    }
}
