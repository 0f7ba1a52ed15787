//! What `--format` and its companions stand for: keys of `--where`'s module, and a module that prints JSON.

use std::path::PathBuf;

use router_core::Problem;

use super::node::{Node, Value};
use super::{Limits, text_file};

pub const FORMAT: &str = "--format";

#[derive(Clone, Debug, Default)]
pub struct FormatFlags {
    pub format: Option<String>,
    pub key_format: Option<String>,
    /// The first has the message, and it imports the others.
    pub protos: Vec<PathBuf>,
    pub message: Option<String>,
}

fn text(text: &str) -> Node {
    Node::new(Value::Text(text.to_owned()), FORMAT)
}

impl FormatFlags {
    pub fn value_format(&self) -> Option<&str> {
        self.format.as_deref().or((!self.protos.is_empty()).then_some("protobuf"))
    }

    pub fn is_given(&self) -> bool {
        self.value_format().or(self.key_format.as_deref()).is_some()
    }

    pub fn needs_registry(&self) -> bool {
        let formats = [self.value_format().filter(|_| self.protos.is_empty()), self.key_format.as_deref()];
        formats.into_iter().any(|format| matches!(format, Some("avro" | "registry" | "protobuf")))
    }

    /// The keys of a module's config that say how to read.
    pub(super) fn config(&self, limits: &Limits) -> Result<Node, Problem> {
        if !self.protos.is_empty() && self.value_format() != Some("protobuf") {
            return Err(Problem::invalid("`--proto` is for Protobuf with no frame").help("leave it or `--format` out"));
        }
        let mut config = Node::empty_map(FORMAT);
        let keys = [
            (&["format"][..], self.value_format()),
            (&["key_format"], self.key_format.as_deref()),
            (&["proto", "message"], self.message.as_deref()),
        ];
        for (key, value) in keys {
            value.into_iter().for_each(|value| config.set(key, text(value)));
        }
        for (index, path) in self.protos.iter().enumerate() {
            let (name, schema) = (path.to_string_lossy(), text(&text_file::read(path, "the Protobuf schema", limits)?));
            config.set(&if index == 0 { vec!["proto", "schema"] } else { vec!["proto", "imports", &name] }, schema);
        }
        Ok(config)
    }

    /// Text is readable as it is.
    pub(super) fn printing_module(&self, mut config: Node) -> Node {
        for (format, key) in [(self.value_format(), "output_format"), (self.key_format.as_deref(), "output_key_format")]
        {
            if format.is_some_and(|format| format != "text") {
                config.set(&[key], text("json"));
            }
        }
        let mut module = Node::empty_map(FORMAT);
        module.set(&["use"], text("builtin:map"));
        module.set(&["config"], config);
        module
    }
}
