//! The modules' state: a map for each module and source partition, which is committed with that partition's offset.
//!
//! ```text
//! hook writes ──▶ in the map, and can be taken back ──record is routed──▶ final ──record settles──▶ committed
//! ```
//!
//! The map is always ahead of the group's offset, so each write is also kept in a journal, under the offset of its
//! record. A commit stores the writes of the records before its offset, and no others.

mod clock;
mod eraser;
mod format;
mod module;
mod partition;
mod restoration;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use eraser::StateEraser;
pub use format::state_topic;
pub(crate) use module::Author;
pub use module::{ModuleState, WriteError};
pub use partition::PartitionState;
pub(crate) use partition::SetAside;
pub use restoration::Restoration;
pub(crate) use restoration::StateSlot;

use crate::{Problem, Size};

/// All the workers of a job share it.
#[derive(Debug)]
pub struct StateSettings {
    /// The group that it is committed with. Without one it is only in memory.
    pub group: Option<String>,
    limit: Size,
    used: AtomicUsize,
    /// That of partitions whose logs are being read, which can hold more on the way than at their ends.
    restoring: AtomicUsize,
}

impl StateSettings {
    pub fn new(group: Option<String>, limit: Size) -> Arc<Self> {
        Arc::new(Self { group, limit, used: AtomicUsize::new(0), restoring: AtomicUsize::new(0) })
    }

    /// With the partitions that are being restored, twice the limit is allowed.
    fn check_limit(&self, with_restoring: bool) -> Result<(), Problem> {
        let [used, restoring] = [&self.used, &self.restoring].map(|bytes| bytes.load(Ordering::Relaxed));
        let counted = if with_restoring { (used + restoring) / 2 } else { used };
        if counted <= self.limit.0 {
            return Ok(());
        }
        Err(Problem::failed(format!("the modules' state is over `limits.state` ({})", self.limit))
            .help("raise that limit, or share the partitions among more routers; nothing is lost"))
    }
}
