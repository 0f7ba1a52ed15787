//! The contract's `fields` interface. The finder is the Rust SDK's, so every language gets the same answers.

use std::ops::Range;
use std::sync::Arc;

use wasm_router_sdk::Record;
use wasmtime::{Result, ensure, format_err};

use super::bindings::types::Failure;
use super::bindings::{batching, fields};
use super::exchange::take_bytes;
use super::host::State;

/// Later questions about a batch are answered for one message. Else a module that makes up a path for each
/// record would have the whole batch read for each.
const MOST_WHOLE_ANSWERS: u32 = 32;

/// The batch that `process` is working on.
pub struct InHand {
    batch: Arc<batching::Batch>,
    /// Empty until the module asks.
    places: Vec<Place>,
    answers: u32,
}

/// Where a message is in the batch's data.
struct Place {
    start: usize,
    value: Option<Range<usize>>,
}

impl InHand {
    pub fn new(batch: &Arc<batching::Batch>) -> Self {
        Self { batch: Arc::clone(batch), places: Vec::new(), answers: 0 }
    }

    pub fn layout(&self) -> Vec<u8> {
        let numbers = |Place { start, value }: &Place| [*start as i32, value.as_ref().map_or(-1, |it| it.len() as i32)];
        self.places.iter().flat_map(numbers).flat_map(i32::to_le_bytes).collect()
    }
}

fn places(data: &[u8]) -> impl Iterator<Item = Place> {
    const BEFORE_KEY: usize = 24;
    let mut rest = data;
    std::iter::from_fn(move || {
        let start = data.len() - rest.len();
        rest = rest.get(BEFORE_KEY..)?;
        let (_key, value) = (take_bytes(&mut rest)?, take_bytes(&mut rest)?);
        let end = data.len() - rest.len();
        let _headers = take_bytes(&mut rest)?;
        Some(Place { start, value: value.map(|value| end - value.len()..end) })
    })
}

impl State {
    pub fn batch_in_hand(&mut self) -> Result<&mut InHand> {
        let in_hand = self.in_hand.as_mut().ok_or_else(|| format_err!("it asks about a batch outside `process`"))?;
        if in_hand.places.is_empty() {
            in_hand.places.extend(places(&in_hand.batch.data));
        }
        Ok(in_hand)
    }
}

impl fields::Host for State {
    fn find(&mut self, json: Vec<u8>, path: Vec<String>) -> Result<Result<Option<String>, Failure>> {
        let path: Vec<_> = path.iter().map(String::as_str).collect();
        Ok(match Record::new(&json).field_at(&path) {
            Ok(field) => Ok(field.raw().map(str::to_owned)),
            Err(error) => Err(Failure { message: format!("{error:#}") }),
        })
    }

    fn find_many(&mut self, path: Vec<String>, first: u32) -> Result<String> {
        let (InHand { batch, places, answers }, first) = (self.batch_in_hand()?, first as usize);
        ensure!(first < places.len(), "it asks about message {first} of a batch of {}", places.len());
        let end = if *answers < MOST_WHOLE_ANSWERS { places.len() } else { first + 1 };
        *answers = answers.saturating_add(1);
        let (path, mut answer) = (path.iter().map(String::as_str).collect::<Vec<_>>(), String::new());
        for Place { value, .. } in &places[first..end] {
            if let Some(value) = value {
                match Record::new(&batch.data[value.clone()]).field_at(&path) {
                    Ok(field) => answer.push_str(field.raw().unwrap_or_default()),
                    Err(error) => answer.push_str(&format!("!{error:#}").replace('\0', "\u{fffd}")),
                }
            }
            answer.push('\0');
        }
        answer.pop();
        Ok(answer)
    }

    fn unescape(&mut self, json: String) -> Result<Option<String>> {
        Ok(Record::new(&json).field_at(&[]).ok().and_then(|field| field.as_str().map(str::to_owned)))
    }
}
