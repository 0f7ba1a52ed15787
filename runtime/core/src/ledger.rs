//! Decides where one partition may safely resume.
//!
//! Writes are acknowledged in any order, yet a group stores a single offset for each partition. It must not pass
//! the oldest record that still has a copy outstanding. Offsets are not consecutive: compaction and transaction
//! markers leave holes.

use std::collections::BTreeMap;

/// The first offset that a restart must read. Only the ledger makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResumeAt(i64);

impl ResumeAt {
    pub fn offset(self) -> i64 {
        self.0
    }
}

/// Outstanding copies. It is not `Clone`, so each settles at most once.
#[must_use = "until it is settled, it holds back its partition"]
#[derive(Debug)]
pub struct Pending {
    offset: i64,
    copies: usize,
}

impl Pending {
    /// Both parts hold the partition at the same offset.
    pub fn split_off(&mut self, copies: usize) -> Self {
        self.copies -= copies;
        Self { offset: self.offset, copies }
    }
}

#[derive(Default)]
pub struct Ledger {
    /// How many copies hold the partition at each offset.
    pending: BTreeMap<i64, usize>,
    /// The offset after the last record that was routed.
    next: Option<i64>,
    /// The first record that was given up.
    stop: Option<i64>,
}

impl Ledger {
    /// Enters copies, of which none is of a record before `offset`.
    pub fn admit(&mut self, offset: i64, copies: usize) -> Pending {
        *self.pending.entry(offset).or_default() += copies;
        Pending { offset, copies }
    }

    /// Every record before `offset` is routed, and its copies are admitted.
    pub fn reach(&mut self, offset: i64) {
        self.next = self.next.max(Some(offset));
    }

    /// The log has begun anew, which is the one time that a partition goes back.
    pub fn restart(&mut self, offset: i64) {
        self.next = Some(offset);
    }

    pub fn settle(&mut self, pending: Pending) {
        if let Some(copies) = self.pending.get_mut(&pending.offset) {
            *copies -= pending.copies;
            if *copies == 0 {
                self.pending.remove(&pending.offset);
            }
        }
    }

    /// The record at `offset` will never be written, so the next run must read it and all that follow.
    pub fn stop_at(&mut self, offset: i64) {
        self.stop = Some(self.stop.map_or(offset, |stop| stop.min(offset)));
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// What may be committed now. `None` until the partition has shown an offset.
    pub fn resume_at(&self) -> Option<ResumeAt> {
        let ResumeAt(routed) = self.resume_at_once_written()?;
        match self.pending.first_key_value() {
            Some((&oldest, _)) => Some(ResumeAt(routed.min(oldest))),
            None => Some(ResumeAt(routed)),
        }
    }

    /// What a transaction may commit, if it holds every outstanding copy.
    pub fn resume_at_once_written(&self) -> Option<ResumeAt> {
        let next = self.next?;
        Some(ResumeAt(self.stop.map_or(next, |stop| stop.min(next))))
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
        let one = ledger.admit(1, 1);
        let two = ledger.admit(2, 1);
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

    #[test]
    fn a_record_that_was_given_up_is_read_again_although_nothing_is_pending() {
        let mut ledger = Ledger::default();
        ledger.reach(9);
        ledger.stop_at(5);
        ledger.stop_at(7);

        assert_eq!([ledger.resume_at(), ledger.resume_at_once_written()], [Some(ResumeAt(5)); 2]);
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn the_resume_point_is_always_the_oldest_offset_that_a_copy_holds(
            steps in vec((0..5u8, 1..4i64, any::<usize>()), 1..200)
        ) {
            let mut ledger = Ledger::default();
            let mut outstanding: Vec<Pending> = Vec::new();
            let mut next = 40;
            ledger.reach(next);

            for (step, gap, pick) in steps {
                let before = ledger.resume_at().unwrap().offset();
                match (step, pick.checked_rem(outstanding.len())) {
                    (0, _) => next += gap,
                    (1, Some(pick)) if outstanding[pick].copies > 1 => {
                        let part = outstanding[pick].split_off(1);
                        outstanding.push(part);
                    }
                    (2 | 3, Some(pick)) => ledger.settle(outstanding.swap_remove(pick)),
                    _ => {
                        outstanding.push(ledger.admit(next, gap as usize));
                        next += gap;
                    }
                }
                ledger.reach(next);
                let oldest = outstanding.iter().map(|pending| pending.offset).min().unwrap_or(next);
                prop_assert_eq!(ledger.resume_at(), Some(ResumeAt(oldest)));
                prop_assert!(oldest >= before);
            }

            for pending in outstanding {
                ledger.settle(pending);
            }
            prop_assert_eq!((ledger.resume_at(), ledger.has_pending()), (Some(ResumeAt(next)), false));
        }
    }
}
