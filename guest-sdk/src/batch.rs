//! Unpacks the contract's `batch`, and gathers a hook's verdicts for it.

use std::borrow::Cow;

use elsa::FrozenVec;
use foldhash::HashMap;

use crate::call::{self, Ending};
use crate::{Record, Result, Verdict};

pub struct Decisions {
    pub outcomes: Vec<Result<Verdict, String>>,
    pub choices: Vec<u32>,
}

/// The records that a hook is about to be given, in order.
#[derive(Clone)]
pub struct Records<'a>(pub(crate) Batch<'a>);

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        self.0.take_record()
    }
}

#[derive(Clone)]
pub struct Batch<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub destinations: &'a [String],
    pub count: u32,
    pub data: &'a [u8],
}

impl<'a> Batch<'a> {
    /// Must come before any of the module's own code sees a record.
    pub fn enter(&self) {
        call::begin_batch();
        #[cfg(feature = "codecs")]
        crate::codec::enter_topic(self.topic);
    }

    /// Calls `hook` for each record. Damaged data ends the choices early, which the router treats as a trap.
    pub fn decide(mut self, mut hook: impl FnMut(&Record) -> Result<Verdict>) -> Decisions {
        // Looking further back for an equal outcome would cost more than sending it again.
        const RECENT: usize = 8;
        // After this many outcomes that were all new, the hook is taken to rewrite each record.
        const HOPELESS: usize = 32;
        const USUAL_TOPICS: usize = 128;
        let mut outcomes = vec![Ok(Verdict::Keep), Ok(Verdict::Discard)];
        let mut choices = Vec::with_capacity(self.count as usize);
        let mut forwards = HashMap::with_capacity_and_hasher(USUAL_TOPICS.min(self.count as usize), <_>::default());
        let mut has_shared = false;
        while let Some(record) = self.take_record() {
            call::enter_record(choices.len() as u32);
            let choice = match hook(&record) {
                Ok(Verdict::Keep) => 0,
                Ok(Verdict::Discard) => 1,
                Ok(Verdict::Forward(topic)) => *forwards.entry(topic).or_insert_with(|| {
                    // It gets its topic at the end, which spares a copy of each name.
                    outcomes.push(Ok(Verdict::Keep));
                    outcomes.len() - 1
                }),
                outcome => {
                    if outcome.is_err() {
                        call::end(Ending::RecordFailed);
                    }
                    let outcome = outcome.map_err(|error| format!("{error:#}"));
                    let recent = if has_shared || outcomes.len() - forwards.len() < HOPELESS { RECENT } else { 0 };
                    let equal = (0..outcomes.len()).rev().take(recent).find(|&index| outcomes[index] == outcome);
                    has_shared |= equal.is_some();
                    equal.unwrap_or_else(|| {
                        outcomes.push(outcome);
                        outcomes.len() - 1
                    })
                }
            };
            choices.push(choice as u32);
        }
        call::end(Ending::BatchDone);
        for (topic, index) in forwards {
            outcomes[index] = Ok(Verdict::Forward(topic));
        }
        Decisions { outcomes, choices }
    }

    #[inline(always)]
    fn take_record(&mut self) -> Option<Record<'a>> {
        let data = &mut self.data;
        let offset = i64::from_le_bytes(take(data)?);
        let timestamp = i64::from_le_bytes(take(data)?);
        let destination = usize::try_from(i32::from_le_bytes(take(data)?)).ok();
        let destination_partition = i32::from_le_bytes(take(data)?);
        Some(Record {
            topic: self.topic,
            partition: self.partition,
            offset,
            timestamp: (timestamp != -1).then_some(timestamp),
            destination: destination.and_then(|index| self.destinations.get(index)).map(String::as_str),
            destination_partition: (destination_partition != -1).then_some(destination_partition),
            key: take_bytes(data)?,
            value: take_bytes(data)?,
            headers: Cow::Borrowed(take_bytes(data)?.unwrap_or_default()),
            unescaped: FrozenVec::new(),
        })
    }
}

#[inline(always)]
pub(crate) fn take<const N: usize>(data: &mut &[u8]) -> Option<[u8; N]> {
    let (bytes, rest) = data.split_first_chunk()?;
    *data = rest;
    Some(*bytes)
}

/// The outer `None` is the end of the data, and the inner one is null.
#[inline(always)]
pub(crate) fn take_bytes<'a>(data: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(i32::from_le_bytes(take(data)?)) {
        Ok(length) => data.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

pub(crate) fn put_bytes(data: &mut Vec<u8>, bytes: Option<&[u8]>) {
    data.extend(bytes.map_or(-1, |bytes| bytes.len() as i32).to_le_bytes());
    data.extend(bytes.unwrap_or_default());
}

/// The contract's list of keys.
pub(crate) fn pack_keys(keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut packed = Vec::new();
    for key in keys {
        put_bytes(&mut packed, Some(key.as_ref()));
    }
    packed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pack(values: &[&str]) -> Vec<u8> {
        let mut data = Vec::new();
        for value in values {
            data.extend([0xff; 24]);
            [None, Some(value.as_bytes()), Some(&[])].into_iter().for_each(|bytes| put_bytes(&mut data, bytes));
        }
        data
    }

    fn batch(data: &[u8]) -> Batch<'_> {
        Batch { topic: "t", partition: 0, destinations: &[], count: 3, data }
    }

    #[test]
    fn records_with_the_same_verdict_share_it() {
        let data = pack(&["a", "b", "a"]);
        let decisions = batch(&data).decide(|record| Ok(Verdict::DeadLetter(record.text()?.to_owned())));

        assert_eq!(decisions.choices, [2, 3, 2]);
        assert_eq!(decisions.outcomes[2..], ["a", "b"].map(|why| Ok(Verdict::DeadLetter(why.to_owned()))));
    }

    #[test]
    fn records_for_one_topic_share_a_verdict_however_far_apart_they_are() {
        let topics: Vec<_> = (0..200).map(|number| format!("t{}", number % 100)).collect();
        let data = pack(&topics.iter().map(String::as_str).collect::<Vec<_>>());
        let Decisions { outcomes, choices } = batch(&data).decide(|record| Ok(Verdict::forward(record.text()?)));

        let chosen = choices.iter().map(|&choice| outcomes[choice as usize].clone());
        assert!(chosen.eq(topics.iter().map(|topic| Ok(Verdict::forward(topic)))));
        assert_eq!(outcomes.len(), 102);
    }

    #[test]
    fn a_record_that_is_cut_short_gets_no_verdict() {
        let data = pack(&["abc"]);
        for length in 0..data.len() {
            assert!(batch(&data[..length]).decide(|_| Ok(Verdict::Keep)).choices.is_empty());
        }
    }
}
