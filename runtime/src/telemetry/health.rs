//! Whether each worker can make progress, and what else keeps the router from being ready.

use std::collections::BTreeMap;

use parking_lot::Mutex;

pub struct Health {
    troubles: Mutex<Vec<Option<String>>>,
    /// By their subjects.
    notes: Mutex<BTreeMap<String, String>>,
}

impl Health {
    pub fn new(workers: usize) -> Self {
        Self { troubles: Mutex::new(vec![Some("starting".to_owned()); workers]), notes: Mutex::default() }
    }

    pub fn set(&self, worker: usize, trouble: Option<String>) {
        self.troubles.lock()[worker] = trouble;
    }

    /// For something other than a worker.
    pub fn note(&self, subject: &str, trouble: Option<String>) {
        match trouble {
            Some(trouble) => self.notes.lock().insert(subject.to_owned(), trouble),
            None => self.notes.lock().remove(subject),
        };
    }

    /// Empty when the router is ready.
    pub fn troubles(&self) -> Vec<String> {
        let mut troubles: Vec<_> = self.troubles.lock().iter().flatten().cloned().collect();
        troubles.dedup();
        troubles.extend(self.notes.lock().values().cloned());
        troubles
    }
}
