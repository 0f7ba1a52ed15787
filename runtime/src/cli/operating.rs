//! The flags of the commands that look after a job. Their names are a promise to users.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};
use router_config::{Format, Invocation, ModuleFlag, Time};
use router_core::{Cause, Position, Problem};

use super::examples;
use super::flags::{pairs, with_limits};
use crate::app::{self, Ending, Filter, Target};

#[derive(Args)]
pub struct JobFlags {
    /// The job's YAML config
    #[arg(default_value = "router.yaml")]
    config: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// In place of the config's, as for `router run`
    #[arg(long, value_name = "HOST:PORT", help_heading = "Overrides")]
    brokers: Option<String>,
    /// The same for the job's consumer group
    #[arg(long, help_heading = "Overrides")]
    group: Option<String>,
    /// A librdkafka property, for whichever client knows it
    #[arg(short = 'X', value_name = "PROPERTY=VALUE", help_heading = "Overrides")]
    properties: Vec<String>,
    /// Set a key of `limits`, as in time=5s
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Overrides")]
    limit: Vec<String>,
}

impl JobFlags {
    fn invocation(&self, env_file: Option<PathBuf>) -> Result<Invocation, Problem> {
        if self.config.is_dir() {
            return Err(
                Problem::invalid("this command is for one job, and that is a folder").help("name one of its files")
            );
        }
        let (config, brokers, properties) =
            (Some(self.config.clone()), self.brokers.clone(), pairs("-X", &self.properties)?);
        let mut invocation = Invocation { config, env_file, brokers, properties, ..Invocation::default() };
        if let Some(group) = &self.group {
            invocation.set("--group", "input.kafka.group", group);
        }
        with_limits(invocation, &self.limit)
    }
}

#[derive(Args)]
pub struct ExplainFlags {
    /// A record to read from Kafka; repeat it for more. Without it, records come from stdin
    #[arg(long, value_name = "TOPIC:PARTITION:OFFSET")]
    at: Vec<Position>,
    /// The format of stdin [default: lines]
    #[arg(long, value_enum, value_name = "FORMAT", conflicts_with = "at")]
    input_format: Option<Format>,
    #[command(flatten)]
    job: JobFlags,
}

impl ExplainFlags {
    pub fn execute(self, env_file: Option<PathBuf>) -> Result<Ending, Problem> {
        app::explain(&self.job.invocation(env_file)?, &self.at, self.input_format, self.job.json)
    }
}

#[derive(Args)]
pub struct FilterFlags {
    /// Only the dead letters with this cause
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(Cause::ALL.map(Cause::name)))]
    cause: Option<String>,
    /// Only those that failed at or after this RFC 3339 time
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
}

impl From<FilterFlags> for Filter {
    fn from(FilterFlags { cause, since }: FilterFlags) -> Self {
        Self::new(cause.map(|cause| cause.to_lowercase()), since)
    }
}

#[derive(Subcommand)]
pub enum DlqCommand {
    /// Count the job's dead letters by cause, module and message
    #[command(after_help = examples::DLQ)]
    List {
        #[command(flatten)]
        filter: FilterFlags,
        /// Print the dead letters themselves, in the `records` format
        #[arg(long)]
        records: bool,
        #[command(flatten)]
        job: JobFlags,
    },
    /// Send them through the job's modules again, each of them once
    #[command(after_help = examples::DLQ)]
    Replay {
        #[command(flatten)]
        filter: FilterFlags,
        /// Count what would be written, and write nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        job: JobFlags,
    },
}

impl DlqCommand {
    pub fn execute(self, env_file: Option<PathBuf>) -> Result<Ending, Problem> {
        match self {
            Self::List { filter, records, job } => {
                app::list_dead_letters(&job.invocation(env_file)?, &filter.into(), records, job.json)
            }
            Self::Replay { filter, dry_run, job } => {
                app::replay_dead_letters(&job.invocation(env_file)?, filter.into(), dry_run, job.json)
            }
        }
    }
}

#[derive(Subcommand)]
pub enum OffsetsCommand {
    /// Show each partition's committed offset, lag and owner
    #[command(after_help = examples::OFFSETS)]
    Show(JobFlags),
    /// Move the offsets of a job that is stopped, and clear its state
    #[command(after_help = examples::OFFSETS)]
    Reset {
        /// earliest, latest, an RFC 3339 time, or TOPIC:PARTITION:OFFSET, which can be repeated
        #[arg(long, required = true, value_name = "WHERE")]
        to: Vec<Target>,
        /// Carry the plan out; without this, it is only printed
        #[arg(long)]
        execute: bool,
        #[command(flatten)]
        job: JobFlags,
    },
}

impl OffsetsCommand {
    pub fn execute(self, env_file: Option<PathBuf>) -> Result<Ending, Problem> {
        match self {
            Self::Show(job) => app::show_offsets(&job.invocation(env_file)?, job.json),
            Self::Reset { to, execute, job } => app::reset_offsets(&job.invocation(env_file)?, &to, execute, job.json),
        }
    }
}

#[derive(Args)]
pub struct PushFlags {
    /// A .wasm file
    module: String,
    /// Where it goes, as oci://HOST/REPOSITORY:TAG
    address: String,
    /// Print the digests as JSON
    #[arg(long)]
    json: bool,
}

impl PushFlags {
    pub fn execute(self) -> Result<Ending, Problem> {
        let modules = vec![ModuleFlag { source: self.module, settings: Vec::new() }];
        app::push(&Invocation { modules, ..Invocation::default() }, &self.address, self.json)
    }
}
