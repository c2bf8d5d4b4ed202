//! Clusters in which nothing goes wrong.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;

use super::site::{FINGERPRINT, Site, TOKEN};
use crate::support::{Run, S3, coordinator, python, repository, worker};

#[test]
fn every_conformance_case_has_one_fingerprint_on_any_number_of_workers() {
    let (site, mut workers) = (Site::new(), Vec::new());
    let folders = fs::read_dir(repository("tests/cases")).unwrap().map(|entry| entry.unwrap().path());
    let jobs: Vec<_> = folders.map(|case| case.join("job.toml")).filter(|job| job.exists()).collect();
    assert!(jobs.len() >= 10);
    let fingerprints = |count: usize| -> Vec<Value> {
        let train = |job| {
            let mut command = coordinator();
            command.arg("--config").arg(job).arg("--store").arg(site.path("store")).args(["--set", "train.shards=3"]);
            command.args(["--set", "publish.max_shrink=1"]);
            if count > 0 {
                command.args(["--listen", &site.address, "--workers", &count.to_string()]).env("ADSL_TOKEN", TOKEN);
            }
            command.run().succeeds();
            site.manifest()["fingerprint"].clone()
        };
        jobs.iter().map(train).collect()
    };
    let embedded = fingerprints(0);
    for count in 1..=3 {
        workers.push(site.worker().start());
        assert_eq!(fingerprints(count), embedded, "{count} workers");
    }
}

#[test]
fn shards_that_wait_on_disk_give_the_same_bits() {
    let site = Site::new();
    let _worker = site.worker().args(["--memory", "1KiB"]).start();
    site.coordinator(1).run().succeeds();
    site.assert_same_bits();
    let shards = site.manifest()["shards"].as_array().unwrap().clone();
    assert_eq!(shards.iter().map(|shard| shard["observations"].as_u64().unwrap()).sum::<u64>(), 2400);
    assert!(shards.iter().all(|shard| shard["bytes"].as_u64().unwrap() > 1024), "{shards:?}");
}

#[test]
fn the_script_starts_a_local_cluster() {
    let site = Site::new();
    let binaries = std::path::Path::new(worker().get_program()).parent().unwrap().to_owned();
    let mut script = Command::new(repository("deploy/local-cluster.sh"));
    script.args(["2", "--config"]).arg(site.path("job.toml")).env("ADSL_BIN", binaries);
    script.env("ADSL_COORDINATOR", &site.address).run().succeeds();
    site.assert_same_bits();
}

#[test]
fn tables_checkpoints_and_runs_can_be_on_s3_and_no_secret_is_logged() {
    const UPLOAD: &str = "
import boto3, os, sys
boto3.client('s3', endpoint_url=os.environ['AWS_ENDPOINT']).upload_file(sys.argv[1], 'bucket', 'data/sales.csv')";
    let (site, s3) = (Site::new(), S3::start());
    python().args(["-c", UPLOAD]).arg(site.path("data/sales.csv")).envs(s3.env()).run().succeeds();
    fs::remove_dir_all(site.path("data")).unwrap();
    let verbose = [("ADSL_LOG", "debug"), ("ADSL_LOG_FORMAT", "json")];
    let workers = [(); 2].map(|()| site.worker().envs(s3.env()).envs(verbose).start());
    let mut train = site.coordinator(2);
    train.args(["--set", "vars.data=s3://bucket/data", "--store", "s3://bucket/store", "--json"]).envs(s3.env());

    let first = train.start();
    first.wait_for("epoch 4 of 4");
    first.signal("TERM");
    first.end().fails(1, &["stopped by SIGTERM"]);
    let second = train.envs(verbose).run();
    let mut logs = second.stderr.clone();
    let manifest = second.succeeds();
    for worker in workers {
        worker.signal("TERM");
        logs += &worker.end().stderr;
    }
    assert!(logs.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    assert!([TOKEN, "test-secret"].iter().all(|secret| !logs.contains(secret) && !manifest.contains(secret)));
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    assert_eq!(manifest["fingerprint"], *FINGERPRINT);
    assert!(manifest["resumed_from_round"].as_u64().unwrap() >= 12);
}

#[test]
fn prometheus_can_follow_a_run() {
    let site = Site::new();
    let workers = site.workers(2);
    let run = site.coordinator(2).args(["--set", "train.epochs=100000"]).start();
    let scrape = |token: &str| {
        let mut socket = TcpStream::connect(&site.address).unwrap();
        write!(socket, "GET /metrics HTTP/1.0\r\nauthorization: Bearer {token}\r\n\r\n").unwrap();
        let mut page = String::new();
        socket.read_to_string(&mut page).unwrap();
        page
    };
    let value = |name: &str| -> f64 {
        scrape(TOKEN).lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).expect(name)
    };
    run.wait_for("fitting");
    run.wait_until(|| value("adsl_round_seconds_count") >= 3.0);
    for name in ["adsl_rows_per_second", "adsl_sent_bytes_total", "adsl_slowest_shard_seconds"] {
        assert!(value(name) > 0.0, "{name}");
    }
    assert_eq!([value("adsl_workers"), value("adsl_retries_total")], [2.0, 0.0]);
    workers[0].signal("STOP");
    run.wait_for("silent");
    run.wait_until(|| value("adsl_retries_total") >= 1.0);
    assert!(scrape("barley").starts_with("HTTP/1.0 401"));
}

#[test]
fn workers_agree_on_the_sums_the_draws_and_the_clock_of_a_jobs_sql() {
    let site = Site::new();
    let summed = |jitter: &str| {
        let sql = format!(
            "select item, week, units + 0.1 * random() + avg(units / 7.0) over () + {jitter} as units from Sold"
        );
        ["--set".to_owned(), format!("tables.Sales.sql={sql}")]
    };
    let sold = "Sales = { key = ['item', 'week'] }\nSold = { path = '${data}/sales.csv' }\n# ";
    site.edit("job.toml", "Sales = { path", sold);
    site.embedded().args(summed("0")).run().succeeds();
    let embedded = site.manifest()["fingerprint"].clone();
    let mut threaded = worker();
    threaded.args(["--coordinator", &site.address, "--threads", "3"]).env("ADSL_TOKEN", TOKEN);
    let _workers = [site.worker().start(), threaded.start()];
    site.coordinator(2).args(summed("0")).run().succeeds();
    assert_eq!(site.manifest()["fingerprint"], embedded);
    site.coordinator(2).args(summed("date_part('microsecond', now()) / 1e9")).run().succeeds();
}
