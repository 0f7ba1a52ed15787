//! A rolling upgrade: routers of several kinds share a group while records flow, and leave it one by one.

use crate::{Audit, Broker, Feeder, Router, Running, until};

/// Each of `kinds` is a router before its arguments for the job. Returns what a `read_committed` reader finds.
pub fn rolling_upgrade(kafka: &Broker, kinds: &[Router]) -> Audit {
    let partitions = 2 * kinds.len() as i32;
    let (source, copy) = (kafka.topic("source", partitions), kafka.topic("copy", partitions));
    let job = format!("--brokers {} --from {source} --to {copy} --group {source}", kafka.address);
    let feeder = Feeder::start(kafka, &source, 3000);
    let all_write = |members: &[Running]| {
        for member in members {
            let before = member.metric("router_records_written_total");
            until("each member to write", || member.metric("router_records_written_total") > before);
        }
    };
    let mut members = Vec::new();
    for kind in kinds {
        members.push(kind.with(&job).serve());
        all_write(&members);
    }
    while members.len() > 1 {
        members.remove(0).stop();
        all_write(&members);
    }
    let count = feeder.finish();
    until("the lag to reach 0", || kafka.lag(&source, &source) == 0);
    members.remove(0).stop();
    Audit::of(kafka, &copy, count)
}
