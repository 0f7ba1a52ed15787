//! Sizes the calls into a module, so that an honest but slow one stays far inside its time limit.

use std::time::Duration;

/// Longer calls would delay commits and rebalances, and gain nothing.
const LONGEST_AIM: Duration = Duration::from_millis(50);
const CALLS_TO_FORGIVE: u32 = 1000;

pub struct Pace {
    aim: Duration,
    size: usize,
    most: usize,
    /// Lower than `most` after a batch failed whose records all passed alone.
    ceiling: usize,
    good_calls: u32,
}

impl Pace {
    pub fn new(time_limit: Duration, most: usize) -> Self {
        Self { aim: (time_limit / 8).min(LONGEST_AIM), size: 1, most, ceiling: most, good_calls: 0 }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn observe(&mut self, count: usize, took: Duration) {
        self.good_calls += 1;
        if self.good_calls == CALLS_TO_FORGIVE {
            (self.good_calls, self.ceiling) = (0, (self.ceiling * 2).min(self.most));
        }
        let fitting = (self.aim.as_nanos() * count as u128 / took.as_nanos().max(1)).min(self.ceiling as u128);
        self.size = (fitting as usize).min(self.size.max(count * 4)).max(1);
    }

    /// A batch of `count` was too much for the module.
    pub fn back_off(&mut self, count: usize) {
        (self.good_calls, self.ceiling) = (0, (count / 2).max(1));
        self.size = self.size.min(self.ceiling);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(pace: &mut Pace, each: Duration) -> [usize; 7] {
        [(); 7].map(|()| {
            let size = pace.size();
            pace.observe(size, each * size as u32);
            size
        })
    }

    #[test]
    fn calls_grow_only_as_far_as_the_module_is_fast() {
        let pace = || Pace::new(Duration::from_secs(1), 1024);
        assert_eq!(sizes(&mut pace(), Duration::from_micros(1)), [1, 4, 16, 64, 256, 1024, 1024]);
        assert_eq!(sizes(&mut pace(), Duration::from_millis(5)), [1, 4, 10, 10, 10, 10, 10]);
        assert_eq!(sizes(&mut pace(), Duration::from_millis(500)), [1; 7]);
    }

    #[test]
    fn a_size_that_failed_is_not_tried_again_soon() {
        let mut pace = Pace::new(Duration::from_secs(1), 1024);
        pace.back_off(64);
        assert_eq!(sizes(&mut pace, Duration::from_micros(1)), [1, 4, 16, 32, 32, 32, 32]);
    }
}
