//! Finds and runs a language's tools.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use router_core::Problem;

/// Looks in the project's own folders first, and then on the `PATH`.
pub fn find(name: &str, first: &[PathBuf]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let found =
        first.iter().cloned().chain(std::env::split_paths(&path)).map(|folder| folder.join(name)).find(is_program)?;
    std::path::absolute(found).ok()
}

pub fn require(name: &str, first: &[PathBuf], how_to_install: &str) -> Result<PathBuf, Problem> {
    find(name, first).ok_or_else(|| Problem::failed(format!("`{name}` is not installed")).help(how_to_install))
}

pub fn command(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).stdin(Stdio::null());
    command
}

/// The tool's messages go to stderr, as they come.
pub fn run(command: &mut Command) -> Result<(), Problem> {
    capture(command.stdout(io::stderr())).map(drop)
}

/// The same, but its stdout is returned.
pub fn capture(command: &mut Command) -> Result<String, Problem> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let output = command.stderr(Stdio::inherit()).output();
    let output =
        output.map_err(|error| Problem::failed(format!("cannot run `{name}`: {error}")).help("install it again"))?;
    if !output.status.success() {
        return Err(Problem::failed(format!("`{name}` failed")).help("its own messages are above"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Asks a question quietly.
pub fn ask(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
