//! Reads a state topic as `docs/state.md` describes it.

use std::collections::BTreeMap;

use crate::Broker;

/// For names that need not be cut or changed.
pub fn state_topic(group: &str, source: &str) -> String {
    format!("wasm-router.state.{group}.{source}.{:08x}", crc32fast::hash(format!("{group}\0{source}").as_bytes()))
}

impl Broker {
    /// The committed entries of one module, by partition and key, for the group that has the source's name.
    pub fn read_state(&self, source: &str, module: &str) -> BTreeMap<(i32, Vec<u8>), Vec<u8>> {
        let (prefix, mut entries) = ([&[1, 0, module.len() as u8], module.as_bytes()].concat(), BTreeMap::new());
        self.visit(&state_topic(source, source), |record| {
            let Some(key) = record.key.as_ref().and_then(|key| key.strip_prefix(&prefix[..])) else { return };
            match record.value {
                Some(value) => entries.insert((record.partition, key.to_vec()), value[8..].to_vec()),
                None => entries.remove(&(record.partition, key.to_vec())),
            };
        });
        entries
    }

    /// What `tests/guests/counter.rs` has committed, for each partition that it has counted.
    pub fn read_counts(&self, source: &str, module: &str) -> Vec<u64> {
        let counts = self.read_state(source, module).into_iter().filter(|((_, key), _)| key == b"count");
        counts.map(|(_, count)| String::from_utf8_lossy(&count).parse().expect("a count")).collect()
    }
}
