//! Module projects: writing a new one, and building one with its language's own tools.

mod build;
mod contract;
mod templates;
mod tool;

use std::fs;
use std::path::Path;

pub use build::build;
use router_core::Problem;

/// What `router build` writes in a project, whatever its language.
pub const MODULE: &str = "module.wasm";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "typescript")]
    Ts,
    Go,
    C,
}

impl Language {
    /// The file by which each kind of project is known.
    const MARKS: [(&str, Self); 6] = [
        ("Cargo.toml", Self::Rust),
        ("module.py", Self::Python),
        ("module.js", Self::Js),
        ("module.ts", Self::Ts),
        ("go.mod", Self::Go),
        ("module.c", Self::C),
    ];

    pub fn of(folder: &Path) -> Result<Self, Problem> {
        let found: Vec<_> = Self::MARKS.iter().filter(|(mark, _)| folder.join(mark).is_file()).collect();
        match found[..] {
            [(_, language)] => Ok(*language),
            // Such a project compiles its TypeScript itself.
            [(_, Self::Js), (_, Self::Ts)] => Ok(Self::Js),
            [(one, _), (other, _), ..] => {
                Err(Problem::invalid(format!("`{}` has both `{one}` and `{other}`", folder.display()))
                    .help("keep one language in each folder"))
            }
            [] => Err(Problem::invalid(format!("`{}` is not a module's project", folder.display())).help(format!(
                "it needs one of `{}`; `router new` writes one",
                Self::MARKS.map(|(mark, _)| mark).join("`, `")
            ))),
        }
    }
}

pub fn create(folder: &Path, language: Language) -> Result<(), Problem> {
    let holds_work = |entry: std::io::Result<fs::DirEntry>| entry.map_or(true, |entry| entry.file_name() != ".git");
    if folder.is_file() || fs::read_dir(folder).is_ok_and(|mut entries| entries.any(holds_work)) {
        return Err(Problem::invalid(format!("`{}` exists and is not an empty folder", folder.display()))
            .help("give a new name"));
    }
    let write = || {
        fs::create_dir_all(folder)?;
        let name = package_name(&folder.canonicalize()?);
        templates::files(language).try_for_each(|(path, text)| {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, text.replace("PROJECT_NAME", &name))
        })
    };
    write().map_err(|error: std::io::Error| {
        Problem::failed(format!("cannot write `{}`: {error}", folder.display())).help("choose another place")
    })
}

/// The folder's name, in a form that Cargo, npm and Go all accept, and that no dependency has.
fn package_name(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty() && *word != "module").collect();
    let starts_well = words.first().is_some_and(|word| word.starts_with(|c: char| c.is_ascii_alphabetic()));
    [(!starts_well).then_some("my")].into_iter().flatten().chain(words).chain(["module"]).collect::<Vec<_>>().join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_folder_gives_a_name_that_every_tool_accepts() {
        let names =
            ["/a/My Filter", "/a/2024", "/a/é\"", "/a/my_module", "/a/serde"].map(|path| package_name(Path::new(path)));
        assert_eq!(names, ["my-filter-module", "my-2024-module", "my-module", "my-module", "serde-module"]);
    }
}
