//! What the core is told of a job, and how `limits.in_flight` is divided.

use std::time::Duration;

use router_config::{Job, KafkaInput, Output};
use router_core::{Commits, Delivery, RecordLimits, Settings};

use crate::driver::Shared;

/// One worker's part of `limits.in_flight`, in bytes. They are seldom all full at once. Twice the limit
/// also covers what they do not count: the clients' own buffers, and what the allocator keeps.
pub struct Allowance {
    pub prefetch: usize,
    unsettled: usize,
    producing: usize,
}

impl Allowance {
    pub fn of(job: &Job, uses_batches: bool) -> Self {
        let sixteenth = (job.limits.in_flight.0 / job.workers / 16).max(1);
        // One transaction is filled while the last commits. librdkafka holds far more than it counts.
        let [prefetch, unsettled, producing] = match (uses_batches, job.delivery) {
            (true, Delivery::AtLeastOnce) => [2, 5, 4],
            (true, Delivery::ExactlyOnce) => [2, 10, 6],
            (false, Delivery::AtLeastOnce) => [1, 4, 2],
            (false, Delivery::ExactlyOnce) => [1, 8, 2],
        };
        Self { prefetch: prefetch * sixteenth, unsettled: unsettled * sixteenth, producing: producing * sixteenth }
    }
}

pub fn record_limits(job: &Job) -> RecordLimits {
    RecordLimits { copies: job.limits.copies.get(), record_size: job.limits.record_size }
}

/// With a stream as the output. A run fills in its cluster's batching.
pub fn worker_settings(shared: &Shared, uses_batches: bool) -> Settings {
    let job = &*shared.job;
    let (allowance, input) = (Allowance::of(job, uses_batches), job.kafka_input());
    let commits = match (input, job.delivery, &job.output) {
        (None, ..) => Commits::Never,
        (Some(_), Delivery::ExactlyOnce, Output::Kafka(outputs)) => {
            Commits::Transactions { timeout: router_kafka::transaction_timeout(&outputs[0].connection) }
        }
        (Some(input), ..) if input.group.is_none() => Commits::CheckOnly,
        (Some(input), ..) if shared.state_group().is_some() => {
            Commits::OffsetsAndState { timeout: router_kafka::transaction_timeout(&input.connection) }
        }
        (Some(_), ..) => Commits::Offsets,
    };
    Settings {
        delay: input.and_then(|input| input.delay),
        max_rate: shared.max_rate.clone(),
        state: shared.state.clone(),
        tracer: None,
        routing: job.routing.clone(),
        on_error: job.on_error,
        dead_letter: job.dead_letter.clone(),
        reload: job.reload.clone(),
        drain_timeout: job.drain_timeout,
        // The answer to an idle fetch comes a little sooner, so that one waking serves both.
        longest_sleep: input.map_or(Duration::ZERO, KafkaInput::idle_wait) + Duration::from_millis(250),
        record_limits: record_limits(job),
        batch_limit: job.limits.batch_size,
        topic_limit: job.limits.topics.get() as usize,
        commits,
        commit_interval: input.map(|input| input.commit_interval).unwrap_or_default(),
        renews_offsets: input.is_some_and(|input| input.group.is_some() && !input.joins_group()),
        memory: allowance.unsettled,
        max_bytes_in_flight: allowance.producing,
        output: None,
        named_outputs: Vec::new(),
        dead_letter_output: None,
    }
}
