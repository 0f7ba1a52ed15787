//! Compares what arrived with the numbered records that were written.

use crate::{Broker, Record, numbered};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Audit {
    pub lost: u64,
    pub duplicated: u64,
    /// First appearances that come after a later record of their partition.
    pub reordered: u64,
    pub altered: u64,
}

impl Audit {
    pub const CLEAN: Self = Self { lost: 0, duplicated: 0, reordered: 0, altered: 0 };

    /// Expects the first `count` records, unchanged.
    pub fn of(broker: &Broker, topic: &str, count: u64) -> Self {
        Self::of_some(broker, topic, count, |_| true, |record| record)
    }

    /// Expects those that are `wanted`, unchanged once `undo` has taken a module's changes back.
    pub fn of_some(
        broker: &Broker,
        topic: &str,
        count: u64,
        wanted: impl Fn(u64) -> bool,
        mut undo: impl FnMut(Record) -> Record,
    ) -> Self {
        let mut tally = Tally::new(count, broker.partition_count(topic), &wanted);
        broker.visit(topic, |record| tally.add(&undo(record)));
        tally.audit
    }
}

struct Tally {
    audit: Audit,
    /// `None` for a record that should not come.
    seen: Vec<Option<bool>>,
    latest: Vec<Option<u64>>,
}

impl Tally {
    fn new(count: u64, partitions: i32, wanted: impl Fn(u64) -> bool) -> Self {
        let seen: Vec<_> = (0..count).map(|number| wanted(number).then_some(false)).collect();
        let audit = Audit { lost: seen.iter().flatten().count() as u64, ..Audit::CLEAN };
        Self { audit, seen, latest: vec![None; partitions as usize] }
    }

    fn add(&mut self, record: &Record) {
        let number = record.texts_of("number").first().and_then(|number| number.parse::<u64>().ok());
        let Some((number, Some(seen))) = number.and_then(|number| Some((number, self.seen.get_mut(number as usize)?)))
        else {
            return self.audit.altered += 1;
        };
        self.audit.altered += u64::from(*record != numbered(number, self.latest.len() as i32));
        if std::mem::replace(seen, true) {
            return self.audit.duplicated += 1;
        }
        self.audit.lost -= 1;
        let latest = &mut self.latest[record.partition as usize];
        self.audit.reordered += u64::from(*latest > Some(number));
        *latest = (*latest).max(Some(number));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_planted_fault_is_caught() {
        let audit = |records: &[Record]| {
            let mut tally = Tally::new(3, 1, |_| true);
            records.iter().for_each(|record| tally.add(record));
            tally.audit
        };
        let record = |number| numbered(number, 1);

        assert_eq!(audit(&[0, 1, 2].map(record)), Audit::CLEAN);
        assert_eq!(audit(&[0, 2].map(record)), Audit { lost: 1, ..Audit::CLEAN });
        assert_eq!(audit(&[0, 1, 0, 2].map(record)), Audit { duplicated: 1, ..Audit::CLEAN });
        assert_eq!(audit(&[0, 2, 1].map(record)), Audit { reordered: 1, ..Audit::CLEAN });
        assert_eq!(audit(&[record(0), record(1).at(5), record(2)]), Audit { altered: 1, ..Audit::CLEAN });
    }
}
