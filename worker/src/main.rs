//! `adsl-worker`: waits for a coordinator, runs its shards, and outlives it.

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Arc;

use adsl_planner::error::{Context, Result};
use adsl_worker::cluster::Worker;
use adsl_worker::net::{ClientFlags, LogFlags, Token};
use adsl_worker::resources::Resources;
use adsl_worker::signal::stop_signal;
use clap::Parser;
use tokio::runtime::{Builder, Runtime};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the shards of whichever adsl-coordinator listens at an address, for as long as it is left running.
///
/// It needs the coordinator's ADSL_TOKEN, and must be able to read the job's tables at the same paths or URLs.
#[derive(Parser)]
#[command(name = "adsl-worker", version)]
struct Cli {
    /// The address that the coordinator was given as --listen
    #[arg(long, value_name = "HOST:PORT", env = "ADSL_COORDINATOR")]
    coordinator: String,
    /// What to call this worker in the coordinator's log [default: its host and process id]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    tls: ClientFlags,
    #[command(flatten)]
    logs: LogFlags,
}

impl Cli {
    fn run(&self) -> Result<()> {
        let sources = Runtime::new().or_fault("cannot start")?;
        let workshop = sources.block_on(async { self.resources.workshop() })?;
        let threads = NonZeroUsize::new(rayon::current_num_threads()).unwrap_or(NonZeroUsize::MIN);
        let name = self.name.clone().unwrap_or_else(default_name);

        // This thread does nothing but talk, so that no amount of work delays a heartbeat.
        let network = Builder::new_current_thread().enable_all().build().or_fault("cannot start")?;
        let outcome = network.block_on(async {
            let stop = stop_signal()?;
            let worker =
                Worker::new(name, &self.coordinator, &self.tls, Token::from_env()?, threads, Arc::new(workshop))?;
            tokio::select! {
                Err(refusal) = worker.serve() => Err(refusal),
                signal = stop => {
                    tracing::info!("stopped by {signal}");
                    Ok(())
                }
            }
        });
        // Shutting down would wait for a task that nobody wants any more.
        std::mem::forget((sources, network));
        outcome
    }
}

fn default_name() -> String {
    format!("{}/{}", sysinfo::System::host_name().unwrap_or_default(), std::process::id())
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.logs.init();
    cli.logs.exit(cli.run())
}
