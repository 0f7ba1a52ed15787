//! The jobs of a folder, as their keepers report them to signals and to the admin server.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use router_config::{Job, KafkaInput};
use router_core::{Problem, Text};

use super::clashes::shared_group;
use crate::app::admin::JobEntry;
use crate::app::control::Listener;

#[derive(Default)]
pub struct Roster {
    entries: Mutex<BTreeMap<String, JobEntry>>,
    /// The input of each job that is starting or running.
    inputs: Mutex<BTreeMap<String, KafkaInput>>,
    is_stopping: AtomicBool,
    wants_scan: AtomicBool,
    reloads: AtomicU64,
}

impl Roster {
    pub fn entry(&self, name: &str) -> Option<JobEntry> {
        self.entries.lock().get(name).cloned()
    }

    pub fn entries(&self) -> Vec<JobEntry> {
        self.entries.lock().values().cloned().collect()
    }

    pub fn update<T>(&self, name: &str, change: impl FnOnce(&mut JobEntry) -> T) -> T {
        let new = || JobEntry { name: Some(name.to_owned()), ..JobEntry::default() };
        change(self.entries.lock().entry(name.to_owned()).or_insert_with(new))
    }

    pub fn remove(&self, name: &str) {
        self.entries.lock().remove(name);
    }

    /// Refuses a job whose group is another's, until that is released.
    pub fn claim_group(&self, name: &str, job: &Job) -> Result<(), Problem> {
        let (Some(input), inputs) = (job.kafka_input(), &mut *self.inputs.lock()) else { return Ok(()) };
        inputs.iter().find_map(|(other, its)| shared_group((other, its), (name, input))).map_or(Ok(()), Err)?;
        inputs.insert(name.to_owned(), input.clone());
        Ok(())
    }

    pub fn release_group(&self, name: &str) {
        self.inputs.lock().remove(name);
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::SeqCst)
    }

    /// True once after a SIGHUP.
    pub fn take_reload(&self) -> bool {
        self.wants_scan.swap(false, Ordering::SeqCst)
    }

    /// How many there have been.
    pub fn reloads(&self) -> u64 {
        self.reloads.load(Ordering::SeqCst)
    }
}

impl Listener for Roster {
    fn stop(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        self.entries().iter().for_each(|entry| entry.switches.stop());
    }

    fn reload(&self) {
        self.wants_scan.store(true, Ordering::SeqCst);
        self.reloads.fetch_add(1, Ordering::SeqCst);
        self.entries().iter().flat_map(|entry| &entry.handle).for_each(Listener::reload);
    }

    fn log_totals(&self) {
        for JobEntry { name, handle, .. } in self.entries() {
            let _job = span_of(&name.unwrap_or_default()).entered();
            handle.iter().for_each(Listener::log_totals);
        }
    }
}

/// Its level lets it name the job whatever `RUST_LOG` is.
pub fn span_of(name: &str) -> tracing::Span {
    tracing::error_span!("job", job_name = %Text(name))
}
