//! Processes that are killed, freeze or come late.

use std::path::PathBuf;
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::site::Site;
use crate::support::{Background, Run};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Worker,
    AllWorkers,
    Coordinator,
}

/// A coordinator and two workers, under a supervisor that restarts whatever dies.
struct Supervised {
    coordinator: Background,
    workers: Vec<Background>,
    site: Site,
}

impl Supervised {
    fn start() -> Self {
        Self::at(Site::new())
    }

    fn at(site: Site) -> Self {
        Self { workers: site.workers(2), coordinator: site.coordinator(2).start(), site }
    }

    /// With SIGKILL.
    fn kill(&mut self, victim: Victim) {
        match victim {
            Victim::Worker => drop(self.workers.remove(0)),
            Victim::AllWorkers => self.workers.clear(),
            Victim::Coordinator => {
                self.coordinator.child.kill().unwrap();
                self.coordinator.child.wait().unwrap();
                self.coordinator = self.site.coordinator(2).start();
            }
        }
        self.workers.extend(self.site.workers(2 - self.workers.len()));
    }

    /// Kills while the coordinator is held still, with a file or folder half written.
    fn kill_while_writing(&mut self, victim: Victim, is_wanted: fn(&PathBuf) -> bool) {
        let is_writing = || self.site.files(".scratch").iter().any(is_wanted);
        loop {
            self.coordinator.wait_until(is_writing);
            self.coordinator.signal("STOP");
            if is_writing() {
                break;
            }
            self.coordinator.signal("CONT");
        }
        self.kill(victim);
        self.coordinator.signal("CONT");
    }

    fn finish(self) -> Site {
        self.coordinator.end().succeeds();
        self.site.assert_same_bits();
        self.site
    }
}

fn kill_in_every_phase(victim: Victim) -> Site {
    let mut cluster = Supervised::start();
    for phase in ["fitting", "epoch 1 of"] {
        cluster.coordinator.wait_for(phase);
        cluster.kill(victim);
    }
    cluster.kill_while_writing(victim, |path| path.is_file());
    cluster.kill_while_writing(victim, |path| path.join("parameters").exists());
    cluster.finish()
}

#[test]
fn a_worker_is_killed_in_staging_a_round_a_checkpoint_and_publishing() {
    assert!(kill_in_every_phase(Victim::Worker).manifest()["resumed_from_round"].is_null());
}

#[test]
fn all_workers_are_killed_in_staging_a_round_a_checkpoint_and_publishing() {
    assert!(kill_in_every_phase(Victim::AllWorkers).manifest()["resumed_from_round"].is_null());
}

#[test]
fn the_coordinator_is_killed_in_staging_a_round_a_checkpoint_and_publishing() {
    let site = kill_in_every_phase(Victim::Coordinator);
    assert!(site.manifest()["resumed_from_round"].as_u64().unwrap() >= 24);
    assert_eq!([site.files("runs").len(), site.files("checkpoints").len()], [1, 0]);
}

#[test]
fn a_frozen_worker_is_left_behind_and_joins_again_when_it_thaws() {
    let cluster = Supervised::start();
    cluster.coordinator.wait_for("epoch 1 of");
    cluster.workers[0].signal("STOP");
    cluster.coordinator.wait_for("is lost: it was silent");
    cluster.workers[0].signal("CONT");
    cluster.coordinator.wait_for("joined");
    cluster.finish();
}

#[test]
fn a_worker_that_joins_late_takes_its_share() {
    let site = Site::new();
    let (first, run) = (site.worker().start(), site.coordinator(1).start());
    run.wait_for("epoch 1 of");
    // Held, so that the run cannot end before the second worker is up.
    first.signal("STOP");
    let late = site.worker().env("ADSL_LOG", "adsl=debug").start();
    run.wait_for("joined");
    first.signal("CONT");
    late.wait_for("staging shard");
    run.end().succeeds();
    site.assert_same_bits();
}

/// Without checkpoints the coordinator has the owned rows only as they began, so each loss sends the fit far back.
#[test]
fn owned_rows_survive_kills_in_the_shuffles_a_round_the_finish_and_the_outputs() {
    let phases = ["routing the facts", "routing the observations", "round 2", "iteration of the finish", "outputs"];
    for (phase, checkpoint_seconds) in phases.map(|phase| (phase, 3600)).into_iter().chain([("round 2", 0)]) {
        let site = Site::warehouse();
        site.edit("job.toml", "checkpoint_seconds = 0", &format!("checkpoint_seconds = {checkpoint_seconds}"));
        let (_steady, victim) = (site.worker().start(), site.worker().env("ADSL_LOG", "adsl=debug").start());
        let run = site.coordinator(2).start();
        victim.wait_for(phase);
        drop(victim);
        // The last phase is short, and may be over before the kill.
        run.end().says(if phase == "outputs" { &["published"] } else { &["is lost", "published"] });
        site.assert_same_bits();
    }
}

#[test]
fn owned_rows_and_their_part_of_the_finish_survive_a_kill_in_a_checkpoint() {
    let mut cluster = Supervised::at(Site::warehouse());
    cluster.kill_while_writing(Victim::Worker, |path| path.is_file());
    let has_finish = |file: &PathBuf| file.file_stem().is_some_and(|number| number >= std::ffi::OsStr::new("00000005"));
    cluster.coordinator.wait_until(|| cluster.site.files("checkpoints").iter().any(has_finish));
    cluster.kill(Victim::Coordinator);
    assert!(cluster.finish().manifest()["resumed_from_round"].as_u64().unwrap() >= 6);
}

/// `KILLS=100 SEED=7` makes it longer, or different.
#[test]
fn random_kills_change_nothing() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let mut random = Xoshiro256PlusPlus::seed_from_u64(setting("SEED", 0));
    let (mut cluster, mut kills, mut runs) = (Supervised::at(Site::warehouse()), 0, 1);
    while kills < setting("KILLS", 6) {
        std::thread::sleep(Duration::from_millis(random.random_range(0..3000)));
        if let Some(status) = cluster.coordinator.child.try_wait().unwrap() {
            let ended = std::mem::replace(&mut cluster.coordinator, cluster.site.coordinator(2).start());
            assert!(status.success(), "{}", ended.end().stderr);
            runs += 1;
        } else {
            cluster.kill(*[Victim::Worker, Victim::AllWorkers, Victim::Coordinator].choose(&mut random).unwrap());
            kills += 1;
        }
        if cluster.site.path("store/latest.json").exists() {
            cluster.site.assert_same_bits();
        }
    }
    cluster.finish();
    println!("{kills} kills in {runs} runs");
}
