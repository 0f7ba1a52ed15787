//! Shows that the simulator can fail: plants one bug at a time in a copy of the code, and runs seeds until one does.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

struct Bug {
    what: &'static str,
    /// In `runtime`.
    file: &'static str,
    right: &'static str,
    wrong: &'static str,
}

const BUGS: &[Bug] = &[
    Bug {
        what: "a named output's copies go to the first cluster",
        file: "core/src/placed.rs",
        right: "routing.output_of(&topic).0",
        wrong: "routing.outputs().next().unwrap().0",
    },
    Bug {
        what: "a commit passes an unsettled record",
        file: "core/src/ledger.rs",
        right: "routed.min(oldest)",
        wrong: "routed.max(oldest)",
    },
    Bug {
        what: "the records behind one that is due are not delayed",
        file: "core/src/held.rs",
        right: ".take_while(is_due)",
        wrong: "",
    },
    Bug {
        what: "a partition is committed after it was lost",
        file: "core/src/worker/rebalance.rs",
        right: "self.forget(&partitions);",
        wrong: "for name in &partitions { self.path.assignment.named_mut(name).map(Partition::close); }",
    },
    Bug {
        what: "later copies overtake a batch that is resent",
        file: "core/src/send_queue.rs",
        right: "for write in writes.into_iter().rev() {\n            self.push_front(write);",
        wrong: "for write in writes { self.push(write);",
    },
    Bug {
        what: "a zombie's transaction commits once it has rejoined",
        file: "core/src/worker/rebalance.rs",
        right: "self.committer.abort_copies(Recovery::Resend);",
        wrong: "",
    },
    Bug {
        what: "a record is routed by two versions",
        file: "core/src/modules/guarded_pass.rs",
        right: "None => (&mut self.pass, &self.version),",
        wrong: "None => { self.version = chains.versions().0; (&mut self.pass, &self.version) }",
    },
    Bug {
        what: "a transaction commits before it has every copy",
        file: "core/src/committer.rs",
        right: "self.settings.is_transactional() && !producer.is_flushed()",
        wrong: "producer.has_batches_in_flight() && self.settings.is_transactional()",
    },
    Bug {
        what: "stored offsets are not verified",
        file: "core/src/committer.rs",
        right: "!unverified.is_empty()",
        wrong: "false",
    },
    Bug {
        what: "an aborted transaction's copies are not resent",
        file: "core/src/producer.rs",
        right: "queue.restore_aborted();",
        wrong: "",
    },
    Bug {
        what: "a revoked partition is released before its commit",
        file: "core/src/worker/rebalance.rs",
        right: "partition.is_idle() && self.is_committed(partition)",
        wrong: "partition.is_idle()",
    },
    Bug {
        what: "a record that was given up counts as settled",
        file: "core/src/assignment.rs",
        right: "partition.ledger.stop_at(write.run.batch().offset(write.first_record()));",
        wrong: "",
    },
    Bug {
        what: "a stuck partition is never paused",
        file: "core/src/budget.rs",
        right: "self.stuck >= self.size / 2",
        wrong: "false",
    },
    Bug {
        what: "memory has no bound",
        file: "core/src/budget.rs",
        right: "self.size + self.stuck / 3",
        wrong: "self.size + self.used()",
    },
    Bug {
        what: "a transaction commits records that follow the one which stopped the router",
        file: "core/src/worker/mod.rs",
        right: "self.abort_if_unwanted_was_sent();",
        wrong: "",
    },
    Bug {
        what: "five batches are in flight before the broker knows the producer",
        file: "protocol/src/producer/sequencer.rs",
        right: "self.known_until.is_some_and(|until| now < until) && stays_known",
        wrong: "stays_known",
    },
    Bug {
        what: "five batches are in flight though their timestamps let the broker forget the producer",
        file: "protocol/src/producer/mod.rs",
        right: "Duration::from_millis(age as u64)",
        wrong: "Duration::from_millis(0 * age as u64)",
    },
    Bug {
        what: "a sequence is used again for other records, though its batch may yet land",
        file: "protocol/src/producer/mod.rs",
        right: "let is_in_doubt = sequencer.clear();",
        wrong: "let is_in_doubt = sequencer.clear() && false;",
    },
    Bug {
        what: "a late request can reach the next transaction",
        file: "protocol/src/producer/transactions.rs",
        right: "self.is_in_doubt && !current.is_open",
        wrong: "false",
    },
    Bug {
        what: "an aborted batch is routed",
        file: "protocol/src/fetcher/partition.rs",
        right: "in_aborted.is_none() && ",
        wrong: "",
    },
    Bug {
        what: "the records before the fetch offset are routed",
        file: "protocol/src/fetcher/partition.rs",
        right: "batch.clip(offset..i64::MAX);",
        wrong: "",
    },
    Bug {
        what: "a pause drops what was fetched, and does not go back for it",
        file: "protocol/src/fetcher/partition.rs",
        right: "(VecDeque::new(), 0, self.taken)",
        wrong: "(VecDeque::new(), 0, self.position)",
    },
    Bug {
        what: "state is committed ahead of its record",
        file: "core/src/state/module.rs",
        right: "self.proposed = self.changes_before(offset);",
        wrong: "self.proposed = self.changes_before(offset.max(i64::MAX));",
    },
    Bug {
        what: "a trap leaves its writes behind",
        file: "core/src/modules/pass.rs",
        right: "state.take_back(first);",
        wrong: "let _ = state;",
    },
    Bug {
        what: "a version that is rolled back leaves its writes behind",
        file: "core/src/modules/guarded_pass.rs",
        right: "self.version.number() != version;",
        wrong: "version != version;",
    },
    Bug {
        what: "state that is ahead of a stale offset brings no rewind",
        file: "core/src/worker/restore.rs",
        right: "stored > start.unwrap_or(0);",
        wrong: "stored < 0;",
    },
    Bug {
        what: "a commit does not wait for its state",
        file: "protocol/src/producer/transactions.rs",
        right: "state.\n            _ if has_batches => None,",
        wrong: "state.",
    },
    Bug {
        what: "a dead letter vouches for a copy that has no answer",
        file: "core/src/held_letters.rs",
        right: "*first.key() < first_unanswered",
        wrong: "*first.key() <= first_unanswered",
    },
];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Returns whether every bug was caught within `runs` seeds.
pub fn hunt(runs: u64, only: &[String]) -> io::Result<bool> {
    let chosen: Vec<_> =
        BUGS.iter().filter(|bug| only.is_empty() || only.iter().any(|text| bug.what.contains(text))).collect();
    if chosen.is_empty() {
        return Err(io::Error::other("no bug's description holds that text"));
    }
    let copy = tempfile::tempdir()?;
    copy_workspace(copy.path())?;
    let mut are_all_caught = true;
    for Bug { what, file, right, wrong } in chosen {
        let path = copy.path().join("runtime").join(file);
        let source = fs::read_to_string(&path)?;
        fs::write(&path, source.replace(right, wrong))?;
        let output = Command::new(env!("CARGO"))
            .args(["run", "--quiet", "--profile", "simulation", "--package", env!("CARGO_PKG_NAME"), "--target-dir"])
            .arg(root().join("target/planted-bugs"))
            .args(["--", &runs.to_string()])
            .current_dir(copy.path())
            .output()?;
        fs::write(&path, source)?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let Some(verdict) = stdout.lines().last() else {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        };
        are_all_caught &= !output.status.success();
        println!("{what}: {}", if output.status.success() { "NOT CAUGHT" } else { verdict });
    }
    Ok(are_all_caught)
}

/// A workspace of only the simulator and what it runs.
fn copy_workspace(to: &Path) -> io::Result<()> {
    const FOLDERS: [&str; 4] = ["runtime/core", "runtime/protocol", "runtime/records", "tests/simulator"];
    for folder in FOLDERS {
        copy_folder(&root().join(folder), &to.join(folder))?;
    }
    fs::copy(root().join("Cargo.lock"), to.join("Cargo.lock"))?;
    let manifest = fs::read_to_string(root().join("Cargo.toml"))?;
    let (_, shared) = manifest.split_once("[workspace.package]").ok_or(io::ErrorKind::InvalidData)?;
    let members = format!("[workspace]\nresolver = '3'\nmembers = {FOLDERS:?}");
    fs::write(to.join("Cargo.toml"), format!("{members}\n[workspace.package]{shared}"))
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()))?;
        } else {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bug_still_has_exactly_one_place_in_the_code() {
        for Bug { what, file, right, .. } in BUGS {
            let source = fs::read_to_string(root().join("runtime").join(file)).unwrap();
            assert_eq!(source.matches(right).count(), 1, "{what}");
        }
    }
}
