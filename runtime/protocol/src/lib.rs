//! The router's own Kafka client: it fetches and produces whole batches, and runs transactions.
//!
//! Like the core, it has no I/O, clock or thread. A [`Fetcher`] or a [`Producer`] puts requests in its [`Outbox`],
//! and is told their answers and the time.

mod backoff;
mod fetcher;
mod leaders;
pub mod messages;
mod outbox;
mod producer;
#[cfg(test)]
mod tests;

pub use backoff::Backoff;
pub use fetcher::{FetchSettings, Fetcher, News};
pub use leaders::ClusterSettings;
pub use outbox::{Address, Answer, Client, Lane, Link, Outbox, Ticket, Unanswered};
pub use producer::{MOST_IN_FLIGHT, ProduceSettings, Producer, TransactionSettings, refused_state};
