//! The one source of chance in a run: which faults it has, when they strike, and how long everything takes.

use std::time::Duration;

use fastrand::Rng;

macro_rules! faults {
    ($($(#[$doc:meta])* $name:ident: $one_in:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fault { $($(#[$doc])* $name,)* }

        impl Fault {
            /// Each with how many of its occasions there are to one on which it strikes.
            pub const ALL: &[(Self, u32)] = &[$((Self::$name, $one_in),)*];
        }
    };
}

faults! {
    /// A message takes up to two seconds.
    SlowNetwork: 25,
    /// A batch is not written, through no fault of its own.
    WriteOutage: 15,
    /// A batch is written, and its producer is told that it timed out.
    LostAcknowledgement: 20,
    /// The client takes only the first copy of a batch.
    PartialBatch: 5,
    /// A producer has an error that it cannot recover from.
    FatalWrite: 150,
    DestinationMissing: 15,
    MetadataOutage: 3,
    CommitFails: 6,
    /// A commit never gets an answer, whether it took effect or not.
    CommitHangs: 30,
    /// A transaction stays open for a while after its offsets are in it.
    SlowCommit: 2,
    /// An assignment starts at the group's offsets although an open transaction is about to move them.
    StaleOffsets: 1,
    TransactionsRefused: 6,
    SourceTopicReplaced: 60,
    Rebalance: 8,
    /// The group expels a router, which carries on for a while without knowing it.
    Zombie: 15,
    /// A router does nothing for a while, as in a long pause of its machine.
    Freeze: 20,
    Crash: 20,
    Stop: 20,
    /// An operator pauses a router, or resumes it.
    Pause: 20,
    Reload: 6,
    /// A reload brings a version that traps on records which the others pass.
    BadVersion: 2,
    SlowHook: 2,
    HookOutage: 12,
    /// These seven meet only the router's own client.
    CutConnection: 25,
    /// The client gives a connection up, and its requests arrive later all the same.
    StalledConnection: 25,
    /// That of a partition, or of the transactions.
    LeaderMoves: 5,
    StaleMetadata: 3,
    ConcurrentTransactions: 2,
    /// A broker forgets a producer whose last batch has only old timestamps.
    ProducerExpires: 2,
    /// A broker refuses a batch, and does not say for which records.
    CulpritsUnnamed: 1,
    /// These two come with the records, and not by chance.
    RejectedRecord: 0,
    OversizedBatch: 0,
}

pub struct Chance {
    pub rng: Rng,
    /// By `Fault`.
    enabled: Vec<bool>,
    pub struck: Vec<u64>,
    /// No fault strikes any more.
    pub is_calm: bool,
}

impl Chance {
    /// A run has only some of the faults, so that one does not hide what another would show.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let one_in = rng.u32(2..7);
        let enabled = Fault::ALL.iter().map(|_| rng.u32(..one_in) == 0).collect();
        Self { rng, enabled, struck: vec![0; Fault::ALL.len()], is_calm: false }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.enabled[fault as usize]
    }

    /// Call it on each occasion for the fault.
    pub fn strikes(&mut self, fault: Fault) -> bool {
        let strikes = !self.is_calm && self.has(fault) && self.rng.u32(..Fault::ALL[fault as usize].1) == 0;
        self.struck[fault as usize] += u64::from(strikes);
        strikes
    }

    pub fn count(&mut self, fault: Fault) {
        self.struck[fault as usize] += 1;
    }

    pub fn millis(&mut self, least: u64, most: u64) -> Duration {
        Duration::from_micros(self.rng.u64(least * 1000..=most * 1000))
    }

    /// How long a message takes.
    pub fn latency(&mut self) -> Duration {
        if self.strikes(Fault::SlowNetwork) { self.millis(100, 2000) } else { self.millis(1, 15) }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}
