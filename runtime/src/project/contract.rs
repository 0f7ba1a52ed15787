//! Does what would otherwise take `wit-bindgen` and `wasm-tools`, so that nobody has to install them.

use std::fs;
use std::path::Path;

use anyhow::Result;
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::{Resolve, WorldId};
use wit_component::StringEncoding;

pub const WIT: &str = include_str!("../../assets/router.wit");

/// The world of every SDK.
pub const SDK_WORLD: &str = "batch-interceptor";

pub struct Contract {
    resolve: Resolve,
    pub worlds: Vec<(String, WorldId)>,
}

impl Contract {
    /// Reads a project's `wit` folder, where a user may have added a world.
    pub fn read(folder: &Path) -> Result<Self> {
        let mut resolve = Resolve::default();
        let (package, _) = resolve.push_path(folder)?;
        let worlds = resolve.packages[package].worlds.iter().map(|(name, &world)| (name.clone(), world)).collect();
        Ok(Self { resolve, worlds })
    }

    pub fn embed(&self, world: WorldId, module: &mut Vec<u8>) -> Result<()> {
        wit_component::embed_component_metadata(module, &self.resolve, world, StringEncoding::UTF8)
    }

    pub fn write_c_bindings(&mut self, world: WorldId, folder: &Path) -> Result<()> {
        let mut files = Files::default();
        wit_bindgen_c::Opts::default().build().generate(&mut self.resolve, world, &mut files)?;
        fs::create_dir_all(folder)?;
        for (name, content) in files.iter() {
            match name.strip_suffix(".c") {
                Some(world) => fs::write(folder.join(name), freeing_destinations(str::from_utf8(content)?, world))?,
                None => fs::write(folder.join(name), content)?,
            }
        }
        Ok(())
    }
}

/// wit-bindgen frees a `list<string>` only in the first interface that has one, and `fields` comes before `batching`.
fn freeing_destinations(bindings: &str, world: &str) -> String {
    const FREE: &str = "void exports_router_guest_batching_batch_free(exports_router_guest_batching_batch_t *ptr) {\n";
    match bindings.contains("_free(&ptr->destinations)") {
        true => bindings.to_owned(),
        false => bindings.replace(FREE, &format!("{FREE}  {world}_list_string_free(&ptr->destinations);\n")),
    }
}
