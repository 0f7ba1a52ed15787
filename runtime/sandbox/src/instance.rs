//! One worker's instance of a module. After a fault it starts afresh on its next call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use router_core::{
    Acknowledgement, Call, Cause, Drafts, Failure, Fault, Hook, ModuleState, Position, Problem, Profile, Verdict,
};

use super::bindings::{acknowledging, batching, committing, consuming, lifecycle, routing, sending, types};
use super::fields::InHand;
use super::guest_log::GuestLog;
use super::host::Declared;
use super::schemas::Subjects;
use super::store::Store;
use super::{Module, Services, exchange};

pub enum StartError {
    Refused(Problem),
    /// A module asked about a topic or a schema, and got no answer.
    Outage(Problem),
}

impl From<StartError> for Problem {
    fn from(error: StartError) -> Self {
        let (StartError::Refused(problem) | StartError::Outage(problem)) = error;
        problem
    }
}

pub struct Instance {
    module: Arc<Module>,
    services: Services,
    log: GuestLog,
    life: Option<Life>,
    profile: Profile,
    /// Kept from call to call, to pack batches in.
    buffer: Vec<u8>,
    topics: exchange::Topics,
    /// How many different verdicts on its last batch were forwards.
    forwards: usize,
}

struct Life {
    store: Store,
    guest: Guest,
    has_been_called: bool,
}

struct Guest {
    lifecycle: Option<lifecycle::Guest>,
    batching: Option<batching::Guest>,
    consuming: Option<consuming::Guest>,
    routing: Option<routing::Guest>,
    sending: Option<sending::Guest>,
    acknowledging: Option<acknowledging::Guest>,
    committing: Option<committing::Guest>,
}

impl Life {
    fn start(module: &Arc<Module>, services: &Services, log: &GuestLog) -> Result<(Self, Declared), Fault> {
        let mut store = Store::new(module, services, log);
        let guest = store.call(|store| {
            let instance = module.linked.instantiate(&mut *store)?;
            macro_rules! load {
                ($($interface:ident),*) => {
                    Guest {$($interface: module.exports.$interface.as_ref().map(|found| found.load(&mut *store, &instance)).transpose()?,)*}
                };
            }
            Ok(load!(lifecycle, batching, consuming, routing, sending, acknowledging, committing))
        })?;
        if let Some(lifecycle) = &guest.lifecycle {
            let configured = store.call(|store| lifecycle.call_configure(store, &module.spec.config))?;
            configured.map_err(|failure| Fault::Crash(Failure::new(Cause::Error, &failure.message, None)))?;
        }
        let declared = store.state().declared.take().unwrap_or_default();
        Ok((Self { store, guest, has_been_called: false }, declared))
    }

    fn hooks(&mut self) -> Result<Vec<Hook>, Fault> {
        let guest = &self.guest;
        let listed =
            guest.batching.as_ref().map(|batching| self.store.call(|store| batching.call_hooks(store))).transpose()?;
        let exported = [
            (Hook::OnConsume, listed.is_some() || guest.consuming.is_some()),
            (Hook::Route, listed.is_some() || guest.routing.is_some()),
            (Hook::OnSend, listed.is_some() || guest.sending.is_some()),
            (Hook::OnAcknowledgement, guest.acknowledging.is_some()),
            (Hook::OnCommit, guest.committing.is_some()),
        ];
        let is_listed = |hook| listed.as_ref().is_none_or(|listed| listed.contains(&exchange::hook(hook)));
        Ok(exported.into_iter().filter(|&(hook, exported)| exported && is_listed(hook)).map(|(hook, _)| hook).collect())
    }
}

impl router_core::Instance for Instance {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn is_fresh(&self) -> bool {
        self.life.as_ref().is_none_or(|life| !life.has_been_called)
    }

