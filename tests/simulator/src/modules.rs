//! A scripted module, which does with each record what its `Kind` says, and signs each copy in two hooks.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use router_core::{
    Acknowledgement, Call, Cause, Chain, Changes, Drafts, Edit, Failure, Hook, Instance, Metrics, Module, OnError,
    Position, Profile, Topic, Verdict,
};

use crate::counter::Counter;
use crate::scenario::{Hooks, Kind, MAIN, SIDE, Scenario, UNSEEN, topic};

pub const VERSION_HEADER: &[u8] = b"version";

/// What passes between the world and one router's modules.
#[derive(Default)]
pub struct Script {
    /// How the next calls go.
    pub is_slow: bool,
    pub has_outage: bool,
    /// What the calls since the last look came to.
    pub took: Duration,
    pub acknowledgements: Vec<Acknowledgement>,
    pub commits: Vec<Position>,
}

struct Named;

impl Module for Named {
    fn name(&self) -> &str {
        "scripted"
    }

    fn digest(&self) -> &str {
        "sha256:"
    }
}

pub struct ScriptedVersion {
    pub number: u8,
    pub is_bad: bool,
    pub observes: bool,
    pub hooks: Hooks,
}

impl ScriptedVersion {
    pub fn start(
        self,
        scenario: &Scenario,
        script: &Arc<Mutex<Script>>,
        on_error: OnError,
        metrics: &Arc<Metrics>,
    ) -> (Vec<Arc<dyn Module>>, Vec<Chain>) {
        let mut hooks = match self.hooks {
            Hooks::Rewriting => vec![Hook::Route, Hook::OnSend, Hook::OnCommit],
            Hooks::Filtering => vec![Hook::Route, Hook::OnCommit],
            Hooks::Blind => vec![Hook::OnCommit],
        };
        hooks.extend((self.observes && self.hooks != Hooks::Blind).then_some(Hook::OnAcknowledgement));
        let mut instances: Vec<Box<dyn Instance>> = Vec::new();
        if scenario.has_state() {
            instances.push(Box::new(Counter::new(
                scenario,
                self.is_bad,
                self.observes && self.number.is_multiple_of(2),
            )));
        }
        let (profile, side) = (profile("scripted", hooks, scenario), scenario.destination(SIDE).1);
        instances.push(Box::new(Scripted { version: self, profile, side, is_fresh: true, script: Arc::clone(script) }));
        (vec![Arc::new(Named)], vec![Chain::new(instances, on_error, metrics)])
    }
}

struct Scripted {
    version: ScriptedVersion,
    profile: Profile,
    side: Topic,
    is_fresh: bool,
    script: Arc<Mutex<Script>>,
}

impl Scripted {
    fn signed(&self, destination: Option<&str>) -> std::rc::Rc<Changes> {
        let signature = Edit::AddHeader(VERSION_HEADER.into(), Some(vec![self.version.number].into()));
        let destination = destination.map(|name| if name == SIDE { self.side.clone() } else { topic(name) });
        std::rc::Rc::new(destination.map(Edit::Topic).into_iter().chain([signature]).collect())
    }

    fn decide(&self, hook: Hook, Drafts { batch, drafts, .. }: Drafts<'_>) -> Result<Vec<Verdict>, router_core::Fault> {
        let to = |topics: &[&str]| Verdict::Emit(topics.iter().map(|name| self.signed(Some(name))).collect());
        let mut verdicts = Vec::new();
        for draft in drafts {
            let record = batch.record(draft.record);
            verdicts.push(match (hook, Kind::of(record.value().unwrap_or_default())) {
                (_, Kind::Keep) if self.version.hooks == Hooks::Filtering => Verdict::Keep,
                (_, Kind::Refused) => Verdict::Keep,
                (Hook::OnSend, Kind::Fragile) if self.version.is_bad => return Err(trap()),
                (Hook::OnSend, _) | (_, Kind::Keep | Kind::Fragile) => Verdict::Edit(self.signed(None)),
                (_, Kind::Discard) => Verdict::Discard,
                (_, Kind::ToSide) => to(&[SIDE]),
                (_, Kind::ToBoth) => to(&[MAIN, SIDE]),
                (_, Kind::ToUnseen) => to(&[UNSEEN]),
                (_, Kind::ToMissing) => to(&[MAIN, &format!("missing-{}", record.offset % 7)]),
                (_, Kind::Poison) => to(&[MAIN, UNSEEN]),
                (_, Kind::Error) => Verdict::fail(Cause::Error, "as scripted"),
                (_, Kind::Trap) => return Err(trap()),
            });
        }
        Ok(verdicts)
    }
}

pub fn profile(name: &str, hooks: Vec<Hook>, scenario: &Scenario) -> Profile {
    Profile {
        name: name.into(),
        hooks,
        on_error: None,
        time_limit: Duration::from_secs(1),
        takes_batches: true,
        uses_state: false,
        declared_topics: [scenario.destination(SIDE).1].into(),
        mistakes: Vec::new(),
    }
}

pub fn trap() -> router_core::Fault {
    router_core::Fault::Crash(Failure::new(Cause::Trap, "as scripted", None))
}

impl Instance for Scripted {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn is_fresh(&self) -> bool {
        self.is_fresh
    }

    fn call(&mut self, call: Call<'_>) -> (Result<(), router_core::Fault>, Duration) {
        let mut script = self.script.lock();
        let took = Duration::from_micros(if script.is_slow { 12_000 } else { 20 });
        script.took += took;
        let mut result = Ok(());
        match call {
            Call::Decide(..) if script.has_outage => result = Err(router_core::Fault::Outage("as scripted".to_owned())),
            Call::Decide(hook, drafts, _, verdicts) => {
                result = self.decide(hook, drafts).map(|new| verdicts.extend(new))
            }
            Call::Acknowledge(acknowledgements) => script.acknowledgements.extend_from_slice(acknowledgements),
            Call::Commit(offsets) => script.commits.extend_from_slice(offsets),
            Call::Close => {}
        }
        self.is_fresh = result.is_err();
        (result, took)
    }
}
