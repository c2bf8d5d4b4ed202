//! When a rerun resumes, and when it does not.

use std::fs;
use std::process::Command;

use super::site::Site;
use crate::support::Run;

/// A site whose run was stopped by SIGTERM, with no checkpoint but the ones that `checkpoint_seconds` asks for.
fn stopped(checkpoint_seconds: u32) -> Site {
    let site = Site::new();
    let worker = site.worker().start();
    let run = site.coordinator(1).args(["--set", &format!("train.checkpoint_seconds={checkpoint_seconds}")]).start();
    run.wait_for("epoch 1 of");
    // The round under way never ends, and the coordinator does not wait for it.
    worker.signal("STOP");
    run.signal("TERM");
    run.end().fails(1, &["stopped by SIGTERM", "saved a checkpoint"]);
    assert!(!site.path("store/latest.json").exists());
    site
}

#[test]
fn sigterm_saves_a_run_that_another_number_of_workers_takes_up() {
    let site = stopped(3600);
    assert_eq!(site.files("checkpoints").len(), 1);
    let _workers = site.workers(3);
    site.coordinator(3).run().says(&["resuming"]);
    site.assert_same_bits();
    assert!(site.manifest()["resumed_from_round"].as_u64().unwrap() >= 3);
    assert!(site.files("checkpoints").is_empty());
}

#[test]
fn an_embedded_run_is_saved_and_resumed_too() {
    let site = Site::new();
    site.edit("job.toml", "epochs = 4", "epochs = 200");
    site.edit("job.toml", "checkpoint_seconds = 0", "checkpoint_seconds = 3600");
    site.embedded().run().succeeds();
    let (whole, run) = (site.manifest(), site.embedded().start());
    run.wait_for("epoch 20 of");
    run.signal("TERM");
    run.end().fails(1, &["stopped by SIGTERM", "saved a checkpoint"]);
    assert_eq!(site.manifest(), whole);
    site.embedded().args(["--threads", "3"]).run().says(&["resuming"]);
    for key in ["fingerprint", "loss", "objective", "metrics"] {
        assert_eq!(site.manifest()[key], whole[key], "{key}");
    }
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_one_before() {
    let site = stopped(0);
    let newest = site.files("checkpoints").pop().unwrap();
    let mut bytes = fs::read(&newest).unwrap();
    bytes[1000] ^= 1;
    fs::write(newest, bytes).unwrap();
    site.embedded().run().says(&["damaged", "falling back", "resuming"]);
    site.assert_same_bits();
}

#[test]
fn any_change_starts_afresh_and_is_named() {
    let original = stopped(3600);
    let unfinished = || {
        let site = Site::new();
        Command::new("cp").arg("-r").args([original.path("store"), site.path("store")]).run().succeeds();
        site
    };
    let changes = [
        ("job.toml", "batch = 16", "batch = 17", "the job has changed"),
        ("model.adsl", "lift = 0", "lift = 0.1", "the model has changed"),
        ("data/sales.csv", "\n7,1,", "\n7,1,1", "the data has changed"),
        ("data/sales.csv", "\n299,7,", "\n300,7,", "the data has changed"),
        ("data/sales.csv", "0,0,1\n0,1,2\n", "0,1,2\n0,0,1\n", "resuming"),
    ];
    for (file, from, to, verdict) in changes {
        let site = unfinished();
        site.edit(file, from, to);
        site.embedded().run().says(&[verdict]);
        assert_eq!(site.manifest()["resumed_from_round"].is_null(), verdict != "resuming");
    }
    let site = unfinished();
    site.embedded().arg("--fresh").run().succeeds();
    assert!(site.manifest()["resumed_from_round"].is_null());
}
