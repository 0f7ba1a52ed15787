//! One run: routers, Kafka and the messages between them, on a clock that jumps from each thing to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use router_core::{Cluster, CommitterState, Event, Metrics, Now};
use router_protocol::messages::{Request, Response};
use router_records::Codec;

use crate::brokers::{self, Brokers};
use crate::calls::{Call, Reply};
use crate::chance::{Chance, Fault};
use crate::checker::{Checker, Violation};
use crate::connections::{Packet, Side};
use crate::history::History;
use crate::kafka::{Kafka, MemberId, TransactionState};
use crate::router::Router;
use crate::scenario::{START_MS, Scenario};
use crate::source_log::SourceLog;

/// How often the world has an occasion for a fault, and looks whether the job is finished.
const TICK: Duration = Duration::from_millis(100);
const SESSION_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the routers have to finish once the faults have stopped.
const TIME_TO_FINISH: Duration = Duration::from_secs(90);
const MOST_STEPS: u32 = 200_000;

/// All of a run but its routers.
pub struct Environment {
    pub scenario: Scenario,
    pub chance: Chance,
    pub kafka: Kafka,
    /// These two are for the router's own client.
    pub brokers: Brokers,
    pub source_logs: Vec<SourceLog>,
    pub checker: Checker,
    pub history: History,
    /// Only differences from it are ever used, so runs repeat exactly.
    pub epoch: Instant,
    pub now: Duration,
}

impl Environment {
    pub fn instant(&self) -> Instant {
        self.epoch + self.now
    }

    pub fn is_down(&self, cluster: Cluster) -> bool {
        cluster == Cluster::Named(0) && self.kafka.is_side_missing
    }

    pub fn is_drain_over(&self, began: Duration) -> bool {
        // A worker's own clock runs ahead by what its modules have just taken.
        self.now + TICK >= began + self.scenario.settings.drain_timeout
    }

    pub fn time(&self) -> Now {
        Now { instant: self.instant(), unix_ms: START_MS + self.now.as_millis() as i64 }
    }
}

/// A router, and which of its producers made a call.
#[derive(Clone, Copy)]
struct Caller {
    router: usize,
    producers_made: u32,
}

enum Happening {
    Tick,
    Start {
        place: usize,
    },
    Call(Caller, Call),
    Reply(Caller, bool, Reply),
    /// To or from this router.
    Packet(usize, Side, Packet),
    SessionEnds(MemberId),
}

pub struct World {
    pub env: Environment,
    pub states_reached: BTreeSet<CommitterState>,
    /// By place. One that is `None` is about to be started again.
    routers: Vec<Option<Router>>,
    routers_started: usize,
    timeline: BTreeMap<(Duration, u64), Happening>,
    scheduled: u64,
    /// All is committed, and the routers have been told to stop.
    is_finished: bool,
    metrics: Arc<Metrics>,
}

impl World {
    pub fn new(seed: u64, keeps_history: bool, metrics: &Arc<Metrics>) -> Self {
        let mut chance = Chance::new(seed);
        let scenario = Scenario::new(seed, &mut chance);
        let mut kafka = Kafka::default();
        kafka.group.targets = vec![None; scenario.source.len()];
        let (history, routers) = (History(keeps_history.then(Vec::new)), (0..scenario.routers).map(|_| None).collect());
        let (epoch, now) = (Instant::now(), Duration::ZERO);
        let sources = scenario.source.iter().filter(|_| scenario.uses_own_client);
        let source_logs =
            sources.map(|it| SourceLog::new(it, &[Codec::None, Codec::None, Codec::Snappy], &mut chance)).collect();
        Self {
            env: Environment {
                scenario,
                chance,
                kafka,
                brokers: Brokers::default(),
                source_logs,
                checker: Checker::default(),
                history,
                epoch,
                now,
            },
            states_reached: BTreeSet::new(),
            routers,
            routers_started: 0,
            timeline: BTreeMap::new(),
            scheduled: 0,
            is_finished: false,
            metrics: Arc::clone(metrics),
        }
    }

    pub fn run(&mut self) -> Result<(), Violation> {
        self.schedule(TICK, Happening::Tick);
        for place in 0..self.routers.len() {
            let delay = self.env.chance.millis(0, 1000 * place as u64);
            self.schedule(delay, Happening::Start { place });
        }
        for _ in 0..MOST_STEPS {
            if self.is_finished && self.routers.iter().all(Option::is_none) {
                return self.env.checker.finished(&self.env.scenario, &self.env.kafka);
            }
            let running = self.routers.iter().enumerate().filter_map(|(place, router)| Some((place, router.as_ref()?)));
            let next_step = running.map(|(place, router)| (router.wake_at.max(router.busy_until), place)).min();
            let Some(first) = self.timeline.first_entry() else { break };
            match next_step {
                Some((time, place)) if time < first.key().0 => {
                    self.env.now = self.env.now.max(time);
                    self.step(place)?;
                }
                _ => {
                    self.env.now = first.key().0;
                    let happening = first.remove();
                    self.happen(happening)?;
                }
            }
        }
        Err(format!("no end: it is still busy after {MOST_STEPS} steps"))
    }

