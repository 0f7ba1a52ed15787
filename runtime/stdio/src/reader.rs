//! Cuts a byte stream into batches of records. A batch leaves when it is full or the stream pauses.

use std::cell::OnceCell;
use std::io::{self, BufRead, BufReader, Read};

use router_config::{Format, Limits};
use router_core::{Batch, Header, Kind, Origin, Problem, Topic, is_no_break_space};

use super::records::{Parsed, Written};

/// Once `should_stop` says so, it ends at the first record after which it holds no more bytes.
pub fn read(
    input: impl Read,
    format: Format,
    limits: &Limits,
    should_stop: &dyn Fn() -> bool,
    deliver: impl FnMut(Batch),
) -> Result<(), Problem> {
    let mut batcher = Batcher::new(None, deliver);
    let result = read_lines(BufReader::with_capacity(64 << 10, input), format, limits, should_stop, &mut batcher);
    batcher.flush();
    result
}

#[derive(Clone, Copy)]
pub struct TableFile<'a> {
    pub name: &'a str,
    pub holds_json: bool,
}

/// Reads the file of a table, whose records must have keys, until `take` fails.
pub fn read_table(
    input: impl Read,
    file: TableFile<'_>,
    limits: &Limits,
    mut take: impl FnMut(&Batch) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let refusal = OnceCell::new();
    let mut batcher = Batcher::new(Some(file), |batch| {
        if let Err(problem) = take(&batch) {
            refusal.get_or_init(|| problem);
        }
    });
    let input = BufReader::with_capacity(64 << 10, input);
    let result = read_lines(input, Format::Records, limits, &|| refusal.get().is_some(), &mut batcher);
    batcher.flush();
    result.map_err(|problem| Problem { kind: Kind::Invalid, ..problem })?;
    refusal.into_inner().map_or(Ok(()), Err)
}

fn read_lines<F: FnMut(Batch)>(
    mut input: BufReader<impl Read>,
    format: Format,
    limits: &Limits,
    should_stop: &dyn Fn() -> bool,
    batcher: &mut Batcher<'_, F>,
) -> Result<(), Problem> {
    let (limit, table) = (limits.line_length, batcher.table);
    // With `records`, it holds all the lines of an object that is not complete yet.
    let mut text = Vec::new();
    let (mut lines_read, mut first_line, mut nesting, mut tried) = (0, 0, Nesting::default(), 0);
    while !((table.is_some() || input.buffer().is_empty()) && text.is_empty() && should_stop()) {
        if !input.buffer().contains(&b'\n') {
            batcher.flush();
        }
        if text.is_empty() {
            first_line = lines_read;
        }
        let at_line =
            |problem: Problem| problem.at(format!("{}:{}", table.map_or("stdin", |file| file.name), first_line + 1));
        let earlier = text.len();
        let room = (limit.0 + b"\r\n".len()).saturating_sub(earlier) as u64;
        let length =
            input.by_ref().take(room + 1).read_until(b'\n', &mut text).map_err(|error| unreadable(table, &error))?;
        if lines_read == 0 {
            strip_byte_order_mark(&mut text).map_err(at_line)?;
        }
        lines_read += 1;
        let line = text.strip_suffix(b"\n").unwrap_or(&text);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.len() > limit.0 {
            return Err(at_line(
                Problem::failed(format!("this record is over `limits.line_length` ({limit})")).help("raise the limit"),
            ));
        }

        let is_last = length == 0;
        let used = match format {
            _ if earlier == 0 && line.trim_ascii_start().is_empty() => text.len(),
            Format::Lines => {
                batcher.push_line(first_line, line);
                text.len()
            }
            // Parsing an object again for each line would cost all before it. So it is parsed when it may be whole,
            // and when it has doubled, because one that was cut short never ends.
            Format::Records if is_last || text.len() >= 2 * tried || nesting.may_end_in(&text[earlier..]) => {
                let take = |parsed| batcher.push_record(first_line, &parsed);
                let used = read_objects(&text, is_last, table, take).map_err(at_line)?;
                (nesting, tried) = (Nesting::default(), text.len() - used);
                nesting.may_end_in(&text[used..]);
                used
            }
            Format::Records => 0,
        };
        if used > 0 {
            text.drain(..used);
        }
        if is_last {
            break;
        }
    }
    Ok(())
}

/// Follows the brackets of JSON that spans lines.
#[derive(Default)]
struct Nesting {
    depth: usize,
    is_in_text: bool,
    is_escaped: bool,
}

