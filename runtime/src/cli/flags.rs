//! The flags of each command, and the config keys that they stand for. Their names are a promise to users.

use std::path::PathBuf;

use clap::{ArgMatches, Args};
use router_config::{End, Format, FormatFlags, Invocation, ModuleFlag, Time};
use router_core::Problem;

const VALUE_FORMATS: [&str; 8] = ["json", "text", "ltsv", "msgpack", "avro", "registry", "protobuf", "connect"];

/// The value may be a secret, so clap must not be the one to refuse it: it would print it.
fn pair(flag: &str, text: &str) -> Result<(String, String), Problem> {
    match text.split_once('=') {
        Some((key, value)) if !key.split('.').any(str::is_empty) => Ok((key.to_owned(), value.to_owned())),
        _ => Err(Problem::invalid(format!("`{flag}` takes a name, `=` and a value"))
            .help(format!("write `{flag} NAME=VALUE`"))),
    }
}

pub fn pairs(flag: &str, texts: &[String]) -> Result<Vec<(String, String)>, Problem> {
    texts.iter().map(|text| pair(flag, text)).collect()
}

#[derive(Args)]
#[command(next_help_heading = "Modules")]
pub struct ModuleFlags {
    /// A module to run, builtin:NAME or oci://…; repeat it for a chain. It replaces the config's modules
    #[arg(long, value_name = "FILE")]
    module: Vec<String>,
    /// Configure the --module before it; KEY may be dotted, and VALUE is a YAML scalar
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl ModuleFlags {
    pub fn in_order(&self, matches: &ArgMatches) -> Result<Vec<ModuleFlag>, Problem> {
        let positions = |flag| matches.indices_of(flag).into_iter().flatten();
        let mut modules: Vec<_> =
            self.module.iter().map(|source| ModuleFlag { source: source.clone(), settings: Vec::new() }).collect();
        for (setting, position) in self.set.iter().zip(positions("set")) {
            let Some(module) = modules[..positions("module").filter(|&module| module < position).count()].last_mut()
            else {
                return Err(Problem::invalid("`--set` has no `--module` before it")
                    .help("write `--module FILE --set KEY=VALUE`"));
            };
            module.settings.push(pair("--set", setting)?);
        }
        Ok(modules)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
struct InputFlags {
    /// The cluster's addresses, separated by commas
    #[arg(long, value_name = "HOST:PORT")]
    brokers: Option<String>,
    /// A topic to read; without one, records come from stdin
    #[arg(long, value_name = "TOPIC")]
    from: Vec<String>,
    /// Where a partition with no stored offset begins: earliest, latest or an RFC 3339 time
    #[arg(long, value_name = "WHEN")]
    start: Option<String>,
    /// Stop before this RFC 3339 time
    #[arg(long, value_name = "TIME")]
    end: Option<Time>,
    /// Read stdin, in this format
    #[arg(long, value_enum, value_name = "FORMAT", conflicts_with = "from")]
    input_format: Option<Format>,
    /// A librdkafka property, for whichever client knows it
    #[arg(short = 'X', value_name = "PROPERTY=VALUE")]
    properties: Vec<String>,
    /// Set a key of `limits`, as in time=5s
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Running")]
    limit: Vec<String>,
}

impl InputFlags {
    fn invocation(&self, stops_at_end: bool) -> Result<Invocation, Problem> {
        let mut invocation = Invocation {
            brokers: self.brokers.clone(),
            from: self.from.clone(),
            end: self.end.map(End::At).or(stops_at_end.then_some(End::Current)),
            input_format: self.input_format,
            properties: pairs("-X", &self.properties)?,
            ..Invocation::default()
        };
        if let Some(start) = &self.start {
            invocation.set("--start", "input.kafka.start", start);
        }
        with_limits(invocation, &self.limit)
    }
}

pub(super) fn with_limits(mut invocation: Invocation, limits: &[String]) -> Result<Invocation, Problem> {
    for (name, value) in pairs("--limit", limits)? {
        invocation.set("--limit", &format!("limits.{name}"), value);
    }
    Ok(invocation)
}

#[derive(Args)]
pub struct RunFlags {
    /// A YAML config, or a folder with one for each job; flags override them
    config: Option<PathBuf>,
    #[command(flatten)]
    modules: ModuleFlags,
    /// Keep only the records that match this CEL condition, after all modules
    #[arg(long = "where", value_name = "CEL", allow_hyphen_values = true, help_heading = "Modules")]
    conditions: Vec<String>,
    /// How --where reads values. On stdout, they are then printed as JSON [default: json]
    #[arg(long, value_name = "NAME", value_parser = VALUE_FORMATS, help_heading = "Formats")]
    format: Option<String>,
    /// The same for keys [default: text or bytes]
    #[arg(long, value_name = "NAME", value_parser = VALUE_FORMATS, hide_possible_values = true, help_heading = "Formats")]
    key_format: Option<String>,
    /// The registry that has the records' schemas
    #[arg(long, value_name = "URL", help_heading = "Formats")]
    schema_registry: Option<String>,
    /// The .proto file of values that have no frame; repeat it for the files that it imports
    #[arg(long, value_name = "FILE", help_heading = "Formats")]
    proto: Vec<PathBuf>,
    /// The message of that file [default: its first]
    #[arg(long, value_name = "NAME", requires = "proto", help_heading = "Formats")]
    message: Option<String>,
    #[command(flatten)]
    input: InputFlags,
    /// The consumer group [default: wasm-router.FROM.TO]
    #[arg(long, help_heading = "Input")]
    group: Option<String>,
    /// Stop at the end offsets that are seen at start
    #[arg(long, conflicts_with = "end", help_heading = "Input")]
    stop_at_end: bool,
    /// Route at most this many records a second
    #[arg(long, value_name = "N", conflicts_with = "input_format", help_heading = "Input")]
    max_rate: Option<String>,

    /// The topic for the records that modules keep; without it or --group, they go to stdout
    #[arg(long, value_name = "TOPIC", help_heading = "Output")]
    to: Option<String>,
    /// preserve (the default), murmur2, crc32, round_robin or least_backup
    #[arg(long, value_name = "NAME", help_heading = "Output")]
    partitioner: Option<String>,
    /// Write to stdout, in this format
    #[arg(long, value_enum, value_name = "FORMAT", help_heading = "Output")]
    output_format: Option<Format>,
    /// The topic for the records that fail
    #[arg(long, value_name = "TOPIC", help_heading = "Output")]
    dead_letter: Option<String>,
    /// stop, dead_letter or discard [default: dead_letter if there is such a topic, else stop]
    #[arg(long, value_name = "POLICY", help_heading = "Output")]
    on_error: Option<String>,

    /// Commit copies, dead letters and offsets in one transaction
    #[arg(long, help_heading = "Running")]
    exactly_once: bool,
    /// The client that fetches and produces: auto, batches or librdkafka [default: auto]
    #[arg(long, value_name = "NAME", help_heading = "Running")]
    data_path: Option<String>,
    /// Threads, each with its own consumer, producer and module instances [default: 1]
    #[arg(long, value_name = "N", help_heading = "Running")]
    workers: Option<String>,
    /// Serve /metrics, /healthz, /readyz, /status, /reload, /pause and /resume here
    #[arg(long, value_name = "HOST:PORT", help_heading = "Running")]
    admin: Option<String>,
    /// Do not reload when a file changes; SIGHUP and POST /reload still do
    #[arg(long, help_heading = "Running")]
    no_watch: bool,
}

impl RunFlags {
    pub fn invocation(&self, env_file: Option<PathBuf>, matches: &ArgMatches) -> Result<Invocation, Problem> {
        let mut invocation = Invocation {
            config: self.config.clone(),
            env_file,
            modules: self.modules.in_order(matches)?,
            conditions: self.conditions.clone(),
            formats: FormatFlags {
                format: self.format.clone(),
                key_format: self.key_format.clone(),
                protos: self.proto.clone(),
                message: self.message.clone(),
            },
            output_format: self.output_format,
            ..self.input.invocation(self.stop_at_end)?
        };
        let settings = [
            ("--group", "input.kafka.group", self.group.as_deref()),
            ("--max-rate", "input.kafka.max_rate", self.max_rate.as_deref()),
            ("--to", "output.kafka.topic", self.to.as_deref()),
            ("--schema-registry", "schema_registry.url", self.schema_registry.as_deref()),
            ("--partitioner", "output.kafka.partitioner", self.partitioner.as_deref()),
            ("--dead-letter", "dead_letter.topic", self.dead_letter.as_deref()),
            ("--on-error", "on_error", self.on_error.as_deref()),
            ("--exactly-once", "delivery", self.exactly_once.then_some("exactly_once")),
            ("--data-path", "data_path", self.data_path.as_deref()),
            ("--workers", "workers", self.workers.as_deref()),
            ("--admin", "admin.listen", self.admin.as_deref()),
            ("--no-watch", "reload.watch", self.no_watch.then_some("false")),
        ];
        for (flag, key, value) in settings {
            if let Some(value) = value {
                invocation.set(flag, key, value);
            }
        }
        Ok(invocation)
    }
}

#[derive(Args)]
pub struct DemoFlags {
    /// Leave the broker and the router up, and print the broker's address; the default for --module at a terminal
    #[arg(long)]
    pub keep_running: bool,
    #[command(flatten)]
    pub modules: ModuleFlags,
}

#[derive(Args)]
pub struct InspectFlags {
    /// A .wasm file, builtin:NAME or oci://…
    module: String,
    /// Configure it, if it needs that to list its hooks
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl InspectFlags {
    pub fn invocation(&self) -> Result<Invocation, Problem> {
        let module = ModuleFlag { source: self.module.clone(), settings: pairs("--set", &self.set)? };
        Ok(Invocation { modules: vec![module], ..Invocation::default() })
    }
}

#[derive(Args)]
pub struct DiffFlags {
    /// The module that runs today, or its config (*.yaml)
    old: String,
    /// The module, or the config, that would replace it
    new: String,
    /// Configure both modules
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Configure only OLD
    #[arg(long, value_name = "KEY=VALUE")]
    set_old: Vec<String>,
    /// Configure only NEW
    #[arg(long, value_name = "KEY=VALUE")]
    set_new: Vec<String>,
    /// The output topic of the job that they run in; nothing is written to it
    #[arg(long, value_name = "TOPIC")]
    to: Option<String>,
    /// The registry to read schemas from; nothing is registered in it
    #[arg(long, value_name = "URL")]
    schema_registry: Option<String>,
    /// How many records to show for each kind of disagreement
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub samples: usize,
    #[command(flatten)]
    input: InputFlags,
}

impl DiffFlags {
    /// The old side, and the new.
    pub fn invocations(&self, env_file: Option<PathBuf>) -> Result<[Invocation; 2], Problem> {
        let is_config = |source: &str| [".yaml", ".yml"].iter().any(|ending| source.to_lowercase().ends_with(ending));
        let has_settings = !(self.set.is_empty() && self.set_old.is_empty() && self.set_new.is_empty());
        if is_config(&self.old) != is_config(&self.new) {
            return Err(Problem::invalid("one side is a config, and the other a module").help("give two of either"));
        } else if is_config(&self.old) && has_settings {
            return Err(
                Problem::invalid("`--set` is for modules, and these are configs").help("change a config itself")
            );
        }
        let mut both = Invocation { env_file, output_format: Some(Format::Records), ..self.input.invocation(true)? };
        if let Some(to) = &self.to {
            both.set("--to", "output.kafka.topic", to);
        }
        if let Some(url) = &self.schema_registry {
            both.set("--schema-registry", "schema_registry.url", url);
        }
        let side = |source: &str, flag, own| -> Result<Invocation, Problem> {
            if is_config(source) {
                return Ok(Invocation { config: Some(source.into()), ..both.clone() });
            }
            let settings = [pairs("--set", &self.set)?, pairs(flag, own)?].concat();
            Ok(Invocation { modules: vec![ModuleFlag { source: source.to_owned(), settings }], ..both.clone() })
        };
        Ok([side(&self.old, "--set-old", &self.set_old)?, side(&self.new, "--set-new", &self.set_new)?])
    }
}
