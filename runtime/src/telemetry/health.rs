//! Whether each worker can make progress.

use parking_lot::Mutex;

pub struct Health {
    troubles: Mutex<Vec<Option<String>>>,
}

impl Health {
    pub fn new(workers: usize) -> Self {
        Self { troubles: Mutex::new(vec![Some("starting".to_owned()); workers]) }
    }

    pub fn set(&self, worker: usize, trouble: Option<String>) {
        self.troubles.lock()[worker] = trouble;
    }

    /// Empty when the router is ready.
    pub fn troubles(&self) -> Vec<String> {
        let mut troubles: Vec<_> = self.troubles.lock().iter().flatten().cloned().collect();
        troubles.dedup();
        troubles
    }
}
