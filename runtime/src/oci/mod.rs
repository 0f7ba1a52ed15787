//! Modules as OCI artifacts, laid out as the CNCF's Wasm working group has it: one layer, which is the module.
//!
//! Nothing that a registry or the cache gives is used before it is checked against its digest.

mod login;
mod repository;

use std::collections::BTreeMap;

use router_config::{Limits, Reference, digest_of, parse_digest};
use router_core::Problem;
use router_sandbox::{Cache, Module};
use serde::Deserialize;
use serde_json::json;

use self::repository::{Access, Repository};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";
const TITLE: &str = "org.opencontainers.image.title";

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
    size: u64,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

impl Layer {
    /// `oras push` gives a file a general type, unless it is told one.
    fn is_module(&self) -> bool {
        self.media_type.contains("wasm") || self.annotations.get(TITLE).is_some_and(|name| name.ends_with(".wasm"))
    }
}

/// With `pin`, or a digest in the reference, what the cache has needs no registry.
pub fn pull(
    reference: &Reference,
    pin: Option<&str>,
    cache: Option<&Cache>,
    limits: &Limits,
) -> Result<Vec<u8>, Problem> {
    let cached = |digest: Option<&str>| cache?.load_pulled(digest?);
    let keep = |bytes: &Vec<u8>| cache.iter().for_each(|cache| cache.store_pulled(bytes));
    let check_size = |size: u64| match size <= limits.module_size.0 as u64 {
        true => Ok(()),
        false => Err(Problem::invalid(format!(
            "the module `{reference}` is over `limits.module_size` ({})",
            limits.module_size
        ))
        .help("build it in release mode, or raise the limit")),
    };
    if let Some(bytes) = cached(pin).filter(|_| reference.digest.is_none()) {
        return check_size(bytes.len() as u64).map(|()| bytes);
    }
    let mut repository = Repository::new(reference, Access::Pull)?;
    let manifest = match cached(reference.digest.as_deref()) {
        Some(bytes) => bytes,
        None => {
            let manifest = repository.manifest().map_err(|problem| with_hint_of_digests(reference, problem))?;
            verified(reference, manifest, reference.digest.as_deref()).inspect(keep)?
        }
    };
    let (digest, size) = module_layer(&manifest).ok_or_else(|| {
        Problem::invalid(format!("`{reference}` is not a module: its manifest does not have one WebAssembly layer"))
            .help("publish one with `router push`")
    })?;
    // A tag can move on, while the registry keeps the module that it stood for.
    if let Some(pin) = pin.filter(|pin| *pin != digest && reference.digest.is_none())
        && let Ok(bytes) = repository.blob(pin, limits.module_size.0 as u64)
    {
        return check_size(bytes.len() as u64).and_then(|()| verified(reference, bytes, Some(pin))).inspect(keep);
    }
    check_size(size)?;
    match cached(Some(&digest)) {
        Some(bytes) => Ok(bytes),
        None => verified(reference, repository.blob(&digest, size)?, Some(&digest)).inspect(keep),
    }
}

fn with_hint_of_digests(reference: &Reference, problem: Problem) -> Problem {
    const HINT: &str = "`@` takes the digest of the manifest, and `sha256` that of the module";
    let help = problem.help.as_ref().filter(|_| reference.digest.is_some()).map(|help| format!("{help}; {HINT}"));
    Problem { help: help.or(problem.help), ..problem }
}

fn module_layer(manifest: &[u8]) -> Option<(String, u64)> {
    let manifest: Manifest = serde_json::from_slice(manifest).ok()?;
    let [layer] = manifest.layers.iter().filter(|layer| layer.is_module()).collect::<Vec<_>>()[..] else { return None };
    Some((parse_digest(&layer.digest)?, layer.size))
}

fn verified(reference: &Reference, bytes: Vec<u8>, expected: Option<&str>) -> Result<Vec<u8>, Problem> {
    match (expected, digest_of(&bytes)) {
        (Some(expected), found) if found != expected => {
            Err(Problem::invalid(format!("the registry of `{reference}` gives {found} in place of {expected}"))
                .help("do not trust it before you know why; its storage may be damaged"))
        }
        _ => Ok(bytes),
    }
}

/// Returns the digest of the manifest, which depends only on the module and on the repository's name.
pub fn push(reference: &Reference, module: &Module, bytes: &[u8]) -> Result<String, Problem> {
    let description = module.describe();
    let imports: Vec<_> = description.imports.iter().map(|(name, _)| name).collect();
    let config = json!({
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [module.digest],
        "component": {"exports": description.exports, "imports": imports},
    });
    let config = config.to_string().into_bytes();
    let title = format!("{}.wasm", reference.name());
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": {"mediaType": CONFIG, "digest": digest_of(&config), "size": config.len()},
        "layers": [{"mediaType": LAYER, "digest": module.digest, "size": bytes.len(), "annotations": {TITLE: title}}],
    });
    let (manifest, mut repository) = (manifest.to_string().into_bytes(), Repository::new(reference, Access::Push)?);
    repository.put_blob(&config)?;
    repository.put_blob(bytes)?;
    repository.put_manifest(&manifest)?;
    Ok(digest_of(&manifest))
}