    fn call(&mut self, call: Call<'_>) -> (Result<(), Fault>, Duration) {
        let started = Instant::now();
        let result = match call {
            Call::Decide(hook, drafts, state, verdicts) => self.decide(hook, drafts, state, verdicts),
            Call::Acknowledge(acknowledgements) => self.acknowledge(acknowledgements),
            Call::Commit(offsets) => self.commit(offsets),
            Call::Close => self.close(),
        };
        (result, started.elapsed())
    }
}

impl Instance {
    /// Instantiates and configures the module.
    pub fn start(module: &Arc<Module>, services: &Services) -> Result<Self, StartError> {
        let name = module.spec.described();
        let problem = match Self::configure(module, services) {
            Ok(instance) if !instance.profile.hooks.is_empty() => return Ok(instance),
            Ok(_) => Problem::invalid(format!(
                "the module `{name}` has no hook that the router knows; its `hooks` lists none"
            ))
            .help("write at least one hook, such as `route`"),
            Err(Fault::Outage(why)) => {
                let problem = Problem::failed(format!("the module `{name}` cannot be configured: {why}"));
                return Err(StartError::Outage(problem.help("try again when that is mended")));
            }
            Err(Fault::Crash(failure)) if failure.cause == Cause::Error => {
                return Err(StartError::Refused(module.spec.refusal(&failure.error)));
            }
            Err(Fault::Crash(failure)) => {
                Problem::invalid(format!("the module `{name}` fails as it starts: {}", failure.error)).help(
                    if failure.cause == Cause::Trap {
                        "mend the module"
                    } else {
                        "mend the module, or raise that limit"
                    },
                )
            }
        };
        Err(StartError::Refused(problem.at(module.spec.provenance.place.clone())))
    }

    fn configure(module: &Arc<Module>, services: &Services) -> Result<Self, Fault> {
        let log = GuestLog::new(&module.spec.name, module.limits.log_rate, services.transcript.clone());
        let (mut life, declared) = Life::start(module, services, &log)?;
        let profile = Profile {
            name: Arc::clone(&module.spec.name),
            hooks: life.hooks()?,
            on_error: module.spec.on_error,
            time_limit: module.limits.time.0,
            takes_batches: module.exports.batching.is_some(),
            uses_state: declared.uses_state,
            declared_topics: declared.topics,
            mistakes: declared.mistakes.iter().map(|mistake| module.spec.mistake(mistake)).collect(),
        };
        let (module, topics, services) = (Arc::clone(module), exchange::Topics::new(services), services.clone());
        Ok(Self { module, services, log, life: Some(life), profile, buffer: Vec::new(), topics, forwards: 0 })
    }

    /// Appends a verdict for one or more of the first drafts.
    fn decide(
        &mut self,
        hook: Hook,
        drafts: Drafts<'_>,
        state: Option<&mut ModuleState>,
        verdicts: &mut Vec<Verdict>,
    ) -> Result<(), Fault> {
        if self.module.exports.batching.is_none() {
            let message = exchange::message(drafts);
            let subjects = self.subjects(Drafts { drafts: &drafts.drafts[..1], ..drafts });
            let outcome = self.call_about(subjects, state, |guest, store| match (hook, guest) {
                (Hook::OnConsume, Guest { consuming: Some(guest), .. }) => guest.call_on_consume(store, &message),
                (Hook::Route, Guest { routing: Some(guest), .. }) => guest.call_route(store, &message),
                (Hook::OnSend, Guest { sending: Some(guest), .. }) => guest.call_on_send(store, &message),
                _ => wasmtime::bail!("it does not export `{hook}`"),
            })?;
            verdicts.push(exchange::verdict(outcome, &mut self.topics));
            return Ok(());
        }

        let buffer = std::mem::take(&mut self.buffer);
        let batch = Arc::new(exchange::pack(drafts, buffer, exchange::call_bytes(self.forwards)));
        let decisions = self.call_about(self.subjects(drafts), state, |guest, store| {
            let Some(batching) = &guest.batching else { wasmtime::bail!("it does not export `batching`") };
            store.data_mut().in_hand = Some(InHand::new(&batch));
            let decisions = batching.call_process(&mut *store, exchange::hook(hook), &batch)?;
            store.data_mut().in_hand = None;
            let (choices, outcomes, count) = (&decisions.choices, decisions.outcomes.len(), batch.count as usize);
            wasmtime::ensure!(choices.len() == count, "it made {} choices for {count} records", choices.len());
            wasmtime::ensure!(choices.iter().all(|&choice| (choice as usize) < outcomes), "a choice has no outcome");
            Ok(decisions)
        });
        self.buffer = Arc::into_inner(batch).map(|batch| batch.data).unwrap_or_default();
        let decisions = decisions?;
        self.forwards = decisions.outcomes.iter().filter(|it| matches!(it, Ok(types::Verdict::Forward(_)))).count();
        let outcomes = decisions.outcomes.into_iter().map(|outcome| exchange::verdict(outcome, &mut self.topics));
        let outcomes: Vec<_> = outcomes.collect();
        verdicts.extend(decisions.choices.iter().map(|&choice| outcomes[choice as usize].clone()));
        Ok(())
    }

