//! Stands between a chain and its instances, and notes each verdict with what the module said on the way.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use router_core::{Call, Drafts, Fault, Hook, Instance, Profile, Verdict};

use super::changes::changes;
use super::report::Step;

#[derive(Clone, Default)]
pub struct Observer {
    pub transcript: Arc<Mutex<Vec<String>>>,
    steps: Arc<Mutex<Vec<Step>>>,
}

impl Observer {
    pub fn watch(&self, instance: impl Instance + 'static) -> Box<dyn Instance> {
        // One copy in each call, so that every line belongs to one verdict.
        let profile = Profile { takes_batches: false, ..instance.profile().clone() };
        Box::new(Watched { instance, profile, observer: self.clone() })
    }

    pub fn take_steps(&self) -> Vec<Step> {
        std::mem::take(&mut self.steps.lock())
    }

    fn note(&self, module: &str, hook: Hook, Drafts { batch, drafts, default_topic }: Drafts<'_>, verdict: &Verdict) {
        let before = &drafts[0];
        let copies = verdict.changes().iter().map(|it| changes(batch, before, &before.changed_by(it), default_topic));
        self.steps.lock().push(Step {
            hook: hook.name(),
            module: module.to_owned(),
            outcome: verdict.outcome(),
            notes: std::mem::take(&mut self.transcript.lock()),
            error: if let Verdict::Fail(failure) = verdict { Some(failure.error.clone()) } else { None },
            copies: copies.collect(),
        });
    }
}

struct Watched<I> {
    instance: I,
    profile: Profile,
    observer: Observer,
}

impl<I: Instance> Instance for Watched<I> {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn is_fresh(&self) -> bool {
        self.instance.is_fresh()
    }

    fn call(&mut self, call: Call<'_>) -> (Result<(), Fault>, Duration) {
        let Call::Decide(hook, drafts, state, verdicts) = call else { return self.instance.call(call) };
        self.observer.transcript.lock().clear();
        let was_fresh = self.is_fresh();
        let (result, took) = self.instance.call(Call::Decide(hook, drafts, state, verdicts));
        let verdict = match &result {
            Ok(()) => verdicts.last().cloned(),
            Err(Fault::Crash(failure)) if was_fresh => Some(Verdict::Fail(Rc::new(failure.clone()))),
            // The call is made again.
            Err(_) => None,
        };
        if let Some(verdict) = verdict {
            self.observer.note(&self.profile.name, hook, drafts, &verdict);
        }
        (result, took)
    }
}
