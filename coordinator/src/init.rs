//! `init`, which writes the retail example.

use std::path::PathBuf;

use adsl_planner::error::Result;
use adsl_runs::init::write_example;

use crate::stdout::print;

#[derive(clap::Args)]
pub struct Init {
    /// The folder to write to. No file in it is replaced
    dir: PathBuf,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let job = write_example(&self.dir)?;
        print(format!(
            "wrote a retail example with made-up data; to train it, run\n  adsl-coordinator --config {}\n",
            job.display()
        ))
    }
}