    fn acknowledge(&mut self, acknowledgements: &[Acknowledgement]) -> Result<(), Fault> {
        let acknowledgements: Vec<_> = acknowledgements.iter().map(exchange::acknowledgement).collect();
        self.call_guest(|guest, store| match &guest.acknowledging {
            Some(guest) => guest.call_on_acknowledgement(store, &acknowledgements),
            None => Ok(()),
        })
    }

    fn commit(&mut self, offsets: &[Position]) -> Result<(), Fault> {
        let offsets: Vec<_> = offsets.iter().map(exchange::position).collect();
        self.call_guest(|guest, store| match &guest.committing {
            Some(guest) => guest.call_on_commit(store, &offsets),
            None => Ok(()),
        })
    }

    fn close(&mut self) -> Result<(), Fault> {
        match self.life.take() {
            Some(Life { mut store, guest: Guest { lifecycle: Some(lifecycle), .. }, .. }) => {
                store.call(|store| lifecycle.call_close(store))
            }
            _ => Ok(()),
        }
    }

    fn subjects(&self, drafts: Drafts<'_>) -> Option<Subjects> {
        self.services.schemas.has_contexts().then(|| Subjects::of(drafts))
    }

    fn call_about<T>(
        &mut self,
        subjects: Option<Subjects>,
        state: Option<&mut ModuleState>,
        call: impl FnOnce(&Guest, &mut wasmtime::Store<super::host::State>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.call_guest(|guest, store| {
            store.data_mut().subjects = subjects;
            let Some(state) = state else { return call(guest, store) };
            store.data_mut().loan.swap(state);
            let result = call(guest, store);
            store.data_mut().loan.swap(state);
            result
        })
    }

    fn call_guest<T>(
        &mut self,
        call: impl FnOnce(&Guest, &mut wasmtime::Store<super::host::State>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        let mut life = match self.life.take() {
            Some(life) => life,
            None => self.restart()?,
        };
        life.has_been_called = true;
        let value = life.store.call(|store| call(&life.guest, store))?;
        self.life = Some(life);
        Ok(value)
    }

    /// It started once with this config, so a failure now is an outage and not the next record's fault.
    fn restart(&self) -> Result<Life, Fault> {
        self.services.metrics.count_restart(&self.module.spec.name);
        let life = Life::start(&self.module, &self.services, &self.log);
        life.and_then(|(mut life, _)| life.hooks().map(|_| life)).map_err(|fault| match fault {
            Fault::Crash(failure) => {
                Fault::Outage(format!("the module `{}` does not start again: {failure}", self.module.spec.name))
            }
            outage => outage,
        })
    }
}
