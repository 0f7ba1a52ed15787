//! The faults. Each strikes while copies are flowing, and the next does not wait for it to heal.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use fastrand::Rng;
use wasm_router_tests::{Broker, eventually, java, root, until};

use crate::fleet::Fleet;
use crate::job::Job;

#[derive(Clone, Copy)]
pub enum Fault {
    KillRouter,
    FreezeRouter,
    KillBroker,
    MoveLeaders,
    ChangeMembership,
    Reload,
}

impl Fault {
    pub const ALL: [Self; 6] = [
        Self::KillRouter,
        Self::FreezeRouter,
        Self::KillBroker,
        Self::MoveLeaders,
        Self::ChangeMembership,
        Self::Reload,
    ];
}

pub struct Saboteur<'scope, 'env> {
    kafka: &'env Broker,
    job: &'env Job,
    scope: &'scope Scope<'scope, 'env>,
    fleet: Fleet<'env>,
    leaders: Child,
    restart: Option<ScopedJoinHandle<'scope, ()>>,
    version: u64,
}

impl<'scope, 'env> Saboteur<'scope, 'env> {
    pub fn new(kafka: &'env Broker, job: &'env Job, scope: &'scope Scope<'scope, 'env>) -> Self {
        let mut leaders = java(&root().join("tests/chaos/Leaders.java").to_string_lossy());
        let leaders = leaders.arg(&kafka.address).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("Java");
        Self { kafka, job, scope, fleet: Fleet::new(job), leaders, restart: None, version: 0 }
    }

    /// Returns what it did.
    pub fn strike(&mut self, fault: Fault, mut random: Rng) -> String {
        if matches!(fault, Fault::KillBroker) {
            // With two of three gone, Kafka itself promises nothing.
            self.await_whole_cluster();
        }
        self.await_copies(Duration::from_millis(random.u64(500..2500)));
        let draw = random.usize(..6);
        match fault {
            Fault::KillRouter => format!("killed router {}", self.fleet.kill(draw)),
            Fault::FreezeRouter => {
                // From well inside the session's time-out to past the transaction's.
                let length = Duration::from_millis(random.u64(1000..14_000));
                format!("froze router {} for {length:.1?}", self.fleet.freeze(draw, Instant::now() + length))
            }
            Fault::KillBroker => {
                let (node, absence) = (self.kafka.node(draw % 3), Duration::from_millis(random.u64(..3000)));
                node.kill();
                self.restart = Some(self.scope.spawn(move || {
                    thread::sleep(absence);
                    until("the broker to start again", || node.start());
                }));
                format!("killed broker {}", draw % 3 + 1)
            }
            Fault::MoveLeaders => format!("moved {} leaders", eventually("leaders to move", || self.move_leaders())),
            Fault::ChangeMembership => format!("changed the group to {} routers", self.fleet.join_or_leave()),
            Fault::Reload => {
                self.version += 1;
                self.job.install(self.version);
                format!("installed module {}", self.version)
            }
        }
    }

    fn move_leaders(&mut self) -> Option<u32> {
        self.fleet.tend();
        writeln!(self.leaders.stdin.as_mut().expect("its stdin")).expect("it reads");
        let mut line = String::new();
        BufReader::new(self.leaders.stdout.as_mut().expect("its stdout")).read_line(&mut line).expect("an answer");
        Some(line.trim().parse().expect("a count")).filter(|&moved| moved > 0)
    }

    fn await_copies(&mut self, pause: Duration) {
        let (started, mut before) = (Instant::now(), None);
        until("copies to flow", || {
            self.fleet.tend();
            let Some(total) = (started.elapsed() > pause).then(|| self.kafka.reachable_ends(&self.job.copy)) else {
                return false;
            };
            let earlier = before.replace(total.clone()).unwrap_or_default();
            total.iter().zip(earlier).any(|(now, earlier)| earlier.is_some() && *now > earlier)
        });
    }

    fn await_whole_cluster(&mut self) {
        until("every replica to be in sync", || {
            self.fleet.tend();
            self.restart.as_ref().is_none_or(ScopedJoinHandle::is_finished) && self.kafka.is_in_sync()
        });
    }

    pub fn relent(mut self) -> Fleet<'env> {
        self.await_whole_cluster();
        self.leaders.wait().expect("its status");
        self.fleet
    }
}
