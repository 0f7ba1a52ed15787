//! The faults. Each strikes while copies are flowing, and the next does not wait for it to heal.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use fastrand::Rng;
use wasm_router_tests::{Broker, Relay, eventually, java, root, until};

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
    CutConnections,
    StallConnections,
    MoveLeadersUnderFullWindow,
    KillSecondCluster,
}

impl Fault {
    /// Those that every job can meet.
    pub const ALL: [Self; 9] = [
        Self::KillRouter,
        Self::FreezeRouter,
        Self::KillBroker,
        Self::MoveLeaders,
        Self::ChangeMembership,
        Self::Reload,
        Self::CutConnections,
        Self::StallConnections,
        Self::MoveLeadersUnderFullWindow,
    ];
}

pub struct Saboteur<'scope, 'env> {
    kafka: &'env Broker,
    relays: &'env [Arc<Relay>],
    job: &'env Job,
    scope: &'scope Scope<'scope, 'env>,
    fleet: Fleet<'env>,
    leaders: Child,
    restart: Option<ScopedJoinHandle<'scope, ()>>,
    second_restart: Option<ScopedJoinHandle<'scope, ()>>,
    version: u64,
}

impl<'scope, 'env> Saboteur<'scope, 'env> {
    pub fn new(
        kafka: &'env Broker,
        relays: &'env [Arc<Relay>],
        job: &'env Job,
        scope: &'scope Scope<'scope, 'env>,
    ) -> Self {
        let mut leaders = java(&root().join("tests/java/Leaders.java").to_string_lossy());
        let leaders = leaders.arg(&kafka.address).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("Java");
        Self {
            kafka,
            relays,
            job,
            scope,
            fleet: Fleet::new(job),
            leaders,
            restart: None,
            second_restart: None,
            version: 0,
        }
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
            Fault::KillSecondCluster => {
                self.await_second_cluster();
                let node = self.job.second_cluster.as_ref().expect("a second cluster").node(0);
                let absence = Duration::from_millis(random.u64(..8000));
                node.kill();
                self.second_restart = Some(self.scope.spawn(move || {
                    thread::sleep(absence);
                    until("the second cluster to start again", || node.start());
                }));
                "killed the second cluster".to_owned()
            }
            Fault::MoveLeaders => format!("moved {} leaders", eventually("leaders to move", || self.move_leaders())),
            Fault::ChangeMembership => format!("changed the group to {} routers", self.fleet.join_or_leave()),
            Fault::Reload => {
                self.version += 1;
                self.job.install(self.version);
                format!("installed module {}", self.version)
            }
            Fault::CutConnections => {
                // What was held back then reaches the brokers beside what the routers send again.
                self.stall_all(Duration::from_millis(random.u64(200..600)));
                thread::sleep(Duration::from_millis(random.u64(..200)));
                format!("cut {} connections", self.relays.iter().map(|relay| relay.cut()).sum::<usize>())
            }
            Fault::StallConnections => {
                // From a hiccup to past the routers' time-outs.
                let length = Duration::from_millis(random.u64(500..8000));
                self.relays[draw % 3].stall(Instant::now() + length);
                format!("stalled the connections to broker {} for {length:.1?}", draw % 3 + 1)
            }
            Fault::MoveLeadersUnderFullWindow => {
                /// Long enough for five batches of each partition.
                const FILLING: Duration = Duration::from_millis(600);
                let moved = eventually("leaders to move", || {
                    self.stall_all(FILLING * 5);
                    thread::sleep(FILLING);
                    self.move_leaders()
                });
                self.stall_all(Duration::ZERO);
                format!("moved {moved} leaders while requests were held back")
            }
        }
    }

    fn stall_all(&self, length: Duration) {
        self.relays.iter().for_each(|relay| relay.stall(Instant::now() + length));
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

    fn await_second_cluster(&mut self) {
        until("the second cluster to be back", || {
            self.fleet.tend();
            self.second_restart.as_ref().is_none_or(ScopedJoinHandle::is_finished)
        });
    }

    pub fn relent(mut self) -> Fleet<'env> {
        self.await_second_cluster();
        self.await_whole_cluster();
        self.leaders.wait().expect("its status");
        self.fleet
    }
}
