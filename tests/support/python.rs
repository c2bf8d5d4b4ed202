//! A Python with the packages in `tests/requirements.txt`, installed under `target/` on first use.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Run, repository};

static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    fs::create_dir_all(scratch).unwrap();
    // Another process may be running tests too.
    let lock = File::create(scratch.join("venv.lock")).unwrap();
    lock.lock().unwrap();

    let (venv, requirements) = (scratch.join("venv"), repository("tests/requirements.txt"));
    let (python, installed) = (venv.join("bin/python"), venv.join("requirements.txt"));
    if fs::read(&installed).ok() != fs::read(&requirements).ok() {
        Command::new("python3").args(["-m", "venv"]).arg(&venv).run().succeeds();
        Command::new(&python).args(["-m", "pip", "install", "--quiet", "-r"]).arg(&requirements).run().succeeds();
        fs::copy(requirements, installed).unwrap();
    }
    python
});

pub fn python() -> Command {
    Command::new(&*PYTHON)
}
