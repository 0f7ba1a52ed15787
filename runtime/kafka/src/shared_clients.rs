//! Clients that only ask about topics, which the jobs of a process share if their connections are the same.
//!
//! Each has four threads or more, and these would be most of what an idle job costs.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use router_config::Connection;
use router_core::Problem;

pub struct SharedClients<T>(Mutex<Vec<(Connection, Weak<T>)>>);

impl<T> SharedClients<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get(
        &self,
        connection: &Connection,
        make: impl FnOnce() -> Result<Arc<T>, Problem>,
    ) -> Result<Arc<T>, Problem> {
        let find = |known: &[(Connection, Weak<T>)]| {
            known.iter().filter(|(its, _)| its == connection).find_map(|(_, client)| client.upgrade())
        };
        if let Some(client) = find(&self.0.lock()) {
            return Ok(client);
        }
        // Not under the lock, since it may wait for a token.
        let new = make()?;
        let mut known = self.0.lock();
        known.retain(|(_, client)| client.strong_count() > 0);
        Ok(find(&known).unwrap_or_else(|| {
            known.push((connection.clone(), Arc::downgrade(&new)));
            Arc::clone(&new)
        }))
    }
}
