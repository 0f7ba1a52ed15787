//! `router dlq replay`: runs the job on its own dead letters, with its own delivery guarantee.

use std::sync::Arc;
use std::time::Duration;

use router_config::{Admin, Format, Input, Invocation, Job, KafkaInput, Output};
use router_core::{Cluster, Delivery, PartitionSpec, Position, Problem, Selection};
use serde_json::json;

use super::ports::{Replay, ReplayPorts};
use super::{Filter, Letters};
use crate::app::Ending;
use crate::app::control::Control;
use crate::app::launch::{Prepared, Setting};
use crate::app::offsets::grouped_input;
use crate::driver::Shared;
use crate::telemetry::{self, Column, Table, counted, print, print_json};

pub fn replay_dead_letters(
    invocation: &Invocation,
    filter: Filter,
    is_dry: bool,
    is_json: bool,
) -> Result<Ending, Problem> {
    let (control, job) = (Control::start()?, invocation.resolve()?);
    grouped_input(&job)?;
    let (mut letters, id) = (Letters::find(&job)?, fastrand::u32(..));
    let starts: Vec<_> = letters.places.iter().map(|(key, place)| key.at(place.end_for(&filter))).collect();
    for (key, place) in &letters.places {
        letters.input.offset_metadata.insert(key.clone(), place.metadata_for(&filter, id)?);
    }
    if !is_dry && !letters.stored.commit(&starts, &letters.input.offset_metadata)? {
        return Err(letters.rival());
    }

    let job = replaying(job, letters.input.clone());
    let prepared = Prepared::new(if is_dry { dry(job, &starts) } else { job }, Setting::alone(None))?;
    prepared.load_tables()?;
    control.attach(Arc::new(prepared.handle.clone()));
    let shared = Arc::clone(&prepared.handle.shared);
    let counts = prepared.clusters.source_topics.as_ref().map(|topics| topics.partition_counts()).unwrap_or_default();
    let replay = Arc::new(Replay::new(letters, filter, counts, shared.job.limits.batch_size, is_dry));
    let own = Arc::clone(&replay);
    let mut problems = prepared.run(move |ports| ReplayPorts::new(ports, Arc::clone(&own)))?.wait(true);

    let lost = replay.lost.lock().len() as u64;
    if problems.is_empty() && !is_dry && !replay.letters.are_all_passed()? {
        problems.push(Problem::failed("the replay was stopped before its end").help("run it again to go on"));
    }
    report(&shared, lost, is_dry, problems.is_empty(), is_json);
    let loss = (lost > 0).then(|| {
        Problem::failed(format!(
            "{} no value, and the source no longer has the record",
            counted(lost, "dead letter has", "dead letters have")
        ))
        .help("the warnings above name them; a later replay passes them over")
    });
    problems.iter().chain(&loss).for_each(telemetry::report);
    Ok(if problems.is_empty() && loss.is_none() { Ending::Success } else { Ending::Failure })
}

/// `input` reads the letters.
fn replaying(mut job: Job, mut input: KafkaInput) -> Job {
    let replayed = job.kafka_input().cloned().map(Box::new);
    (input.commit_interval, input.max_rate) =
        replayed.as_ref().map_or((Duration::ZERO, None), |it| (it.commit_interval, it.max_rate));
    job.reload.watch = false;
    Job { input: Input::Kafka(Box::new(input)), replayed, workers: 1, admin: Admin::default(), ..job }
}

/// It joins no group, and has a stream for its output, which the ports never let it reach.
fn dry(mut job: Job, starts: &[Position]) -> Job {
    if let (Input::Kafka(input), Some(dead_letter)) = (&mut job.input, &mut job.dead_letter) {
        let spec =
            |it: &Position| PartitionSpec { topic: it.topic.clone(), partition: it.partition, offset: Some(it.offset) };
        (input.selection, input.group, input.max_rate) =
            (Selection::Partitions(starts.iter().map(spec).collect()), None, None);
        dead_letter.cluster = Cluster::Output;
    }
    Job { output: Output::Stdout(Format::Records), delivery: Delivery::AtLeastOnce, otlp: None, ..job }
}

fn report(Shared { metrics, .. }: &Shared, lost: u64, is_dry: bool, is_complete: bool, is_json: bool) {
    let [read, written, discarded, failed] =
        [&metrics.records_read, &metrics.records_written, &metrics.records_discarded, &metrics.dead_letters]
            .map(|it| it.get());
    let topics = metrics.written_by_topic.totals();
    if is_json {
        let topics: serde_json::Map<_, _> = topics.into_iter().map(|(topic, count)| (topic, count.into())).collect();
        return print_json(&json!({
            "dry_run": is_dry, "replayed": read, "written": written, "discarded": discarded, "failed_again": failed,
            "lost": lost, "complete": is_complete, "topics": topics,
        }));
    }
    if !topics.is_empty() {
        let cells = topics.into_iter().map(|(topic, count)| [topic, count.to_string()]);
        print(&format!("{}\n", Table::new([Column::Text("TOPIC"), Column::Number("COPIES")], cells)));
    }
    let (verb, read) = (if is_dry { "Would replay" } else { "Replayed" }, counted(read, "dead letter", "dead letters"));
    let written = counted(written, "copy", "copies");
    print(&format!("{verb} {read}: {written} written, {discarded} discarded, {failed} failed again.\n"));
    if is_dry {
        print("A dry run does not ask whether the topics are there and would take them.\n");
    }
}
