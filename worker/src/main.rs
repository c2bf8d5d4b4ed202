//! `adsl-worker`: waits for a coordinator, runs its shards, and outlives it.

use std::process::ExitCode;
use std::sync::Arc;

use adsl_cluster::net::{ClientFlags, Token};
use adsl_cluster::process::{LogFlags, ResourceFlags, catch_file_size_limit, stop_signal};
use adsl_cluster::worker::{PortFlags, Worker};
use adsl_planner::error::{Context, Result};
use clap::Parser;
use tokio::runtime::Builder;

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
    resources: ResourceFlags,
    #[command(flatten)]
    tls: ClientFlags,
    #[command(flatten)]
    port: PortFlags,
    #[command(flatten)]
    logs: LogFlags,
}

impl Cli {
    fn run(&self) -> Result<()> {
        self.resources.tune_allocator();
        let executor = Arc::new(self.resources.worker_executor()?);
        let name = self.name.clone().unwrap_or_else(default_name);

        // This thread does nothing but talk, so that no amount of work delays a heartbeat.
        let network = Builder::new_current_thread().enable_all().build().or_fault("cannot start")?;
        let outcome = network.block_on(async {
            catch_file_size_limit()?;
            let stop = stop_signal()?;
            let worker = Worker::new(
                name,
                &self.coordinator,
                &self.tls,
                self.port.clone(),
                Token::from_env()?,
                executor.threads(),
                executor.clone(),
            )?;
            tokio::select! {
                Err(refusal) = worker.serve() => Err(refusal),
                signal = stop => {
                    tracing::info!("stopped by {signal}");
                    Ok(())
                }
            }
        });
        // Shutting down would wait for a task that nobody wants any more, and free the tables one by one.
        std::mem::forget((executor, network));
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
