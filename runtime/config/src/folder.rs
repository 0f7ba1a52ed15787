//! Finds the jobs of a folder.

use std::fs;
use std::path::{Path, PathBuf};

use router_core::Problem;

/// Each config with its job's name, in the order of those. Hidden files and test files are none.
pub fn job_files(folder: &Path) -> Result<Vec<(String, PathBuf)>, Problem> {
    let unreadable = |error| {
        Problem::invalid(format!("cannot read the folder `{}`: {error}", folder.display()))
            .help("check its permissions")
    };
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let is_yaml =
            path.extension().is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"));
        if is_yaml && !name.starts_with('.') && !name.to_lowercase().ends_with(".test") && path.is_file() {
            found.push((name, path));
        }
    }
    found.sort();
    Ok(found)
}
