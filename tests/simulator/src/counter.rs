//! A scripted module with state. It counts each partition's records, and drops one that it remembers.
//!
//! No record comes twice in the source, so a drop is a loss. It writes before it fails or traps, and fails a record
//! that meets a wrong count.

use std::collections::BTreeMap;
use std::time::Duration;

use router_core::{Call, Cause, Drafts, Fault, Hook, Instance, ModuleState, NEVER, Profile, Verdict};

use crate::modules::{profile, trap};
use crate::scenario::{Kind, Scenario, origin_of};

pub const NAME: &str = "counter";
pub const COUNT: &[u8] = b"count";
/// A bad version writes it for the record that has it rolled back.
const JUNK: &[u8] = b"junk";
const MEMORY_MS: i64 = 300;

pub struct Counter {
    profile: Profile,
    is_bad: bool,
    is_fresh: bool,
    /// The count that each record must meet.
    expected: BTreeMap<(usize, i64), u32>,
}

impl Counter {
    /// With `looks_again`, a second hook checks the count too.
    pub fn new(scenario: &Scenario, is_bad: bool, looks_again: bool) -> Self {
        let hooks = [Hook::OnConsume].into_iter().chain(looks_again.then_some(Hook::OnSend)).collect();
        let mut expected = BTreeMap::new();
        for (partition, records) in scenario.source.iter().enumerate() {
            let mut count = 0;
            for record in records {
                expected.insert((partition, record.offset), count);
                count += u32::from(Kind::of(&record.value).is_counted());
            }
        }
        Self {
            profile: Profile { uses_state: true, ..profile(NAME, hooks, scenario) },
            is_bad,
            is_fresh: true,
            expected,
        }
    }

    fn decide(&self, hook: Hook, drafts: Drafts<'_>, state: &mut ModuleState) -> Result<Vec<Verdict>, Fault> {
        let (times, mut verdicts): (Vec<_>, _) = (state.times().collect(), Vec::new());
        for (message, draft) in drafts.drafts.iter().enumerate() {
            let value = drafts.batch.record(draft.record).value().unwrap_or_default();
            let (kind, (partition, offset)) = (Kind::of(value), origin_of(value));
            let count = state.get(COUNT).and_then(|entry| entry.value.try_into().ok()).map_or(0, u32::from_be_bytes);
            let is_exact = count == self.expected[&(partition, offset)] + u32::from(hook == Hook::OnSend);
            let (id, time) = (offset.to_be_bytes(), times[message]);
            let is_known = hook == Hook::OnConsume && state.get(&id).is_some_and(|entry| time < entry.expires);
            if hook == Hook::OnConsume && !is_known {
                let mut write =
                    |key, value, expires| state.write(message, key, Some(value), expires).expect("it is small");
                let next = (count + 1).to_be_bytes();
                write(COUNT, &next, NEVER);
                write(&id, b"", time + MEMORY_MS);
                if self.is_bad && kind == Kind::Fragile {
                    write(JUNK, b"", NEVER);
                }
            }
            verdicts.push(match kind {
                Kind::Trap => return Err(trap()),
                Kind::Error => Verdict::fail(Cause::Error, "as scripted"),
                _ if is_known => Verdict::Discard,
                _ if is_exact => Verdict::Keep,
                _ => Verdict::fail(Cause::Error, "the count is wrong"),
            });
        }
        Ok(verdicts)
    }
}

impl Instance for Counter {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn is_fresh(&self) -> bool {
        self.is_fresh
    }

    fn call(&mut self, call: Call<'_>) -> (Result<(), Fault>, Duration) {
        let mut result = Ok(());
        if let Call::Decide(hook, drafts, state, verdicts) = call {
            result = self.decide(hook, drafts, state.expect("it has declared state")).map(|new| verdicts.extend(new));
        }
        self.is_fresh = result.is_err();
        (result, Duration::ZERO)
    }
}
