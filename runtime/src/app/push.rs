//! `router push`: checks a module, and publishes it in an OCI registry.

use router_config::{Invocation, Reference};
use router_core::Problem;
use serde_json::json;
use tracing::info;

use super::Ending;
use super::loader::Loader;
use crate::oci;
use crate::telemetry::{print, print_json};

pub fn push(invocation: &Invocation, address: &str, is_json: bool) -> Result<Ending, Problem> {
    let refusal = |help| Problem::invalid("this is not an address to push a module to").help(help);
    let reference: Reference = address.parse().map_err(refusal)?;
    if reference.digest.is_some() {
        return Err(refusal("give it a tag in place of the digest, which the push works out"));
    }
    let job = invocation.resolve()?;
    let loader = Loader::offline(&job, &router_sandbox::Sandboxes::open())?;
    let files = loader.read(&job.modules)?;
    let bytes = files[0].bytes.clone();
    let module = loader.compile(files)?.remove(0);

    info!("pushing {} to `{reference}`", bytesize::ByteSize(bytes.len() as u64));
    let pinned = Reference { digest: Some(oci::push(&reference, &module, &bytes)?), ..reference.clone() };
    if is_json {
        print_json(&json!({"reference": pinned.to_string(), "manifest": pinned.digest, "module": module.digest}));
    } else {
        let hash = module.digest.trim_start_matches("sha256:");
        print(&format!(
            "Pushed. Either of these runs just this module:\n\n  - use: {pinned}\n\n  - use: {reference}\n    sha256: {hash}\n"
        ));
    }
    Ok(Ending::Success)
}
