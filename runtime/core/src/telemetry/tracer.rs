//! What the core needs from whatever traces records, which has a clock and chance of its own.

use std::any::Any;
use std::fmt::Debug;
use std::time::Instant;

use crate::{Batch, Routed};

pub trait Tracer: Debug + Send + Sync {
    /// Begins a span for each record that it samples, and marks that record's copies. A span ends when it is dropped,
    /// which is once its whole batch has settled.
    fn trace(&self, batch: &Batch, routed: &mut Routed, began: Instant) -> Vec<Box<dyn Any>>;
}
