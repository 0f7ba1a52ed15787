//! The `limits` section, with its defaults.

use std::num::{NonZeroU8, NonZeroU32};
use std::time::Duration;

use router_core::Size;
use schemars::JsonSchema;
use serde::Deserialize;

use super::quantity::Period;

const MIB: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    pub in_flight: Size,
    pub batch_size: Size,
    pub module_size: Size,
    pub config_size: Size,
    pub config_depth: NonZeroU8,
    pub line_length: Size,
    pub time: Period,
    pub memory: Size,
    pub stack: Size,
    pub copies: NonZeroU32,
    pub record_size: Size,
    pub topics: NonZeroU32,
    pub counters: u32,
    pub log_rate: u32,
    pub tables: Size,
    pub state: Size,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            in_flight: Size(64 * MIB),
            batch_size: Size(128 * MIB),
            module_size: Size(128 * MIB),
            config_size: Size(MIB),
            config_depth: const { NonZeroU8::new(32).unwrap() },
            line_length: Size(16 * MIB),
            time: Period(Duration::from_secs(1)),
            memory: Size(256 * MIB),
            stack: Size(MIB),
            copies: const { NonZeroU32::new(10_000).unwrap() },
            record_size: Size(16 * MIB),
            topics: const { NonZeroU32::new(1000).unwrap() },
            counters: 1000,
            log_rate: 100,
            tables: Size(1024 * MIB),
            state: Size(256 * MIB),
        }
    }
}

/// What one module sets for itself.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct ModuleLimits {
    time: Option<Period>,
    memory: Option<Size>,
}

impl ModuleLimits {
    pub fn over(&self, limits: &Limits) -> Limits {
        Limits {
            time: self.time.unwrap_or(limits.time),
            memory: self.memory.unwrap_or(limits.memory),
            ..limits.clone()
        }
    }
}
