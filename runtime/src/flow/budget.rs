//! Counts the bytes that a worker holds, so that it stops reading before memory grows.

use std::cell::Cell;
use std::rc::Rc;

pub struct Budget {
    used: Rc<Cell<usize>>,
    limit: usize,
}

/// Bytes that count against a budget until this is dropped.
pub struct Charge {
    used: Rc<Cell<usize>>,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { used: Rc::default(), limit }
    }

    /// Never refuses: a record that is larger than the whole budget must still get through.
    pub fn charge(&self, bytes: usize) -> Charge {
        Charge::new(&self.used, bytes)
    }

    pub fn used(&self) -> usize {
        self.used.get()
    }

    pub fn is_half_spent(&self) -> bool {
        self.used() >= self.limit / 2
    }

    pub fn is_spent(&self) -> bool {
        self.used() >= self.limit
    }
}

impl Charge {
    fn new(used: &Rc<Cell<usize>>, bytes: usize) -> Self {
        used.update(|used| used + bytes);
        Self { used: Rc::clone(used), bytes }
    }

    /// Another charge against the same budget.
    pub fn another(&self, bytes: usize) -> Self {
        Self::new(&self.used, bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.used.update(|used| used - self.bytes);
    }
}
