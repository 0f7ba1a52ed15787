//! `router new` and `router build`.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use router_config::{Limits, ModuleSpec};
use router_core::{Module as _, Problem, Text};
use router_sandbox::{Module, ModuleFile, Sandboxes};

use super::Ending;
use crate::project::{self, Language, MODULE};
use crate::telemetry::print;

pub fn new(folder: &Path, language: Language) -> Result<Ending, Problem> {
    project::create(folder, language)?;
    let tools = match language {
        Language::Python => "  python3 -m venv .venv && .venv/bin/pip install -r requirements.txt\n",
        Language::Js | Language::Ts => "  npm install\n",
        Language::Rust | Language::Go | Language::C => "",
    };
    let name = folder.to_string_lossy();
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    let quoted = if is_plain { name.into_owned() } else { format!("'{}'", name.replace('\'', r"'\''")) };
    print(&format!(
        "Wrote a module that keeps NYSE trades. Next:\n\n  cd {}\n{tools}  router build\n  router test\n",
        Text(&quoted)
    ));
    Ok(Ending::Success)
}

pub fn build(folder: &Path) -> Result<Ending, Problem> {
    let bytes = project::build(folder)?;
    let path = folder.join(MODULE);
    let path = path.strip_prefix(".").unwrap_or(&path);

    // This checks it, and fills the compile cache, so a router that is watching takes it up at once.
    let limits = Limits::default();
    let sandbox = Sandboxes::open().with_stack(limits.stack)?;
    let file = ModuleFile::new(&ModuleSpec::embedded(&path.to_string_lossy(), &[], "{}"), bytes.clone().into())?;
    let module = Module::load(&sandbox, file, &limits)?;

    let replace = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&bytes)?;
        fs::set_permissions(&file, Permissions::from_mode(0o644))?;
        Ok(file.persist(path)?)
    };
    replace().map_err(|error: std::io::Error| {
        Problem::failed(format!("cannot write `{}`: {error}", path.display())).help("check the folder's permissions")
    })?;
    print(&format!(
        "built {} ({}, {})\n",
        Text(&path.to_string_lossy()),
        bytesize::ByteSize(bytes.len() as u64),
        module.short_digest()
    ));
    Ok(Ending::Success)
}
