//! The state topics' names and records. Both are a promise to users, and `docs/state.md` gives them.

use super::clock::Clock;
use crate::byte_map::Entry;
use crate::{Batch, Origin, Problem, Record, Topic, TopicPartition};

const VERSION: u8 = 1;
/// With one entry more, a batch still fits Kafka's default limit.
const BATCH_BYTES: usize = 256 << 10;

/// The topic that holds a group's state for one source topic.
pub fn state_topic(group: &str, source: &Topic) -> Topic {
    let legal =
        |character: char| if character.is_ascii_alphanumeric() || "._".contains(character) { character } else { '-' };
    let short = |name: &str| name.chars().take(100).map(legal).collect::<String>();
    // Names that were cut, changed or joined at another dot must not meet.
    let checksum = crc32fast::hash(format!("{group}\0{source}").as_bytes());
    let name = format!("{}{}.{}.{checksum:08x}", Topic::STATE_PREFIX, short(group), short(source.as_str()));
    name.parse().expect("it is short enough, and of legal characters")
}

/// How far a partition's state has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// It holds the writes of every record before this.
    pub offset: i64,
    pub clock: Clock,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Stored<'a> {
    Checkpoint(Checkpoint),
    Put(&'a str, Entry<'a>),
    Removal(&'a str, &'a [u8]),
}

impl<'a> Stored<'a> {
    pub fn read(batch: &'a Batch, index: u32) -> Result<Self, Problem> {
        Self::decode(&batch.record(index)).map_err(|why| {
            Problem::failed(format!("cannot restore the state from {}: {why}", batch.describe(index)))
                .help("run the release that wrote it, or delete that topic to go on with empty state")
        })
    }

    /// An error says why the record is none of these.
    fn decode(record: &Record<'a>) -> Result<Self, String> {
        let (key, value, _) = record.parts();
        let decode = |key: &'a [u8]| {
            let (length, rest) = key.split_first_chunk()?;
            let (module, key) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
            Some(match (str::from_utf8(module).ok()?, value) {
                ("", _) => {
                    let (&[offset, time, leap], []) = value?.as_chunks() else { return None };
                    let [offset, time, leap] = [offset, time, leap].map(|bytes| i64::from_be_bytes(bytes).max(0));
                    Self::Checkpoint(Checkpoint { offset, clock: Clock::stored(time, leap) })
                }
                (module, None) => Self::Removal(module, key),
                (module, Some(value)) => {
                    let (expires, value) = value.split_first_chunk()?;
                    Self::Put(module, Entry { key, value, expires: i64::from_be_bytes(*expires).max(0) })
                }
            })
        };
        match key.and_then(<[u8]>::split_first) {
            Some((&VERSION, key)) if let Some(stored) = decode(key) => Ok(stored),
            Some((version @ 2..32, _)) => Err(format!("it is in format {version}, which a newer router wrote")),
            _ => Err("no router wrote it".to_owned()),
        }
    }
}

/// The batches that one commit writes to one partition of a state topic.
pub struct Changelog {
    origin: Origin,
    pub batches: Vec<Batch>,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Changelog {
    pub fn new(TopicPartition { topic, partition }: TopicPartition) -> Self {
        let origin = Origin { topic, partition: Some(partition), partition_count: None };
        Self { origin, batches: Vec::new(), key: Vec::new(), value: Vec::new() }
    }

    pub fn push(&mut self, stored: &Stored<'_>) {
        self.value.clear();
        let (module, key) = match stored {
            Stored::Checkpoint(Checkpoint { offset, clock }) => {
                self.value.extend([*offset, clock.time, clock.leap].map(i64::to_be_bytes).as_flattened());
                ("", &[][..])
            }
            Stored::Put(module, entry) => {
                self.value.extend_from_slice(&entry.expires.to_be_bytes());
                self.value.extend_from_slice(entry.value);
                (*module, entry.key)
            }
            Stored::Removal(module, key) => (*module, *key),
        };
        self.key.clear();
        self.key.push(VERSION);
        self.key.extend_from_slice(&(module.len() as u16).to_be_bytes());
        self.key.extend_from_slice(module.as_bytes());
        self.key.extend_from_slice(key);
        let batch = match self.batches.last_mut() {
            Some(batch) if batch.records.bytes() < BATCH_BYTES => batch,
            _ => self.batches.push_mut(Batch::new(self.origin.clone())),
        };
        batch.push(0, None, Some(&self.key), Some(&self.value[..]).filter(|value| !value.is_empty()), []);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_reads_back_and_no_record_that_is_cut_short_passes_for_it() {
        let all = [
            Stored::Checkpoint(Checkpoint { offset: 7, clock: Clock::stored(8, 9) }),
            Stored::Put("é", Entry { key: b"", value: b"", expires: i64::MAX }),
            Stored::Removal("m", b"\0"),
        ];
        let mut changelog = Changelog::new(TopicPartition { topic: Topic::test(), partition: 0 });
        all.iter().for_each(|stored| changelog.push(stored));

        for (index, stored) in (0..).zip(&all) {
            let record = changelog.batches[0].record(index);
            assert_eq!(Stored::decode(&record).as_ref(), Ok(stored));
            let (key, value, mut cut) = (record.key().unwrap(), record.value(), Batch::sample());
            (0..key.len()).for_each(|length| cut.push(0, None, Some(&key[..length]), value, []));
            value.iter().for_each(|value| cut.push(0, None, Some(key), Some(&value[1..]), []));
            assert!((0..cut.len()).all(|index| Stored::decode(&cut.record(index)).as_ref() != Ok(stored)));
        }
    }

    #[test]
    fn no_two_jobs_share_a_topic_whatever_their_names() {
        let long = "x".repeat(248);
        let pairs =
            [("a.b", "c"), ("a", "b.c"), ("a b", "c"), ("a-b", "c"), (&long, &long), (&format!("{long}é"), &long)];
        let topics = pairs.map(|(group, source)| state_topic(group, &source.parse().unwrap()));

        assert_eq!(std::collections::BTreeSet::from(topics.clone()).len(), pairs.len());
        assert!(topics.iter().all(Topic::holds_state));
    }
}