impl Nesting {
    /// Takes the next bytes, and says whether the outermost bracket closes in them.
    fn may_end_in(&mut self, bytes: &[u8]) -> bool {
        let mut may_end = false;
        for byte in bytes {
            match (self.is_in_text, byte) {
                _ if std::mem::take(&mut self.is_escaped) => {}
                (_, b'"') => self.is_in_text = !self.is_in_text,
                (true, b'\\') => self.is_escaped = true,
                (false, b'{' | b'[') => self.depth += 1,
                (false, b'}' | b']') => {
                    self.depth = self.depth.saturating_sub(1);
                    may_end |= self.depth == 0;
                }
                _ => {}
            }
        }
        may_end
    }
}

fn unreadable(table: Option<TableFile<'_>>, error: &io::Error) -> Problem {
    match table {
        Some(TableFile { name, .. }) => {
            Problem::failed(format!("cannot read `{name}`: {error}")).help("check the file")
        }
        None => {
            Problem::failed(format!("cannot read stdin: {error}")).help("pipe or redirect a text file into the router")
        }
    }
}

fn strip_byte_order_mark(text: &mut Vec<u8>) -> Result<(), Problem> {
    if text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") {
        return Err(Problem::failed("the input is UTF-16").help("save it as UTF-8"));
    }
    if text.starts_with("\u{feff}".as_bytes()) {
        text.drain(..3);
    }
    Ok(())
}

/// Returns how many bytes the complete objects took.
fn read_objects(
    text: &[u8],
    is_last: bool,
    table: Option<TableFile<'_>>,
    mut take: impl FnMut(Parsed),
) -> Result<usize, Problem> {
    let refuse = |why: &str| {
        Problem::failed(format!("this is not a record: {why}")).help(if table.is_some() {
            r#"give one object for each key, as in {"key": "7", "value": "{\"tier\": \"gold\"}"}"#
        } else {
            "`records` are objects with `value` and any of `key`, `headers`, `topic`, `partition`, `offset` and `timestamp`; \
             for bare values, use `--input-format lines`"
        })
    };
    let mut objects = serde_json::Deserializer::from_slice(text).into_iter::<Written>();
    loop {
        let used = objects.byte_offset();
        // serde would take an array as a struct's fields in order.
        match text[used..].trim_ascii_start() {
            [] | [b'{', ..] => {}
            [b'[', ..] => {
                let help =
                    "if the file holds one JSON array, put each element on a line of its own, as `jq -c '.[]'` does";
                return Err(refuse("it is a JSON array, and not an object").help(help));
            }
            [b',', ..] => {
                return Err(refuse("it has a comma outside its braces").help("put nothing between two records"));
            }
            rest if rest.starts_with("\u{feff}".as_bytes()) => {
                return Err(
                    refuse("it starts with a byte-order mark").help("remove it, which is left from joining two files")
                );
            }
            rest if starts_with_no_break_space(rest) => return Err(refuse("it starts with a no-break space")),
            _ => return Err(refuse("it is not a JSON object")),
        }
        match objects.next() {
            None => return Ok(text.len()),
            Some(Ok(written)) => match Parsed::try_from(written).map_err(|why| refuse(&why))? {
                Parsed { key: None, .. } if table.is_some() => return Err(refuse("it has no `key`")),
                Parsed { value: Some(value), .. } if table.is_some_and(|file| file.holds_json) && !is_json(&value) => {
                    let problem = Problem::failed("this record's value is not JSON in UTF-8");
                    return Err(problem.help("correct it, or for plain text give the table `format: text`"));
                }
                parsed => take(parsed),
            },
            Some(Err(error)) if error.is_eof() && !is_last => return Ok(used),
            Some(Err(error)) => return Err(refuse(&explain(&error, &text[used..]))),
        }
    }
}

fn is_json(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}

fn starts_with_no_break_space(text: &[u8]) -> bool {
    text.utf8_chunks().next().is_some_and(|chunk| chunk.valid().starts_with(is_no_break_space))
}

/// `object` is the text that failed, which is read again to find the field.
fn explain(error: &serde_json::Error, object: &[u8]) -> String {
    let why = without_payload(&error.to_string());
    let Err(again) = serde_path_to_error::deserialize::<_, Written>(&mut serde_json::Deserializer::from_slice(object))
    else {
        return why;
    };
    let line = object.split(|&byte| byte == b'\n').nth(again.inner().line().saturating_sub(1)).unwrap_or_default();
    if line.get(again.inner().column().saturating_sub(1)..).is_some_and(starts_with_no_break_space) {
        return "it has a no-break space where JSON takes only a plain one".to_owned();
    }
    why.replacen("a field has", &format!("`{}` has", again.path()), 1)
}

/// serde quotes the value that it did not expect, and counts lines from the object's start.
fn without_payload(error: &str) -> String {
    let error = error.rsplit_once(" at line ").map_or(error, |(error, _)| error);
    match error.rsplit_once(", expected ") {
        Some((what, _)) if what.starts_with("unknown field") => what.chars().take(80).collect(),
        Some((_, expected)) => format!("a field has the wrong type; expected {expected}"),
        None => error.to_owned(),
    }
}

