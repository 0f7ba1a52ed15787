//! What the core is told of a job, and how `limits.in_flight` is divided.

use router_config::{Job, Output};
use router_core::{Commits, Delivery, RecordLimits, Settings};

/// One worker's part of `limits.in_flight`, in bytes. The rest is for what these do not count: a fetch
/// as it is decompressed, librdkafka's own structures and buffers, and what the allocator keeps.
pub struct Allowance {
    pub prefetch: usize,
    unsettled: usize,
    producing: usize,
}

impl Allowance {
    pub fn of(job: &Job) -> Self {
        let sixteenth = (job.limits.in_flight.0 / job.workers / 16).max(1);
        // One transaction is filled while the last commits.
        let transactions = if job.delivery == Delivery::ExactlyOnce { 2 } else { 1 };
        Self { prefetch: sixteenth, unsettled: transactions * 4 * sixteenth, producing: 2 * sixteenth }
    }
}

pub fn record_limits(job: &Job) -> RecordLimits {
    RecordLimits { copies: job.limits.copies.get(), record_size: job.limits.record_size }
}

/// With a stream as the output. Whoever has a cluster to write to fills in its batching.
pub fn worker_settings(job: &Job) -> Settings {
    let (allowance, input) = (Allowance::of(job), job.kafka_input());
    let commits = match (input, job.delivery, &job.output) {
        (None, ..) => Commits::Never,
        (Some(_), Delivery::ExactlyOnce, Output::Kafka { connection, .. }) => {
            Commits::Transactions { timeout: router_kafka::transaction_timeout(connection) }
        }
        (Some(input), ..) if input.group.is_none() => Commits::CheckOnly,
        (Some(_), ..) => Commits::Offsets,
    };
    Settings {
        routing: job.routing.clone(),
        on_error: job.on_error,
        dead_letter: job.dead_letter.clone(),
        reload: job.reload.clone(),
        drain_timeout: job.drain_timeout,
        record_limits: record_limits(job),
        topic_limit: job.limits.topics.get() as usize,
        commits,
        commit_interval: input.map(|input| input.commit_interval).unwrap_or_default(),
        renews_offsets: input.is_some_and(|input| input.group.is_some() && !input.joins_group()),
        memory: allowance.unsettled,
        max_bytes_in_flight: allowance.producing,
        output: None,
        dead_letter_output: None,
    }
}
