//! The worker by itself. The tests of a whole cluster are in the repository's `tests/`.

use std::process::Command;

#[test]
fn a_setting_that_can_never_work_ends_the_worker_at_once() {
    let cases: [(&[&str], &str, &str); 4] = [
        (&["--coordinator", "127.0.0.1"], "sesame", "write HOST:PORT"),
        (&["--coordinator", "127.0.0.1:0", "--tls-ca", "missing.pem"], "sesame", "cannot read missing.pem"),
        (&["--coordinator", "127.0.0.1:0", "--threads", "0"], "sesame", "--threads"),
        (&["--coordinator", "127.0.0.1:0"], "", "ADSL_TOKEN"),
    ];
    for (flags, token, phrase) in cases {
        let output = Command::new(env!("CARGO_BIN_EXE_adsl-worker")).args(flags).env("ADSL_TOKEN", token).output();
        let (output, expected) = (output.unwrap(), Some(2));
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == expected && stderr.contains(phrase), "{flags:?}: {stderr}");
    }
}
