//! `init`, which writes the retail example.

use std::fs;
use std::path::PathBuf;

use adsl_planner::error::{Context, Error, Result};

use super::print;

/// `example` is a link to `configs/retail`, so that the files are part of this package.
macro_rules! example {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../example/", $name)))),*] };
}

const FILES: [(&str, &str); 5] =
    example!["job.toml", "model.adsl", "data/items.csv", "data/orders.csv", "data/promotions.csv"];

#[derive(clap::Args)]
pub(super) struct Init {
    /// The folder to write to. No file in it is replaced
    dir: PathBuf,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let files = FILES.map(|(name, contents)| (self.dir.join(name), contents));
        if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
            return Err(Error::Invalid(format!("{} exists already; name another folder", taken.display())));
        }
        fs::create_dir_all(self.dir.join("data")).or_invalid(format_args!("cannot create {}", self.dir.display()))?;
        for (path, contents) in &files {
            fs::write(path, contents).or_fault(format_args!("cannot write {}", path.display()))?;
        }
        let job = self.dir.join("job.toml");
        print(format!(
            "wrote a retail example with made-up data; to train it, run\n  adsl-coordinator --config {}\n",
            job.display()
        ))
    }
}