    fn schedule(&mut self, delay: Duration, happening: Happening) {
        self.scheduled += 1;
        self.timeline.insert((self.env.now + delay, self.scheduled), happening);
    }

    fn send(&mut self, happening: Happening) {
        let latency = self.env.chance.latency();
        self.schedule(latency, happening);
    }

    fn happen(&mut self, happening: Happening) -> Result<(), Violation> {
        match happening {
            Happening::Tick => self.tick()?,
            Happening::Start { .. } if self.is_finished => {}
            Happening::Start { place } => {
                let id = self.routers_started;
                self.routers_started += 1;
                self.env.history.note(self.env.now, || format!("router {id} starts"));
                let transactional_id = if self.env.scenario.has_instance_ids { place } else { id };
                self.routers[place] = Some(Router::start(id, transactional_id, &mut self.env, &self.metrics));
            }
            Happening::Call(caller, call) => {
                let is_of_producer = !matches!(
                    call,
                    Call::Describe(..) | Call::Restore { .. } | Call::Produce { transaction: None, .. }
                );
                let reply = call.arrive(&mut self.env)?;
                self.send(Happening::Reply(caller, is_of_producer, reply));
            }
            Happening::Reply(caller, is_of_producer, reply) => {
                let router = self.routers.iter_mut().flatten().find(|router| router.id == caller.router);
                let Some(router) = router.filter(|it| !is_of_producer || it.producers_made == caller.producers_made)
                else {
                    return Ok(());
                };
                match router.hear(reply) {
                    Some(call @ (Call::EndTransaction(..) | Call::CommitOffsets { .. })) => {
                        let most = if self.env.chance.strikes(Fault::SlowCommit) { 1500 } else { 15 };
                        let delay = self.env.chance.millis(1, most);
                        self.schedule(delay, Happening::Call(caller, call));
                    }
                    Some(retry) => self.schedule(TICK, Happening::Call(caller, retry)),
                    None => router.wake_at = self.env.now,
                }
            }
            Happening::Packet(router, side, Packet::Request(link, ticket, request, answered)) => {
                let (api, cluster) =
                    (request.api(), if side == Side::Away { Cluster::Named(0) } else { Cluster::Output });
                if self.env.is_down(cluster) {
                    let delay = self.env.chance.millis(1, 1500);
                    self.schedule(delay, Happening::Packet(router, side, Packet::Cut(link, ticket)));
                    return Ok(());
                }
                if let Request::Produce(produce) = &*request {
                    let mut topics = produce.batches.iter().map(|(name, _)| name.topic.as_str());
                    topics.try_for_each(|topic| Checker::reached(&self.env.scenario, cluster, topic))?;
                }
                let response = brokers::serve(*request, &link.address, &mut self.env)?;
                let mut delay = answered.saturating_sub(self.env.now);
                match &response {
                    Response::Fetch(Ok(logs))
                        if logs.iter().all(|(.., log)| log.as_ref().is_ok_and(|it| it.records.is_empty())) =>
                    {
                        delay += TICK;
                    }
                    Response::Fetch(_) => {}
                    _ => self.env.history.note(self.env.now, || {
                        format!("broker {} answers router {router}'s {api:?} {ticket:?}: {response:?}", link.address)
                    }),
                }
                self.schedule(delay, Happening::Packet(router, side, Packet::Answer(link, ticket, response)));
            }
            Happening::Packet(id, side, packet) => {
                if let Some(router) = self.routers.iter_mut().flatten().find(|router| router.id == id) {
                    router.connections[side as usize].inbox.push(packet);
                    router.wake_at = self.env.now;
                }
            }
            Happening::SessionEnds(member) => self.env.kafka.group.remove(member, &mut self.env.chance),
        }
        Ok(())
    }

    fn step(&mut self, place: usize) -> Result<(), Violation> {
        let Some(router) = &mut self.routers[place] else { return Ok(()) };
        let (mut calls, mut packets) = (Vec::new(), Vec::new());
        let is_done = router.step(&mut self.env, &mut calls, &mut packets)?;
        self.states_reached.insert(router.committer_state());
        let caller = Caller { router: router.id, producers_made: router.producers_made };
        for call in calls {
            self.send(Happening::Call(caller, call));
        }
        for (arrival, side, packet) in packets {
            self.schedule(arrival - self.env.now, Happening::Packet(caller.router, side, packet));
        }
        if is_done { self.exit(place) } else { Ok(()) }
    }

