//! Decides where one partition may safely resume.
//!
//! Writes are acknowledged in any order, yet a group stores a single offset for
//! each partition. It must not pass the oldest record that still has a copy
//! outstanding. Offsets are not consecutive: compaction and transaction markers
//! leave holes.

use std::collections::VecDeque;

/// The first offset that a restart must read. Only the ledger makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResumeAt(i64);

impl ResumeAt {
    pub fn offset(self) -> i64 {
        self.0
    }
}

/// One outstanding copy. It is not `Clone`, so it settles at most once.
#[must_use = "until it is settled, it holds back its partition"]
#[derive(Debug)]
pub struct Pending {
    sequence: u64,
}

impl Pending {
    /// Its record's place among those of the same ledger.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }
}

struct Open {
    offset: i64,
    copies: u32,
}

#[derive(Default)]
pub struct Ledger {
    open: VecDeque<Open>,
    /// The sequence number of the front of `open`.
    first: u64,
    next: Option<i64>,
    /// The first record that will never settle.
    stop: Option<i64>,
}

impl Ledger {
    /// Enters a record that has something to write. Records come in offset order.
    pub fn admit(&mut self, offset: i64) -> Pending {
        self.open.push_back(Open { offset, copies: 1 });
        self.reach(offset.saturating_add(1));
        Pending { sequence: self.first + self.open.len() as u64 - 1 }
    }

    /// One more copy of the same record.
    pub fn split(&mut self, pending: &Pending) -> Pending {
        self.entry(pending).copies += 1;
        Pending { sequence: pending.sequence }
    }

    /// Nothing before `offset` is left to admit.
    pub fn reach(&mut self, offset: i64) {
        self.next = self.next.max(Some(offset));
    }

    pub fn settle(&mut self, pending: Pending) {
        self.entry(&pending).copies -= 1;
        while self.open.pop_front_if(|open| open.copies == 0).is_some() {
            self.first += 1;
        }
        // Partitions are read in bursts, and each would keep the room for its largest.
        if self.open.is_empty() && self.open.capacity() > 1024 {
            self.open = VecDeque::new();
        }
    }

    /// `None` until the partition has shown an offset.
    pub fn resume_at(&self) -> Option<ResumeAt> {
        self.open.front().map(|open| open.offset).or(self.next).map(ResumeAt)
    }

    /// This record and those after it are given up, and the next run must read them.
    pub fn stop_at(&mut self, offset: i64) {
        self.stop = Some(self.stop.map_or(offset, |stop| stop.min(offset)));
    }

    pub fn has_given_up(&self, offset: i64) -> bool {
        self.stop.is_some_and(|stop| offset >= stop)
    }

    /// Where to resume once every outstanding copy is written: what a transaction that holds them all commits.
    pub fn horizon(&self) -> Option<ResumeAt> {
        self.stop.or(self.next).map(ResumeAt)
    }

    /// Grows for as long as one stuck copy keeps later, settled ones on the books.
    pub fn memory(&self) -> usize {
        self.open.len() * size_of::<Open>()
    }

    fn entry(&mut self, pending: &Pending) -> &mut Open {
        &mut self.open[(pending.sequence - self.first) as usize]
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_unanswered_write_holds_the_commit_although_a_later_record_was_discarded() {
        let mut ledger = Ledger::default();
        let one = ledger.admit(1);
        let two = ledger.admit(2);
        ledger.reach(4);

        ledger.settle(one);
        assert_eq!(ledger.resume_at(), Some(ResumeAt(2)));
        ledger.settle(two);
        assert_eq!(ledger.resume_at(), Some(ResumeAt(4)));
    }

    #[test]
    fn a_partition_that_showed_no_offset_commits_none() {
        assert_eq!(Ledger::default().resume_at(), None);
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn the_resume_point_is_always_the_oldest_unfinished_record(
            steps in vec((0..5u8, 1..4i64, any::<usize>()), 1..200)
        ) {
            let mut ledger = Ledger::default();
            let mut outstanding: Vec<(i64, Pending)> = Vec::new();
            let mut next = 40;
            ledger.reach(next);

            for (step, gap, pick) in steps {
                let before = ledger.resume_at().unwrap().offset();
                let pick = pick.checked_rem(outstanding.len());
                match (step, pick) {
                    (0, _) => {
                        next += gap;
                        ledger.reach(next);
                    }
                    (1, Some(pick)) => {
                        let copy = ledger.split(&outstanding[pick].1);
                        outstanding.push((outstanding[pick].0, copy));
                    }
                    (2 | 3, Some(pick)) => ledger.settle(outstanding.swap_remove(pick).1),
                    _ => {
                        next += gap;
                        outstanding.push((next - 1, ledger.admit(next - 1)));
                    }
                }
                let oldest = outstanding.iter().map(|(offset, _)| *offset).min().unwrap_or(next);
                prop_assert_eq!(ledger.resume_at(), Some(ResumeAt(oldest)));
                prop_assert!(oldest >= before);
            }

            outstanding.into_iter().for_each(|(_, pending)| ledger.settle(pending));
            prop_assert_eq!((ledger.resume_at(), ledger.memory()), (Some(ResumeAt(next)), 0));
        }
    }
}
