//! Reads a text file as people save it, or says what is wrong with it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use router_core::Problem;

use super::Limits;

/// `what` names the file's role, as in "the config".
pub fn read(path: &Path, what: &str, limits: &Limits) -> Result<String, Problem> {
    decode(&read_bytes(path, what, limits)?, path, what)
}

pub fn read_bytes(path: &Path, what: &str, limits: &Limits) -> Result<Vec<u8>, Problem> {
    let name = path.display();
    let limit = limits.config_size;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.0 as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Problem::invalid(format!("cannot read {what} `{name}`: {error}")).help("check its path"))?;

    if bytes.starts_with(b"\0asm") {
        return Err(
            Problem::invalid(format!("`{name}` is a module, not {what}")).help(format!("use `--module {name}`"))
        );
    }
    if bytes.len() > limit.0 {
        return Err(Problem::invalid(format!("`{name}` is over `limits.config_size` ({limit})"))
            .help("raise it with `--limit config_size=SIZE`"));
    }
    Ok(bytes)
}

pub fn decode(bytes: &[u8], path: &Path, what: &str) -> Result<String, Problem> {
    let name = path.display();
    let not_utf8 = |at: usize| {
        let line = bytes[..at].iter().filter(|&&byte| byte == b'\n').count() + 1;
        Problem::invalid(format!("{what} is not UTF-8 text")).at(format!("{name}:{line}")).help("save it as UTF-8")
    };
    // UTF-16 without a byte-order mark is valid UTF-8, but full of NULs.
    if let Some(at) = bytes.iter().position(|&byte| byte == 0) {
        return Err(not_utf8(at));
    }
    let text = str::from_utf8(bytes).map_err(|error| not_utf8(error.valid_up_to()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
