//! The command line, and the exit status.

mod flags;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::flags::{DemoFlags, DiffFlags, RunFlags};
use crate::app::{self, Ending};
use crate::problem::{Kind, Problem};
use crate::telemetry::{self, LogFormat};

/// Routes Kafka records through sandboxed WebAssembly modules
#[derive(Parser)]
#[command(name = "router", version, after_help = "Start with `router demo`.")]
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
    #[command(after_help = flags::RUN_EXAMPLES)]
    Run(Box<RunFlags>),
    /// Route sample trades on an embedded broker, and show where they land
    Demo(DemoFlags),
    /// Show where two modules disagree; writes and commits nothing
    #[command(after_help = flags::DIFF_EXAMPLES)]
    Diff(Box<DiffFlags>),
}

pub fn main() -> ExitCode {
    let matches = Arguments::command().get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    telemetry::init_logging(arguments.log_format);
    match execute(arguments, matches.subcommand().map_or(&matches, |(_, matches)| matches)) {
        Ok(Ending::Success) => ExitCode::SUCCESS,
        Ok(Ending::Failure) => ExitCode::from(1),
        Err(problem) => {
            telemetry::report(&problem);
            ExitCode::from(if problem.kind == Kind::Invalid { 2 } else { 1 })
        }
    }
}

fn execute(Arguments { command, env_file, .. }: Arguments, matches: &ArgMatches) -> Result<Ending, Problem> {
    match command {
        Command::Run(flags) => app::run(&flags.invocation(env_file, matches)?),
        Command::Demo(flags) => app::demo(flags.modules.in_order(matches)?, flags.keep_running),
        Command::Diff(flags) => app::diff(&flags.invocation()?, flags.samples),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_do_not_contradict_each_other() {
        Arguments::command().debug_assert();
    }
}
