//! Counts a new version's records, and says when it has failed too many of them.

use crate::Reload;

/// The error rate is taken over at least this many records, so that one early error does not decide.
const FEWEST_RECORDS: u64 = 20;

/// What a version made of one record, beside the version before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Passed,
    /// The older version fails it too.
    Excused,
    Failed {
        stops_router: bool,
    },
}

#[derive(Clone, Copy, Default)]
pub struct Probation {
    pub records_left: u64,
    /// Those that were not excused.
    compared: u64,
    failed: u64,
}

impl Probation {
    pub fn new(settings: &Reload) -> Self {
        Self { records_left: settings.probation, ..Self::default() }
    }

    /// Returns false if this record is one too many, and then does not count it.
    pub fn admit(&mut self, mark: Mark, settings: &Reload) -> bool {
        if self.records_left == 0 {
            return true;
        }
        if let Mark::Failed { stops_router } = mark {
            let records = (self.compared + 1).max(FEWEST_RECORDS.min(settings.probation));
            if stops_router || (self.failed + 1) as f64 > settings.max_error_rate * records as f64 {
                return false;
            }
            self.failed += 1;
        }
        self.compared += u64::from(mark != Mark::Excused);
        self.records_left -= 1;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILED: Mark = Mark::Failed { stops_router: false };

    /// How many records of an endless repeat of `marks` come before the rollback.
    fn admitted(max_error_rate: f64, marks: &[Mark]) -> Option<usize> {
        let settings = Reload { max_error_rate, ..Reload::default() };
        let mut probation = Probation::new(&settings);
        marks.iter().cycle().take(2000).position(|&mark| !probation.admit(mark, &settings))
    }

    #[test]
    fn a_version_that_fails_everything_harms_under_twenty_records_at_any_rate() {
        assert_eq!([0.0, 0.5, 0.999].map(|rate| admitted(rate, &[FAILED])), [Some(0), Some(10), Some(19)]);
    }

    #[test]
    fn a_version_at_the_rate_stays_and_one_over_it_goes() {
        assert_eq!(admitted(0.5, &[Mark::Passed, FAILED]), None);
        assert_eq!(admitted(0.5, &[Mark::Passed, FAILED, FAILED]), Some(16));
    }

    #[test]
    fn records_that_both_versions_fail_do_not_hide_a_bad_one() {
        assert_eq!(admitted(0.5, &[Mark::Excused, Mark::Excused, FAILED]), Some(32));
    }

    #[test]
    fn one_error_is_enough_if_it_would_stop_the_router() {
        assert_eq!(admitted(0.5, &[Mark::Passed, Mark::Failed { stops_router: true }]), Some(1));
    }
}
