//! Each way to fail names its cause, and leaves the published run alone.

use super::site::Site;
use crate::support::{Run, S3};

#[test]
fn a_worker_with_the_wrong_token_and_its_coordinator_both_say_so() {
    let site = Site::new();
    site.embedded().run().succeeds();
    let published = site.manifest();
    let mut stranger = site.worker();
    let stranger = stranger.env("ADSL_TOKEN", "barley").start();
    stranger.wait_for("waiting for a coordinator");
    let run = site.coordinator(1).args(["--worker-timeout", "2"]).run();
    run.fails(1, &["only 0 of 1 workers joined", "ADSL_TOKEN", "--worker-timeout"]);
    stranger.end().fails(2, &["refused this worker", "wrong or missing token"]);
    assert_eq!(site.manifest(), published);
}

#[test]
fn a_run_that_loses_all_its_workers_for_good_is_saved() {
    let site = Site::new();
    let workers = site.workers(1);
    workers[0].wait_for("waiting for a coordinator");
    let run = site.coordinator(1).args(["--worker-timeout", "2", "--set", "train.checkpoint_seconds=3600"]).start();
    run.wait_for("epoch 1 of");
    drop(workers);
    run.end().fails(1, &["all workers were lost", "saved a checkpoint"]);
    site.embedded().run().says(&["resuming"]);
    site.assert_same_bits();
}

#[test]
fn bad_data_reads_the_same_as_on_one_machine() {
    let site = Site::new();
    site.edit("data/sales.csv", "\n7,1,", "\n7,2,");
    let _workers = site.workers(2);
    let embedded = site.embedded().run();
    assert!(embedded.stderr.contains("item = 7"), "{}", embedded.stderr);
    site.coordinator(2).run().fails(2, &[&embedded.stderr]);
}

#[test]
fn a_worker_that_reads_changed_data_ends_the_run() {
    for (row, cause) in [("\n7,1,1", "two workers read different data"), ("\n7,2,", "a source may have changed")] {
        let site = Site::new();
        let (workers, run) = (site.workers(1), site.coordinator(1).start());
        run.wait_for("epoch 1 of");
        drop(workers);
        site.edit("data/sales.csv", "\n7,1,", row);
        let _workers = site.workers(1);
        run.end().fails(2, &[cause]);
    }
}

#[test]
fn a_store_that_goes_away_is_named() {
    let (site, s3) = (Site::new(), S3::start());
    let mut train = site.embedded();
    let run = train.args(["--store", "s3://bucket/store", "--set", "train.epochs=100000"]).envs(s3.env()).start();
    run.wait_for("fitting");
    drop(s3);
    run.end().fails(1, &["s3://bucket/store"]);
}
