//! The command line, and the exit status.

mod examples;
mod flags;
mod operating;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use router_core::{Kind, Problem};

use self::flags::{DemoFlags, DiffFlags, InspectFlags, RunFlags};
use self::operating::{DlqCommand, ExplainFlags, OffsetsCommand, PushFlags};
use crate::app::{self, Ending};
use crate::project::Language;
use crate::telemetry;
use crate::telemetry::{LogFormat, print};

/// Routes Kafka records through sandboxed WebAssembly modules
#[derive(Parser)]
#[command(name = "router", version, after_help = examples::ROUTER)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Read variables for the config's ${VAR} from this file
    #[arg(long, global = true, value_name = "FILE", help_heading = "Everywhere")]
    env_file: Option<PathBuf>,
    /// The form of the logs on stderr; RUST_LOG sets their level
    #[arg(long, global = true, value_enum, default_value_t, value_name = "FORMAT", help_heading = "Everywhere")]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Route records from Kafka or stdin, to Kafka or stdout
    #[command(after_help = examples::RUN)]
    Run(Box<RunFlags>),
    /// Route sample trades on an embedded broker, and show where they land
    #[command(after_help = examples::DEMO)]
    Demo(DemoFlags),
    /// Write a module's project, with its config and its tests
    #[command(after_help = examples::NEW)]
    New {
        /// A new or empty folder
        dir: PathBuf,
        /// The module's language
        #[arg(long, value_enum, default_value_t = Language::Rust)]
        lang: Language,
    },
    /// Build a project into module.wasm, with its language's own tools
    #[command(after_help = examples::BUILD)]
    Build {
        /// The project's folder
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Run YAML cases through the modules, with no broker
    #[command(after_help = examples::TEST)]
    Test {
        /// Test files, or folders to search for *.test.yaml
        #[arg(default_value = ".", value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    /// Check configs and their modules, with no broker
    #[command(after_help = examples::LINT)]
    Lint {
        /// The files to check, or folders of jobs
        #[arg(default_value = "router.yaml", value_name = "CONFIG")]
        configs: Vec<PathBuf>,
    },
    /// Show a module's hooks, imports, contract version and digest
    #[command(after_help = examples::INSPECT)]
    Inspect(InspectFlags),
    /// Show where two modules, or two configs, disagree; writes and commits nothing
    #[command(after_help = examples::DIFF)]
    Diff(Box<DiffFlags>),
    /// Show what a job does with a record, and why; writes and commits nothing
    #[command(after_help = examples::EXPLAIN)]
    Explain(ExplainFlags),
    /// List a job's dead letters, or replay them
    #[command(subcommand, after_help = examples::DLQ)]
    Dlq(DlqCommand),
    /// Show a job's offsets, or reset them
    #[command(subcommand, after_help = examples::OFFSETS)]
    Offsets(OffsetsCommand),
    /// Publish a module in an OCI registry
    #[command(after_help = examples::PUSH)]
    Push(PushFlags),
    /// Print the config's JSON Schema, for editors
    #[command(after_help = examples::SCHEMA)]
    Schema,
    /// Print a shell's completion script
    #[command(after_help = examples::COMPLETIONS)]
    Completions { shell: Shell },
}

pub fn main() -> ExitCode {
    let matches = Arguments::command().get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let default_filter = match arguments.command {
        // A case that fails shows its own logs.
        Command::Test { .. } => "off,config=warn",
        Command::Lint { .. } | Command::Inspect(_) => "info,module=off",
        // What a module logs is part of the explanation.
        Command::Explain(_) => "warn,module=off",
        Command::Dlq(DlqCommand::Replay { .. }) => "warn,module=info",
        _ => "info",
    };
    telemetry::init_logging(arguments.log_format, default_filter);
    app::exit_on_panic();
    let ending =
        execute(arguments, matches.subcommand().map_or(&matches, |(_, matches)| matches)).unwrap_or_else(|problem| {
            telemetry::report(&problem);
            if problem.kind == Kind::Invalid { Ending::Invalid } else { Ending::Failure }
        });
    telemetry::flush(std::time::Duration::from_secs(5));
    ExitCode::from(ending as u8)
}

fn execute(Arguments { command, env_file, .. }: Arguments, matches: &ArgMatches) -> Result<Ending, Problem> {
    match command {
        Command::Run(flags) => app::run(&flags.invocation(env_file, matches)?),
        Command::Demo(flags) => {
            let modules = flags.modules.in_order(matches)?;
            // Someone at a terminal with a module of their own is about to change it.
            let is_editing = !modules.is_empty() && io::stdin().is_terminal() && io::stdout().is_terminal();
            app::demo(modules, flags.keep_running || is_editing)
        }
        Command::New { dir, lang } => app::new(&dir, lang),
        Command::Build { dir } => app::build(&dir),
        Command::Test { paths } => app::test(&paths, env_file.as_deref()),
        Command::Lint { configs } => Ok(app::lint(&configs, env_file.as_deref())),
        Command::Inspect(flags) => app::inspect(&flags.invocation()?),
        Command::Diff(flags) => app::diff(&flags.invocations(env_file)?, flags.samples),
        Command::Explain(flags) => flags.execute(env_file),
        Command::Dlq(command) => command.execute(env_file),
        Command::Offsets(command) => command.execute(env_file),
        Command::Push(flags) => flags.execute(),
        Command::Schema => {
            print(&router_config::json_schema());
            Ok(Ending::Success)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "router", &mut script);
            print(&String::from_utf8_lossy(&script));
            Ok(Ending::Success)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_do_not_contradict_each_other() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        for command in Arguments::command().get_subcommands() {
            let help = command.get_after_help().unwrap().to_string().replace("\\\n", "");
            let lines: Vec<_> = help.lines().map(str::trim).filter(|line| line.starts_with("router ")).collect();
            assert!(!lines.is_empty(), "{}", command.get_name());
            for line in lines {
                let words = line.split_whitespace().take_while(|word| !["<", ">", "#"].contains(word));
                assert!(Arguments::try_parse_from(words).is_ok(), "{line}");
            }
        }
    }
}
