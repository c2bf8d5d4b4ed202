//! The Python package, whose own tests are in `python/tests`.

use std::env::consts::DLL_SUFFIX;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Run, coordinator, python, repository};

/// A Python that imports the package as a wheel would lay it out. maturin would build DataFusion a second time, with
/// other features, so the library is the one that Cargo built with the tests of the whole workspace.
fn with_package() -> (Command, TempDir) {
    let site = TempDir::new().unwrap();
    let package = site.path().join("adsl");
    fs::create_dir(&package).unwrap();
    for file in fs::read_dir(repository("python/adsl")).unwrap().map(Result::unwrap) {
        if file.file_type().unwrap().is_file() && !file.file_name().to_string_lossy().ends_with(".so") {
            fs::copy(file.path(), package.join(file.file_name())).unwrap();
        }
    }
    let library = std::env::current_exe().unwrap().with_file_name(format!("libadsl_python{DLL_SUFFIX}"));
    symlink(library, package.join("_native.abi3.so")).unwrap();

    let mut python = python();
    python.current_dir(site.path()).env("PYTHONPATH", site.path()).env("COORDINATOR", coordinator().get_program());
    (python, site)
}

#[test]
fn the_package_passes_its_tests() {
    let (mut python, _site) = with_package();
    let outcome = python.args(["-m", "pytest", "-q", "-p", "no:cacheprovider"]).arg(repository("python/tests")).run();
    assert!(outcome.code == Some(0) && !outcome.stdout.contains("skipped"), "{}{}", outcome.stdout, outcome.stderr);
}

#[test]
fn the_stubs_describe_the_native_module() {
    let (mut python, _site) = with_package();
    let outcome =
        python.args(["-m", "mypy.stubtest", "adsl._native", "--mypy-config-file"]).arg(repository("mypy.ini")).run();
    assert_eq!(outcome.code, Some(0), "{}{}", outcome.stdout, outcome.stderr);
}
