//! Machines of our own making: each has its own network, and its own small disk where the site's folder was.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::site::{FINGERPRINT, Site, make_certificate, published};
use crate::support::{Background, Run};

struct Machine {
    /// The namespaces last as long as this process.
    keeper: Background,
    folder: PathBuf,
}

impl Machine {
    /// Holds copies of the site's `files`, and no others.
    fn new(site: &Site, files: &[&str]) -> Self {
        let script = r#"mount -t tmpfs -o size=4m disk "$0" && mkdir "$0/data" && echo ready >&2 && exec sleep 600"#;
        let keeper = Command::new("unshare").args(["--net", "--mount", "sh", "-c", script]).arg(site.folder()).start();
        keeper.wait_for("ready");
        let folder = format!("/proc/{}/root{}", keeper.child.id(), site.folder().display());
        for file in files {
            fs::copy(site.path(file), Path::new(&folder).join(file)).unwrap();
        }
        let machine = Self { keeper, folder: folder.into() };
        machine.ip("link set lo up");
        machine
    }

    fn enter(&self, command: &Command) -> Command {
        let mut entered = Command::new("nsenter");
        entered.args(["--net", "--mount", "--target", &self.keeper.child.id().to_string()]);
        entered.arg(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => entered.env(name, value),
                None => entered.env_remove(name),
            };
        }
        entered
    }

    fn ip(&self, words: &str) {
        self.enter(Command::new("ip").args(words.split(' '))).run().succeeds();
    }

    fn fill_disk(&self) {
        fs::write(self.folder.join("ballast"), vec![1; 4 << 20]).unwrap_err();
    }
}

#[test]
#[ignore = "needs root, unshare and ip; tests/run includes it where they work"]
fn machines_that_share_no_folder_train_over_tls_through_a_dropped_link() {
    let mut site = Site::new();
    site.address = "10.0.0.1:7050".to_owned();
    make_certificate(site.folder(), "10.0.0.1");
    // The coordinator has no tables, and the workers no job and no store.
    let hub = Machine::new(&site, &["job.toml", "model.adsl", "cert.pem", "key.pem"]);
    hub.ip("link add name switch up type bridge");
    hub.ip("address add 10.0.0.1/24 dev switch");
    let _workers = [2, 3].map(|host| {
        let machine = Machine::new(&site, &["data/sales.csv", "cert.pem"]);
        hub.ip(&format!("link add name to{host} type veth peer name eth0 netns {}", machine.keeper.child.id()));
        hub.ip(&format!("link set to{host} master switch up"));
        machine.ip(&format!("address add 10.0.0.{host}/24 dev eth0"));
        machine.ip("link set eth0 up");
        (machine.enter(site.worker().env("ADSL_TLS_CA", site.path("cert.pem"))).start(), machine)
    });
    let tls = [("ADSL_TLS_CERT", site.path("cert.pem")), ("ADSL_TLS_KEY", site.path("key.pem"))];
    let run = hub.enter(site.coordinator(2).envs(tls)).start();

    run.wait_for("epoch 1 of");
    hub.ip("link set switch down");
    for _ in 0..2 {
        run.wait_for("is lost: it was silent");
    }
    hub.ip("link set switch up");
    run.end().says(&["joined"]);
    assert_eq!(published(&hub.folder.join("store"))["fingerprint"], *FINGERPRINT);
}

#[test]
#[ignore = "needs root, unshare and ip; tests/run includes it where they work"]
fn a_full_disk_is_named_and_harms_no_published_run() {
    let site = Site::new();
    let machine = Machine::new(&site, &["job.toml", "model.adsl", "data/sales.csv"]);
    machine.enter(&site.embedded()).run().succeeds();
    let (store, before) = (machine.folder.join("store"), published(&machine.folder.join("store")));
    machine.fill_disk();

    // In a checkpoint, in publishing, and under a worker's shards.
    machine.enter(&site.embedded()).run().fails(1, &["checkpoint", "No space left"]);
    machine.enter(site.embedded().args(["--set", "train.checkpoint_seconds=3600"])).run().fails(1, &["No space left"]);
    let _worker = machine.enter(site.worker().args(["--memory", "1KiB"]).env("TMPDIR", site.folder())).start();
    machine.enter(&site.coordinator(1)).run().fails(1, &["cannot keep the rows", "No space left"]);
    assert_eq!(published(&store), before);
}
