//! `router dlq list`: sums a job's dead letters up by cause, module and message.

use std::collections::BTreeMap;

use router_config::{Invocation, KafkaInput, Start, Time};
use router_core::{Problem, StoredLetter, View};
use router_kafka::InputTopics;
use serde::Serialize;
use serde_json::json;

use super::{Filter, Letters};
use crate::app::Ending;
use crate::driver::Reader;
use crate::telemetry::{Column, ProgressBar, Table, counted, print, print_json};

/// A module can put anything in a message. Letters of any further kind are counted together.
const MOST_KINDS: usize = 1000;
const LONGEST_SHOWN: usize = 160;

#[derive(Default, Serialize)]
struct Kind {
    cause: String,
    module: String,
    /// That of the first letter. The others' may have other numbers in it.
    message: String,
    letters: u64,
    /// Not yet replayed.
    waiting: u64,
    #[serde(serialize_with = "as_time")]
    first: Option<i64>,
    #[serde(serialize_with = "as_time")]
    last: Option<i64>,
    /// Where the first one's record was read, as `router explain --at` takes it.
    example: String,
}

fn as_time<S: serde::Serializer>(time: &Option<i64>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| Time(time).to_string()).serialize(serializer)
}

#[derive(Default)]
struct Kinds(BTreeMap<[String; 3], Kind>);

impl Kinds {
    fn add(&mut self, letter: &StoredLetter<'_>, is_waiting: bool) {
        let mut facts = ["cause", "module", "error"].map(|name| letter.fact(name).unwrap_or_default().into_owned());
        let mut key = [facts[0].clone(), facts[1].clone(), facts[2].replace(|it: char| it.is_ascii_digit(), "")];
        if self.0.len() >= MOST_KINDS && !self.0.contains_key(&key) {
            facts = [String::new(), String::new(), "(of further kinds)".to_owned()];
            key.clone_from(&facts);
        }
        let kind = self.0.entry(key).or_insert_with(|| {
            let ([cause, module, message], source) = (facts, &letter.source);
            let example = format!("{}:{}:{}", source.topic, source.partition, source.offset);
            Kind { cause, module, message, example, ..Kind::default() }
        });
        let time = letter.record.timestamp;
        (kind.letters, kind.waiting) = (kind.letters + 1, kind.waiting + u64::from(is_waiting));
        (kind.first, kind.last) = (kind.first.into_iter().chain(time).min(), kind.last.max(time));
    }
}

pub fn list_dead_letters(
    invocation: &Invocation,
    filter: &Filter,
    shows_records: bool,
    is_json: bool,
) -> Result<Ending, Problem> {
    let job = invocation.resolve()?;
    let letters = Letters::find(&job)?;
    let start = filter.since.map_or(Start::Earliest, |since| Start::At(Time(since)));
    let topics = InputTopics::make(&KafkaInput { group: None, start, ..letters.input.clone() })?;
    let bar = (!shows_records).then(ProgressBar::show);
    let (mut kinds, mut others) = (Kinds::default(), 0);
    Reader::of_topics(&topics, job.limits.batch_size, false)?.read_to_end(|partition, batch| {
        bar.iter().for_each(|bar| bar.set(topics.progress()));
        let mut lines = Vec::new();
        for record in (0..batch.len()).map(|index| batch.record(index)) {
            match StoredLetter::read(record).filter(|letter| letters.is_own(letter)) {
                None => others += 1,
                Some(letter) if !filter.covers(&Filter::of(&letter)) => {}
                Some(_) if shows_records => {
                    let view = View { record, changes: None };
                    router_stdio::write_record(&mut lines, &partition.topic, Some(partition.partition), &view);
                    lines.push(b'\n');
                }
                Some(letter) => kinds.add(&letter, !letters.is_replayed(partition, &letter)),
            }
        }
        print(&String::from_utf8_lossy(&lines));
        Ok(())
    })?;
    drop(bar);

    let mut kinds: Vec<_> = kinds.0.into_values().collect();
    kinds.sort_by_key(|kind| std::cmp::Reverse((kind.waiting, kind.letters)));
    let (count, waiting) = kinds.iter().fold((0, 0), |sums, kind| (sums.0 + kind.letters, sums.1 + kind.waiting));
    if is_json && !shows_records {
        print_json(
            &json!({"topic": letters.topic, "letters": count, "waiting": waiting, "of_other_jobs": others, "kinds": kinds}),
        );
    } else if !shows_records {
        if !kinds.is_empty() {
            print(&format!("{}\n", table(kinds)));
        }
        let (count, topic) = (counted(count, "dead letter", "dead letters"), &letters.topic);
        print(&format!("This job has {count} in `{topic}`, {waiting} not yet replayed.\n"));
        if others > 0 {
            print(&format!("That leaves out {} from other jobs or programs.\n", counted(others, "record", "records")));
        }
    }
    Ok(Ending::Success)
}

fn table(kinds: Vec<Kind>) -> Table<8> {
    let [cause, module, first, last, example, message] =
        ["CAUSE", "MODULE", "FIRST", "LAST", "EXAMPLE", "MESSAGE"].map(Column::Text);
    let to_second = |time: Option<i64>| time.map(|time| Time(time - time % 1000).to_string()).unwrap_or_default();
    let cells = kinds.into_iter().map(|it| {
        let end = it.message.floor_char_boundary(LONGEST_SHOWN);
        let message = format!("{}{}", &it.message[..end], if end < it.message.len() { "…" } else { "" });
        let [letters, waiting] = [it.letters, it.waiting].map(|count| count.to_string());
        [it.cause, it.module, letters, waiting, to_second(it.first), to_second(it.last), it.example, message]
    });
    Table::new(
        [cause, module, Column::Number("LETTERS"), Column::Number("WAITING"), first, last, example, message],
        cells,
    )
}