    /// A router that ends by itself aborts its transaction and leaves its group.
    fn exit(&mut self, place: usize) -> Result<(), Violation> {
        let Some(router) = self.routers[place].take() else { return Ok(()) };
        let (env, id) = (&mut self.env, router.id);
        if let Some(transaction) = router.transaction {
            env.kafka.end(transaction, TransactionState::Aborted);
        }
        if let Some(member) = router.consumer.member {
            env.kafka.group.remove(member, &mut env.chance);
        }
        let error = router.finish(env);
        env.history.note(env.now, || format!("router {id} exits, error {error:?}"));
        let has_reason = |error: &String| {
            ["by chance", "drain_timeout", "stopped at", "made again"].iter().any(|it| error.contains(it))
        };
        if let Some(error) = error.filter(|error| !has_reason(error)) {
            return Err(format!("router {id} has failed for no reason: {error}"));
        }
        self.restart(place);
        Ok(())
    }

    fn restart(&mut self, place: usize) {
        let delay = self.env.chance.millis(10, 700);
        self.schedule(delay, Happening::Start { place });
    }

    fn tick(&mut self) -> Result<(), Violation> {
        self.schedule(TICK, Happening::Tick);
        let env = &mut self.env;
        env.chance.is_calm = env.now >= env.scenario.calm;
        if env.kafka.abort_timed_out(env.now) > 0 {
            env.history.note(env.now, || "a transaction times out".to_owned());
        }
        self.disturb_cluster();
        self.disturb_router();
        for router in self.routers.iter_mut().flatten().filter(|_| self.env.chance.is_calm) {
            router.inbox.push(Event::Paused(false));
        }

        let env = &self.env;
        let unfinished: Vec<_> =
            (0..env.scenario.source.len()).filter(|&partition| !self.is_committed(partition)).collect();
        if env.now > env.scenario.calm + TIME_TO_FINISH {
            return Err(format!("no end: partitions {unfinished:?} are not finished, or a router does not stop"));
        }
        if unfinished.is_empty() && env.chance.is_calm && !std::mem::replace(&mut self.is_finished, true) {
            for router in self.routers.iter_mut().flatten() {
                router.inbox.push(Event::Stop);
            }
        }
        Ok(())
    }

    fn is_committed(&self, partition: usize) -> bool {
        self.env.kafka.group.offsets.get(&partition) == Some(&self.env.scenario.end(partition))
    }

    fn strikes(&mut self, fault: Fault, whom: Option<usize>) -> bool {
        let strikes = self.env.chance.strikes(fault);
        if strikes {
            let whom = whom.map(|id| format!(" for router {id}")).unwrap_or_default();
            self.env.history.note(self.env.now, || format!("fault: {fault:?}{whom}"));
        }
        strikes
    }

    fn disturb_cluster(&mut self) {
        if self.strikes(Fault::Rebalance, None) {
            self.env.kafka.group.rebalance(&mut self.env.chance);
        }
        if self.env.scenario.uses_own_client && self.strikes(Fault::LeaderMoves, None) {
            match self.env.chance.rng.i32(-1..self.env.scenario.source.len() as i32) {
                -1 => self.env.brokers.move_coordinator(),
                partition => self.env.brokers.move_leader(partition),
            }
        }
        if !self.env.kafka.is_side_missing {
            self.env.kafka.is_side_missing = self.strikes(Fault::DestinationMissing, None);
            return;
        }
        let is_back = match self.env.scenario.tests_isolation {
            true => self.env.chance.is_calm && self.is_committed(0),
            false => self.env.chance.is_calm || self.env.chance.rng.u32(..15) == 0,
        };
        if is_back {
            self.env.kafka.is_side_missing = false;
            self.env.history.note(self.env.now, || "the side topic is back".to_owned());
        }
    }

    fn disturb_router(&mut self) {
        let place = self.env.chance.rng.usize(..self.routers.len());
        let Some(mut router) = self.routers[place].take() else { return };
        let (id, member) = (Some(router.id), router.consumer.member.unwrap_or(0));
        if self.strikes(Fault::Crash, id) {
            self.env.checker.excuse_duplicates("a router crashed");
            self.schedule(SESSION_TIMEOUT, Happening::SessionEnds(member));
            return self.restart(place);
        }
        if self.strikes(Fault::Zombie, id) {
            self.env.checker.excuse_duplicates("a router lost its partitions");
            self.env.kafka.group.remove(member, &mut self.env.chance);
            router.consumer.next_heartbeat = self.env.now + self.env.chance.millis(0, 1500);
        }
        if self.strikes(Fault::Freeze, id) {
            let length = self.env.chance.millis(100, 4000);
            router.busy_until = router.busy_until.max(self.env.now + length);
            if length > SESSION_TIMEOUT {
                self.env.checker.excuse_duplicates("a router lost its partitions");
                self.schedule(SESSION_TIMEOUT, Happening::SessionEnds(member));
            }
        }
        if self.strikes(Fault::Stop, id) {
            router.inbox.push(Event::Stop);
        }
        if self.strikes(Fault::Pause, id) {
            router.inbox.push(Event::Paused(self.env.chance.rng.bool()));
        }
        if self.strikes(Fault::Reload, id) {
            router.reload(&mut self.env, &self.metrics);
        }
        self.routers[place] = Some(router);
    }
}
