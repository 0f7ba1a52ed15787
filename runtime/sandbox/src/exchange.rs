//! Converts records to the contract's two forms, and its verdicts back.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::{Buf, Bytes};
use foldhash::{HashMap, HashSet};
use router_core::{Acknowledgement, Cause, Changes, Drafts, Edit, Header, Hook, Placement, Position, Topic, Verdict};

use super::Services;
use super::bindings::{acknowledging, batching, types};

pub fn hook(hook: Hook) -> batching::Hook {
    match hook {
        Hook::OnConsume => batching::Hook::OnConsume,
        Hook::Route => batching::Hook::Route,
        Hook::OnSend => batching::Hook::OnSend,
        Hook::OnAcknowledgement => batching::Hook::OnAcknowledgement,
        Hook::OnCommit => batching::Hook::OnCommit,
    }
}

fn named_partition(placement: Option<&Placement>) -> Option<i32> {
    match placement? {
        Placement::Number(number) => Some(*number),
        Placement::ByHashOf(_) | Placement::Any => None,
    }
}

/// A small call stays in the processor's cache, but each topic that it forwards to costs as much as a record or two.
pub fn call_bytes(forwards: usize) -> usize {
    (forwards * (16 << 10)).clamp(128 << 10, 1 << 20)
}

/// Packs the first drafts into `data`, until that has `full` bytes.
pub fn pack(drafts: Drafts<'_>, mut data: Vec<u8>, full: usize) -> batching::Batch {
    let mut destinations: Vec<&Topic> = drafts.default_topic.into_iter().collect();
    let default = destinations.len() as i32 - 1;
    let mut count = 0;
    data.clear();
    for draft in drafts.drafts {
        let destination = draft.topic().map_or(default, |topic| {
            let known = destinations.iter().rposition(|known| *known == topic);
            known.unwrap_or_else(|| {
                destinations.push(topic);
                destinations.len() - 1
            }) as i32
        });
        let view = draft.view(drafts.batch);
        data.extend_from_slice(&view.record.offset.to_le_bytes());
        data.extend_from_slice(&view.timestamp().unwrap_or(-1).to_le_bytes());
        data.extend_from_slice(&destination.to_le_bytes());
        data.extend_from_slice(&named_partition(view.placement()).unwrap_or(-1).to_le_bytes());
        if view.changes.is_some_and(Changes::touches_content) {
            let (key, value, headers) = view.parts();
            pack_content(key, value, headers, &mut data);
        } else {
            let (key, value, headers) = view.record.parts();
            pack_content(key, value, headers, &mut data);
        }
        count += 1;
        if data.len() >= full {
            break;
        }
    }
    let origin = drafts.batch.origin();
    batching::Batch {
        topic: origin.topic.to_string(),
        partition: origin.partition.unwrap_or(0),
        destinations: destinations.into_iter().map(Topic::to_string).collect(),
        count,
        data,
    }
}

/// The first draft, in the typed form.
pub fn message(drafts: Drafts<'_>) -> types::Message {
    let draft = &drafts.drafts[0];
    let view = draft.view(drafts.batch);
    let headers = view.headers().map(|header| types::Header {
        name: String::from_utf8_lossy(header.name).into_owned(),
        value: header.value.map(<[u8]>::to_vec),
    });
    types::Message {
        source: position(&drafts.batch.position(draft.record)),
        destination: view.topic().or(drafts.default_topic).map(Topic::to_string),
        partition: named_partition(view.placement()),
        timestamp: view.timestamp(),
        key: view.key().map(<[u8]>::to_vec),
        value: view.value().map(<[u8]>::to_vec),
        headers: headers.collect(),
    }
}

