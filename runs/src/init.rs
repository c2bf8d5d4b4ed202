//! Writes the retail example: a job, a model and made-up data.

use std::fs;
use std::path::{Path, PathBuf};

use adsl_planner::error::{Context, Error, Result};

/// `example` is a link to `configs/retail`, so that the files are part of this package.
macro_rules! example {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../example/", $name)))),*] };
}

const FILES: [(&str, &str); 5] =
    example!["job.toml", "model.adsl", "data/items.csv", "data/orders.csv", "data/promotions.csv"];

/// Replaces no file. Returns the job file's path.
pub fn write_example(folder: &Path) -> Result<PathBuf> {
    let files = FILES.map(|(name, contents)| (folder.join(name), contents));
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Error::Invalid(format!("{} exists already; name another folder", taken.display())));
    }
    fs::create_dir_all(folder.join("data")).or_invalid(format_args!("cannot create {}", folder.display()))?;
    for (path, contents) in &files {
        fs::write(path, contents).or_fault(format_args!("cannot write {}", path.display()))?;
    }
    Ok(folder.join("job.toml"))
}
