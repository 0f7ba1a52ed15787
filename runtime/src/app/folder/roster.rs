//! The jobs of a folder, as their keepers report them to signals and to the admin server.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use router_config::{Job, KafkaInput};
use router_core::{Problem, Text};

use super::clashes::shared_group;
use crate::app::admin::JobEntry;
use crate::app::control::Listener;

/// A job's group is its own from its first start until its config names another or its file goes, also while it is down.
struct Claim {
    input: KafkaInput,
    is_granted: bool,
}

#[derive(Default)]
pub struct Roster {
    entries: Mutex<BTreeMap<String, JobEntry>>,
    /// By job.
    claims: Mutex<BTreeMap<String, Claim>>,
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
        self.claims.lock().remove(name);
    }

    /// Of two that want one group, neither gets it, since nothing says whose its offsets are.
    pub fn want_group(&self, name: &str, job: &Job) {
        let (Some(input), claims) = (job.kafka_input(), &mut *self.claims.lock()) else { return };
        let is_same = |claim: &Claim| shared_group((name, &claim.input), (name, input)).is_some();
        let is_granted = claims.get(name).is_some_and(|claim| claim.is_granted && is_same(claim));
        claims.insert(name.to_owned(), Claim { input: input.clone(), is_granted });
    }

    pub fn claim_group(&self, name: &str, job: &Job) -> Result<(), Problem> {
        self.want_group(name, job);
        self.check_group(name, job)?;
        self.claims.lock().entry(name.to_owned()).and_modify(|claim| claim.is_granted = true);
        Ok(())
    }

    /// Refuses a job whose group another has or wants, unless it has that already.
    pub fn check_group(&self, name: &str, job: &Job) -> Result<(), Problem> {
        let (Some(input), claims) = (job.kafka_input(), &*self.claims.lock()) else { return Ok(()) };
        let clash = |other: &str, claim: &Claim| shared_group((other, &claim.input), (name, input));
        if claims.get(name).is_some_and(|own| own.is_granted && clash(name, own).is_some()) {
            return Ok(());
        }
        claims.iter().filter(|(other, _)| *other != name).find_map(|(other, its)| clash(other, its)).map_or(Ok(()), Err)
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
