//! `adsl-coordinator`, the command line. Results go to stdout; logs and errors go to stderr.

mod backtest;
mod init;
mod inspect;
mod job;
mod predict;
mod progress;
mod query;
mod runs;
mod serve;
mod stdout;
mod train;

use std::process::ExitCode;

use adsl_cluster::process::{LogFlags, catch_file_size_limit, stop_in_background};
use adsl_planner::error::{Context, Result};
use adsl_planner::job::Job;
use clap::{CommandFactory, Parser, Subcommand};

use crate::stdout::print;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXIT_CODES: &str = "Exit codes: 0 done; 1 fault; 2 bad job, model or data; 3 trained, but a gate refused to \
                          publish; 4 another run holds the store.";

#[derive(Parser)]
#[command(name = "adsl-coordinator", version, about, after_help = EXIT_CODES, arg_required_else_help = true)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    train: train::Train,
    #[command(flatten)]
    logs: LogFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Write a job and a model: for your own file with --from, or else an example
    Init(init::Init),
    /// Validate the job, the model, the schemas and the keys, without training
    Check(inspect::Check),
    /// Print the PolyStar and the scan plan
    Explain(inspect::Explain),
    /// Backtest several models, or a grid of [vars], and rank them
    Backtest(backtest::Backtest),
    /// Compute outputs on today's tables with a stored run's parameters
    Predict(predict::Predict),
    /// Run SQL over the store and the job's tables
    Query(query::Query),
    /// Serve the store over Arrow Flight and Flight SQL
    Serve(serve::Serve),
    #[command(hide = true)]
    ServeChild(serve::Child),
    /// List the kept runs, oldest first
    Runs(runs::Runs),
    /// Compare two kept runs: their scores, forecasts and parameters
    Compare(runs::Compare),
    /// Publish a kept run: roll back, or overrule a gate
    Promote(runs::Promote),
    /// Print the JSON Schema of a job file, for editors
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    async fn run(self, logs: &LogFlags) -> Result<()> {
        match self {
            Self::Init(command) => command.run().await,
            Self::Check(command) => command.run(),
            Self::Explain(command) => command.run(),
            Self::Backtest(command) => command.run().await,
            Self::Predict(command) => command.run().await,
            Self::Query(command) => command.run().await,
            Self::Serve(command) => command.run(logs).await,
            Self::ServeChild(command) => command.run().await,
            Self::Runs(command) => command.run().await,
            Self::Compare(command) => command.run().await,
            Self::Promote(command) => command.run().await,
            Self::Schema => print(format!("{:#}\n", schemars::schema_for!(Job).as_value())),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "adsl-coordinator", &mut script);
                print(script)
            }
        }
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.logs.init();
    let outcome = tokio::runtime::Runtime::new().or_fault("cannot start").and_then(|runtime| {
        runtime.block_on(async { catch_file_size_limit() })?;
        let outcome = match cli.command {
            Some(command) => runtime.block_on(command.run(&cli.logs)),
            None => runtime.block_on(cli.train.run()),
        };
        stop_in_background(runtime);
        outcome
    });
    cli.logs.exit(outcome)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }
}