struct Batcher<'a, F> {
    /// `None` for stdin.
    table: Option<TableFile<'a>>,
    stdin: Origin,
    batch: Batch,
    deliver: F,
}

impl<'a, F: FnMut(Batch)> Batcher<'a, F> {
    fn new(table: Option<TableFile<'a>>, deliver: F) -> Self {
        Self { table, stdin: Origin::stdin(), batch: Batch::new(Origin::stdin()), deliver }
    }

    fn push_line(&mut self, line: i64, value: &[u8]) {
        if self.batch.is_full() {
            self.flush();
        }
        self.batch.push(line, None, None, Some(value), []);
    }

    fn push_record(&mut self, line: i64, record: &Parsed) {
        let topic: Topic = record.topic.clone().unwrap_or_else(|| self.stdin.topic.clone());
        let origin = Origin { topic, partition: record.partition, partition_count: None };
        if self.batch.is_full() || *self.batch.origin() != origin {
            self.flush();
            self.batch = Batch::new(origin);
        }
        let headers = record.headers.iter().map(|(name, value)| Header { name, value: value.as_deref() });
        self.batch.push(
            record.offset.unwrap_or(line),
            record.timestamp,
            record.key.as_deref(),
            record.value.as_deref(),
            headers,
        );
    }

    fn flush(&mut self) {
        if !self.batch.is_empty() {
            let next = Batch::new(self.batch.origin().clone());
            (self.deliver)(std::mem::replace(&mut self.batch, next));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values(input: &[u8], format: Format) -> (Vec<(i64, String)>, Option<String>) {
        let mut values = Vec::new();
        let result = read(input, format, &Limits::default(), &|| false, |batch| {
            let records = (0..batch.len()).map(|index| batch.record(index));
            values.extend(
                records
                    .map(|record| (record.offset, String::from_utf8_lossy(record.value().unwrap_or(b"null")).into())),
            );
        });
        (values, result.err().map(|problem| format!("{}: {}", problem.place.unwrap(), problem.message)))
    }

    #[test]
    fn lines_are_read_as_people_save_them() {
        let (values, error) = values("\u{feff}a\r\n\r\n  \n b \nc".as_bytes(), Format::Lines);
        assert_eq!((values, error), (vec![(0, "a".into()), (3, " b ".into()), (4, "c".into())], None));
    }

    #[test]
    fn a_record_may_span_lines_or_share_one() {
        let (values, error) = values(
            b"{\n \"value\": \"a\",\n \"headers\": [{\"key\":\"h\"}\n]\n}\n{\"value\":null} {\"payload\":\"c\"}",
            Format::Records,
        );
        assert_eq!((values, error), (vec![(0, "a".into()), (5, "null".into()), (5, "c".into())], None));
    }

    #[test]
    fn brackets_in_text_and_blank_lines_do_not_end_a_record() {
        let input = format!(
            "{{\"key\":\"}}\\\"\",{0}\"headers\":[{{\"key\":\"h\"}}{0}],\"value\":\"{{\"}}\n",
            "\n".repeat(100_000)
        );
        assert_eq!(
            values(input.repeat(2).as_bytes(), Format::Records),
            (vec![(0, "{".into()), (200_001, "{".into())], None)
        );
    }

    #[test]
    fn a_bad_record_is_named_by_its_line_after_the_good_ones_are_delivered() {
        for (bad, why) in [
            (r#"{"vaule":"x"}"#, "unknown field `vaule`"),
            (r#"{"key":"k"}"#, "it has no `value`; a tombstone says `\"value\": null`"),
            (r#"{"value":"x","offset":"secret"}"#, "`offset` has the wrong type; expected i64"),
            (r#"{"value":"x""#, "EOF while parsing an object"),
            (r#",{"value":"x"}"#, "it has a comma outside its braces"),
            ("\u{feff}{}", "it starts with a byte-order mark"),
            ("null", "it is not a JSON object"),
            (r#"[{"value":"x"}]"#, "it is a JSON array, and not an object"),
            ("{\"value\":\u{a0}\"x\"}", "it has a no-break space where JSON takes only a plain one"),
        ] {
            let (values, error) = values(format!("{{\"value\":\"a\"}}\n{bad}\n").as_bytes(), Format::Records);
            assert_eq!((values.len(), error), (1, Some(format!("stdin:2: this is not a record: {why}"))));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn no_text_vanishes_without_a_record_or_an_error(text in r#"(\{|\}|"value"|"headers"|:|,|null|\[|\]|"x"|\n|\r| ){1,12}"#) {
            let (values, error) = values(text.as_bytes(), Format::Records);
            prop_assert_eq!(values.is_empty() && error.is_none(), text.trim().is_empty());
        }
    }
}
