//! The Produce request. It is encoded here, because the `kafka-protocol` crate's would copy every batch twice.

use std::time::Duration;

use bytes::{BufMut, BytesMut};
use router_core::TopicPartition;
use router_records::StampedBatch;

use super::Api;
use super::frames::Frame;

const ALL_REPLICAS: i16 = -1;
/// About what a batch takes besides its records.
const OVERHEAD: usize = 128;

#[derive(Clone, Debug)]
pub struct ProduceRequest {
    pub transactional_id: Option<String>,
    /// How long the leader waits for its followers.
    pub timeout: Duration,
    /// One for a partition at most.
    pub batches: Vec<(TopicPartition, StampedBatch)>,
}

impl ProduceRequest {
    pub(super) fn encode(mut self, frame: &mut Frame, version: i16) {
        let form = Form { is_flexible: Api::Produce.is_flexible(version) };
        self.batches.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let topics = || self.batches.chunk_by(|(a, _), (b, _)| a.topic == b.topic);
        frame.reserve_for(self.batches.iter().map(|(_, batch)| &batch.records), OVERHEAD);

        form.put_string(&mut frame.tail, self.transactional_id.as_deref());
        frame.tail.put_i16(ALL_REPLICAS);
        frame.tail.put_i32(self.timeout.as_millis().try_into().unwrap_or(i32::MAX));
        form.put_length(&mut frame.tail, topics().count());
        for batches in topics() {
            form.put_string(&mut frame.tail, Some(batches[0].0.topic.as_str()));
            form.put_length(&mut frame.tail, batches.len());
            for (name, batch) in batches {
                frame.tail.put_i32(name.partition);
                form.put_length(&mut frame.tail, batch.size());
                frame.tail.put_slice(&batch.header);
                frame.put_shared(batch.records.clone());
                form.end_structure(&mut frame.tail);
            }
            form.end_structure(&mut frame.tail);
        }
        form.end_structure(&mut frame.tail);
    }
}

#[derive(Clone, Copy)]
struct Form {
    is_flexible: bool,
}

impl Form {
    /// That of an array, or of bytes.
    fn put_length(self, out: &mut BytesMut, length: usize) {
        if self.is_flexible { put_unsigned_varint(out, length + 1) } else { out.put_i32(length as i32) }
    }

    fn put_string(self, out: &mut BytesMut, text: Option<&str>) {
        if self.is_flexible {
            put_unsigned_varint(out, text.map_or(0, |text| text.len() + 1));
        } else {
            out.put_i16(text.map_or(-1, |text| text.len() as i16));
        }
        out.put_slice(text.unwrap_or_default().as_bytes());
    }

    fn end_structure(self, out: &mut BytesMut) {
        const NO_TAGGED_FIELDS: u8 = 0;
        if self.is_flexible {
            out.put_u8(NO_TAGGED_FIELDS);
        }
    }
}

fn put_unsigned_varint(out: &mut BytesMut, mut number: usize) {
    while number >= 0x80 {
        out.put_u8(number as u8 | 0x80);
        number >>= 7;
    }
    out.put_u8(number as u8);
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
    use kafka_protocol::protocol::Encodable;

    use super::*;
    use crate::messages::{Frames, text, topic_name};

    fn batch(topic: &str, partition: i32, size: usize) -> (TopicPartition, StampedBatch) {
        let records = (0..size).map(|index| index as u8).collect();
        (TopicPartition { topic: topic.parse().unwrap(), partition }, StampedBatch { header: [7; 61], records })
    }

    #[test]
    fn it_is_written_as_the_crate_writes_it_in_every_version_however_little_a_socket_takes() {
        let batches = vec![batch("b", 0, 66), batch("a", 300, 70_000), batch("b", 1, 9_000), batch("a", 2, 5)];
        let of_topic = |indexes: [usize; 2]| {
            let partitions = indexes.map(|index| {
                let (name, batch) = &batches[index];
                PartitionProduceData::default().with_index(name.partition).with_records(Some(batch.to_vec().into()))
            });
            let name = topic_name(&batches[indexes[0]].0.topic);
            TopicProduceData::default().with_name(name).with_partition_data(partitions.into())
        };
        for (version, id) in Api::Produce.versions().flat_map(|version| [(version, None), (version, Some("é"))]) {
            let (mut frame, mut frames, mut written) = (Frame::new(), Frames::default(), Vec::<u8>::new());
            let (transactional_id, timeout) = (id.map(str::to_owned), Duration::from_secs(30));
            ProduceRequest { transactional_id, timeout, batches: batches.clone() }.encode(&mut frame, version);
            frames.push(frame).unwrap();
            while !frames.is_empty() {
                let before = written.len();
                written.extend(frames.slices().iter().flat_map(|slice| slice.iter()).take(997));
                frames.advance(written.len() - before);
            }

            let mut expected = Vec::new();
            let theirs = kafka_protocol::messages::ProduceRequest::default()
                .with_transactional_id(id.map(|id| text(id).into()))
                .with_acks(-1)
                .with_timeout_ms(30_000)
                .with_topic_data(vec![of_topic([3, 1]), of_topic([0, 2])]);
            theirs.encode(&mut expected, version).unwrap();
            assert!(written == [&(expected.len() as i32).to_be_bytes()[..], &expected].concat(), "version {version}");
        }
    }
}
