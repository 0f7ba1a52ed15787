//! The story of one run, in words. It is kept only when a seed is replayed.

use std::time::Duration;

use router_core::{
    CommitError, CommitEvent, CommitRequest, Destination, Event, Fetched, GroupEvent, GroupRequest, MetadataEvent,
    MetadataRequest, Position, ReadEvent, ReadRequest, Request, Run, TopicPartition, WriteEvent, WriteRequest,
};

pub struct History(pub Option<Vec<String>>);

impl History {
    pub fn note(&mut self, now: Duration, what: impl FnOnce() -> String) {
        if let Some(lines) = &mut self.0 {
            lines.push(format!("{:9.3} {}", now.as_secs_f64() * 1000.0, what()));
        }
    }

    pub fn note_request(&mut self, now: Duration, router: usize, request: &Request) {
        if !matches!(request, Request::Read(ReadRequest::Fetch { .. } | ReadRequest::Progress(_))) {
            self.note(now, || format!("router {router} asks {}", describe_request(request)));
        }
    }
}

fn numbers(partitions: &[TopicPartition]) -> Vec<i32> {
    partitions.iter().map(|it| it.partition).collect()
}

fn offsets(positions: &[Position]) -> String {
    positions.iter().map(|it| format!("{}:{}", it.partition, it.offset)).collect::<Vec<_>>().join(" ")
}

fn name(destination: &Destination) -> String {
    match destination {
        Destination::Partition { topic, partition, .. } => format!("{topic}/{partition}"),
        Destination::Stream => "the stream".to_owned(),
    }
}

fn describe_request(request: &Request) -> String {
    match request {
        Request::Read(ReadRequest::Pause(it)) => format!("Pause {}", it.partition),
        Request::Read(ReadRequest::Resume(it)) => format!("Resume {}", it.partition),
        Request::Read(_) => "Stop".to_owned(),
        Request::Group(GroupRequest::Release) => "Release".to_owned(),
        Request::Group(GroupRequest::Rewind) => "Rewind".to_owned(),
        Request::Write(WriteRequest::Produce { destination, runs }) => {
            let describe = |run: &Run| match run.stored() {
                Some(stored) => format!("{} from {} as stored", stored.count(), offsets(&[run.batch().position(0)])),
                None => offsets(&run.drafts().iter().map(|it| run.batch().position(it.record)).collect::<Vec<_>>()),
            };
            format!("Produce to {}: {}", name(destination), runs.iter().map(describe).collect::<Vec<_>>().join(" "))
        }
        Request::Commit(CommitRequest::Initialize { .. }) => "Initialize".to_owned(),
        Request::Commit(CommitRequest::Begin) => "Begin".to_owned(),
        Request::Commit(CommitRequest::Check(partitions)) => format!("Check {:?}", numbers(partitions)),
        Request::Commit(CommitRequest::FetchOffsets(partitions)) => format!("FetchOffsets {:?}", numbers(partitions)),
        Request::Commit(CommitRequest::Commit { offsets: positions, .. }) => format!("Commit {}", offsets(positions)),
        Request::Commit(CommitRequest::Abort) => "Abort".to_owned(),
        Request::Restore(all) => format!("Restore {:?}", all.iter().map(|it| it.source.partition).collect::<Vec<_>>()),
        Request::Metadata(MetadataRequest::Describe { topic, .. }) => format!("Describe {topic}"),
        Request::Metadata(MetadataRequest::Retain(_, topic)) => format!("Retain {topic}"),
        Request::Metadata(MetadataRequest::Forget(_, topic)) | Request::Write(WriteRequest::Forget(_, topic)) => {
            format!("Forget {topic}")
        }
    }
}

pub fn describe_event(event: &Event) -> String {
    match event {
        Event::Read(ReadEvent::Fetched(fetched)) => {
            let mut positions = Vec::new();
            for (partition, fetched) in fetched {
                match fetched {
                    Fetched::Records(batch) => positions.extend((0..batch.len()).map(|record| batch.position(record))),
                    Fetched::Encoded(batches) => {
                        let offsets =
                            batches.iter().flat_map(|it| it.stored().base_offset()..it.stored().next_offset());
                        positions.extend(offsets.map(|offset| partition.at(offset)));
                    }
                    Fetched::Reached(_) | Fetched::Restarted(_) => {}
                }
            }
            format!("Fetched {}", offsets(&positions))
        }
        Event::Group(GroupEvent::Assigned(assigned)) => {
            format!(
                "Assigned {}",
                offsets(&assigned.iter().map(|it| it.partition.at(it.start.unwrap_or(0))).collect::<Vec<_>>())
            )
        }
        Event::Read(ReadEvent::Grown(ends)) => format!("Grown {}", offsets(ends)),
        Event::Group(GroupEvent::Revoked(partitions)) => format!("Revoked {:?}", numbers(partitions)),
        Event::Group(GroupEvent::Lost(partitions)) => format!("Lost {:?}", numbers(partitions)),
        Event::Write(WriteEvent::Produced { destination, receipts, error }) => {
            let count: usize = receipts.iter().map(|receipt| receipt.count).sum();
            format!("Produced {count} to {}, error {error:?}", name(destination))
        }
        Event::Commit(CommitEvent::Initialized) => "Initialized".to_owned(),
        Event::Commit(CommitEvent::Checked(generation)) => {
            format!("Checked in generation {}", generation.generation_id)
        }
        Event::Commit(CommitEvent::OffsetsFetched(positions)) => format!("OffsetsFetched {}", offsets(positions)),
        Event::Commit(CommitEvent::Committed) => "Committed".to_owned(),
        Event::Commit(CommitEvent::Aborted) => "Aborted".to_owned(),
        Event::Commit(CommitEvent::Failed(error)) => match error {
            CommitError::Retry(why) => format!("Failed, retry: {why}"),
            CommitError::Abort(why) => format!("Failed, abort: {why}"),
            CommitError::Fenced(_) => "Failed, fenced".to_owned(),
            CommitError::Refused(_) => "Failed, refused".to_owned(),
            CommitError::TopicReplaced(_) => "Failed, topic replaced".to_owned(),
        },
        Event::Metadata(MetadataEvent::Described { topic, description, .. }) => {
            format!("Described {topic}{}", if description.absence.is_some() { " as missing" } else { "" })
        }
        Event::Write(WriteEvent::Trouble(_, why)) => format!("Trouble {why:?}"),
        Event::Restored(Ok(restoration)) => format!("Restored {}", restoration.source.partition),
        Event::Paused(is_paused) => format!("Paused({is_paused})"),
        Event::Stop => "Stop".to_owned(),
        Event::Read(_) | Event::Group(_) | Event::Write(_) | Event::Metadata(_) | Event::Restored(_) => {
            "a failure".to_owned()
        }
    }
}