#[inline]
fn pack_content<'a>(
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: impl Iterator<Item = Header<'a>>,
    data: &mut Vec<u8>,
) {
    put_bytes(data, key);
    put_bytes(data, value);
    data.extend_from_slice(&[0; 4]);
    let start = data.len();
    for Header { name, value } in headers {
        if name.is_ascii() {
            put_bytes(data, Some(name));
        } else {
            put_bytes(data, Some(String::from_utf8_lossy(name).as_bytes()));
        }
        put_bytes(data, value);
    }
    let length = (data.len() - start) as i32;
    data[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

/// Appends the contract's `bytes`: a length, -1 for none, then the content.
#[inline]
pub fn put_bytes(data: &mut Vec<u8>, bytes: Option<&[u8]>) {
    data.extend_from_slice(&bytes.map_or(-1, |bytes| bytes.len() as i32).to_le_bytes());
    data.extend_from_slice(bytes.unwrap_or_default());
}

/// Takes the contract's `bytes` from the front. The outer `None` means that they are cut short.
#[inline]
pub fn take_bytes<'a>(data: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match data.try_get_i32_le().ok()? {
        -1 => Some(None),
        length => data.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

/// An answer about many keys ends once it is longer than this.
pub const FULL_ANSWER: usize = 4 << 20;

/// The keys of `lookup-many` and `get-many`.
pub fn keys(packed: &[u8]) -> wasmtime::Result<impl Iterator<Item = &[u8]>> {
    let mut rest = packed;
    while !rest.is_empty() {
        wasmtime::ensure!(take_bytes(&mut rest).flatten().is_some(), "its keys are not packed as the contract says");
    }
    rest = packed;
    Ok(std::iter::from_fn(move || take_bytes(&mut rest).flatten()))
}

pub fn position(position: &Position) -> types::Position {
    types::Position { topic: position.topic.to_string(), partition: position.partition, offset: position.offset }
}

pub fn acknowledgement(given: &Acknowledgement) -> acknowledging::Acknowledgement {
    acknowledging::Acknowledgement {
        source: position(&given.source),
        topic: given.topic.to_string(),
        partition: given.partition,
        offset: given.offset,
        timestamp: given.timestamp,
        key_size: given.key_size,
        value_size: given.value_size,
        error: given.error.clone(),
    }
}

/// How many are remembered before all are forgotten.
const MOST_TOPICS: usize = 4096;

/// The topics that a module has lately forwarded to. Equal ones then share their text, and compare by its address.
pub struct Topics {
    known: HashSet<Topic>,
    services: Services,
}

impl Topics {
    pub fn new(services: &Services) -> Self {
        Self { known: HashSet::default(), services: services.clone() }
    }

    fn named(&mut self, name: &str) -> Result<Topic, String> {
        if let Some(known) = self.known.get(name) {
            return Ok(known.clone());
        }
        if self.known.len() >= MOST_TOPICS {
            self.known.clear();
        }
        let topic = self.services.destination(name).map_err(|invalid| invalid.to_string())?;
        self.known.insert(topic.clone());
        Ok(topic)
    }
}

/// All copies that only have this topic share one set of changes, which so stays in the processor's cache.
fn forward_to(topic: Topic) -> Rc<Changes> {
    thread_local! {
        // An instance cannot hold them, because it is made on another thread than its worker's.
        static FORWARDS: RefCell<HashMap<Topic, Rc<Changes>>> = RefCell::default();
    }
    FORWARDS.with_borrow_mut(|forwards| {
        if forwards.len() > MOST_TOPICS {
            forwards.clear();
        }
        let new = |topic: &Topic| Rc::new(Changes::from_iter([Edit::Topic(topic.clone())]));
        Rc::clone(forwards.entry(topic).or_insert_with_key(new))
    })
}

pub fn verdict(outcome: Result<types::Verdict, types::Failure>, topics: &mut Topics) -> Verdict {
    let converted = match outcome {
        Ok(types::Verdict::Keep) => return Verdict::Keep,
        Ok(types::Verdict::Discard) => return Verdict::Discard,
        Ok(types::Verdict::DeadLetter(reason)) => return Verdict::fail(Cause::Verdict, &reason),
        Err(failure) => return Verdict::fail(Cause::Error, &failure.message),
        Ok(types::Verdict::Forward(topic)) => topics.named(&topic).map(forward_to).map(Verdict::Edit),
        Ok(types::Verdict::Emit(mut copies)) if copies.len() == 1 => {
            changes(copies.remove(0), topics).map(Verdict::Edit)
        }
        Ok(types::Verdict::Emit(copies)) => {
            copies.into_iter().map(|edits| changes(edits, topics)).collect::<Result<_, _>>().map(Verdict::Emit)
        }
    };
    converted.unwrap_or_else(|error| Verdict::fail(Cause::InvalidVerdict, &error))
}

fn changes(edits: Vec<types::Edit>, topics: &mut Topics) -> Result<Rc<Changes>, String> {
    // Folding is quadratic in the headers that are added and removed.
    const MAX_EDITS: usize = 4096;
    if edits.len() > MAX_EDITS {
        return Err(format!("one copy has {} edits, and {MAX_EDITS} are allowed", edits.len()));
    }
    edits.into_iter().map(|given| edit(given, topics)).collect::<Result<Changes, String>>().map(Rc::new)
}

fn edit(edit: types::Edit, topics: &mut Topics) -> Result<Edit, String> {
    Ok(match edit {
        types::Edit::Topic(name) => Edit::Topic(topics.named(&name)?),
        types::Edit::Partition(number @ ..0) => return Err(format!("the partition {number} is negative")),
        types::Edit::Partition(number) => Edit::Place(Placement::Number(number)),
        types::Edit::PartitionBy(bytes) => Edit::Place(Placement::ByHashOf(bytes.into())),
        types::Edit::AnyPartition => Edit::Place(Placement::Any),
        types::Edit::Timestamp(timestamp @ ..0) => return Err(format!("the timestamp {timestamp} is negative")),
        types::Edit::Timestamp(timestamp) => Edit::Timestamp(timestamp),
        types::Edit::Key(bytes) => Edit::Key(Some(bytes.into())),
        types::Edit::KeyText(text) => Edit::Key(Some(text.into())),
        types::Edit::ClearKey => Edit::Key(None),
        types::Edit::Value(bytes) => Edit::Value(Some(bytes.into())),
        types::Edit::ValueText(text) => Edit::Value(Some(text.into())),
        types::Edit::ClearValue => Edit::Value(None),
        types::Edit::AddHeader(header) => Edit::AddHeader(header.name.into(), header.value.map(Bytes::from)),
        types::Edit::AddHeaderText((name, text)) => Edit::AddHeader(name.into(), Some(text.into())),
        types::Edit::RemoveHeader(name) => Edit::RemoveHeader(name.into()),
    })
}
