//! A small job in a folder of its own, and the processes that train it.

use std::fmt::Write;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Background, Run, coordinator, worker};

pub const TOKEN: &str = "open-sesame";

/// Two fits, each with rounds and a finish, then outputs: every kind of order, and a checkpoint after each round.
const JOB: &str = r#"
model = "model.adsl"
vars = { data = "data" }

[tables]
Sales = { path = "${data}/sales.csv", key = ["item", "week"] }
Items = { by = "Sales", key = ["item"] }
Week = { by = "Sales", key = ["week"] }

[train]
epochs = 4
batch = 16
shards = 5
rounds = 3
finish = 4
checkpoint_seconds = 0

[evaluate]
holdout = "Sales.item >= 290"
"#;

const MODEL: &str = "
observe Sales
target Sales.units
param Items.level = 1 in [0.01 ..]
param Week.lift = 0
predict Sales.mean = Items.level * exp(Week.lift)
minimize -loglik.poisson(Sales.mean, Sales.units)
";

/// The fingerprint of an embedded run that nothing disturbed.
pub static FINGERPRINT: LazyLock<Value> = LazyLock::new(|| Site::new().undisturbed());

pub struct Site {
    folder: TempDir,
    pub address: String,
    fingerprint: &'static LazyLock<Value>,
}

impl Site {
    pub fn new() -> Self {
        let site = Self::of(JOB, MODEL, &FINGERPRINT);
        let mut sales = "item,week,units\n".to_owned();
        for (item, week) in (0..300).flat_map(|item| (0..8).map(move |week| (item, week))) {
            writeln!(sales, "{item},{week},{}", (item % 7 + 1) * (week % 3 + 1) + (item * week) % 4).unwrap();
        }
        fs::write(site.path("data/sales.csv"), sales).unwrap();
        site
    }

    /// With an empty folder `data`.
    pub fn of(job: &str, model: &str, fingerprint: &'static LazyLock<Value>) -> Self {
        let site = Self { folder: tempfile::tempdir().unwrap(), address: private_address(), fingerprint };
        fs::create_dir(site.path("data")).unwrap();
        fs::write(site.path("job.toml"), job).unwrap();
        fs::write(site.path("model.adsl"), model).unwrap();
        site
    }

    /// The fingerprint of an embedded run.
    pub fn undisturbed(&self) -> Value {
        self.embedded().run().succeeds();
        self.manifest()["fingerprint"].clone()
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(from), "no `{from}` in {name}");
        fs::write(self.path(name), text.replacen(from, to, 1)).unwrap();
    }

    pub fn embedded(&self) -> Command {
        let mut command = coordinator();
        command.arg("--config").arg(self.path("job.toml"));
        command
    }

    pub fn explain(&self, flags: &[&str]) -> String {
        coordinator().arg("explain").args(flags).arg("--config").arg(self.path("job.toml")).run().succeeds()
    }

    pub fn coordinator(&self, workers: usize) -> Command {
        let mut command = self.embedded();
        command.args(["--listen", &self.address, "--workers", &workers.to_string()]).env("ADSL_TOKEN", TOKEN);
        command
    }

    pub fn worker(&self) -> Command {
        let mut command = worker();
        command.args(["--coordinator", &self.address, "--threads", "1"]).env("ADSL_TOKEN", TOKEN);
        command
    }

    pub fn workers(&self, count: usize) -> Vec<Background> {
        (0..count).map(|_| self.worker().start()).collect()
    }

    /// The published run's.
    pub fn manifest(&self) -> Value {
        published(&self.path("store"))
    }

    #[track_caller]
    pub fn assert_same_bits(&self) {
        assert_eq!(self.manifest()["fingerprint"], **self.fingerprint);
    }

    /// Embedded, and on the three workers that it has.
    pub fn assert_fails_alike(&self, phrase: &str) {
        let embedded = self.embedded().run();
        let message = embedded.stderr[embedded.stderr.find("error: ").unwrap()..].to_owned();
        embedded.fails(2, &[phrase]);
        self.coordinator(3).run().fails(2, &[&message]);
    }

    /// The files in a folder of the store, in order.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("store").join(folder)).into_iter().flatten();
        let mut files: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        files.sort();
        files
    }
}

pub fn published(store: &Path) -> Value {
    let read = |path: PathBuf| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
    read(store.join("runs").join(read(store.join("latest.json"))["run"].as_str().unwrap()).join("manifest.json"))
}

/// Coordinators come and go, so a free port is not enough: each site has a loopback address that no other uses.
pub fn private_address() -> String {
    static SITES: AtomicU8 = AtomicU8::new(1);
    let [.., high, low] = std::process::id().to_be_bytes();
    let host = Ipv4Addr::new(127, high | 0x80, low, SITES.fetch_add(1, Ordering::Relaxed));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().to_string()
}

/// Writes `cert.pem` and `key.pem` for a server at `host`.
pub fn make_certificate(folder: &Path, host: &str) {
    Command::new("openssl")
        .args("req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=adsl".split(' '))
        .args(["-addext", &format!("subjectAltName=IP:{host}"), "-addext", "basicConstraints=CA:FALSE"])
        .current_dir(folder)
        .run()
        .succeeds();
}
