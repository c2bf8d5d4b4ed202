//! The native module by itself. The repository's `tests/python.rs` runs the package's tests, which lie beside this file.

use std::env::consts::DLL_SUFFIX;
use std::process::Command;

#[test]
fn the_library_loads_into_a_python_that_has_no_packages() {
    let library = std::env::current_exe().unwrap().with_file_name(format!("libadsl_python{DLL_SUFFIX}"));
    let script = "import sys, importlib.machinery as m; print(m.ExtensionFileLoader('_native', sys.argv[1]).load_module().VERSION)";
    let output = Command::new("python3").args(["-I", "-S", "-c", script]).arg(library).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(stdout.trim(), env!("CARGO_PKG_VERSION"), "{stderr}");
}
