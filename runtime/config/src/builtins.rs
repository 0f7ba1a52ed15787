//! The modules that ship inside the binary. `scripts/assets` builds them from `builtins/`.

use router_core::{Problem, nearest};

pub const PREFIX: &str = "builtin:";

macro_rules! embedded {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!("../assets/builtin_", $name, ".wasm")))),*] };
}

static BUILTINS: [(&str, &[u8]); 10] =
    embedded!("switch", "map", "ttl", "rekey", "fields", "validate", "debezium", "stats", "dedupe", "rate_limit");

/// Its name and its bytes.
pub fn find(name: &str) -> Result<(&'static str, &'static [u8]), Problem> {
    let names = BUILTINS.map(|(name, _)| name);
    BUILTINS.iter().find(|(known, _)| *known == name).copied().ok_or_else(|| {
        let help = match nearest(name, names) {
            Some(near) => format!("did you mean `{PREFIX}{near}`?"),
            None => format!("use one of `{}`", names.join("`, `")),
        };
        Problem::invalid(format!("there is no built-in module `{name}`")).help(help)
    })
}
