//! The exact bits of the conformance cases and the examples. A commit that changes one of these must say why.

use std::fs;

use crate::support::{Trained, Trial, repository};

#[track_caller]
fn assert_pinned(trial: &Trial, fingerprint: &str) -> Trained {
    let trained = trial.run(&mut trial.command(&[]));
    assert_eq!(trained.manifest["fingerprint"], fingerprint, "in\n{}", trained.log);
    trained
}

#[test]
fn the_conformance_cases_keep_their_bits() {
    let pins = [
        ("adam-per-row", "c242b2be9c9cc074390e7c0343b98637a0e058cea4b301d5e5267aec523224f7"),
        ("choice-downstream", "7000282048325ec08e39d133a6bb4a29f010202839e96cce8b37bdda3f30bb96"),
        ("finish", "bb736a2d8d346f5cb3519d7145b292ab7dc3b8aee5461494ee22d8d7faf89e9c"),
        ("gce-one-step", "fb9ff936fef3788b1f018ac609bfb13b3dd045b0fcdc4f1ee4bc79e78b6f281d"),
        ("guarded-branches", "05c00c8f894a7ab864c09e01cff53f3536bda545e35ce82176b89e905c0ab2ea"),
        ("network-full", "e4fc5647d82149438a37e7dfafcb416dd6453fa6bd4ba98306968c7fd59b6c1c"),
        ("penalties", "b0ff298fd6263d474c3aeabf225f15e2d3fde02a5691adaa47cd44b3a31afa91"),
        ("plain-estimator", "17e24ddefca3c54a285a37f5043aa95cc6dd40f6b15a831d54a4070d0b3ea29f"),
        ("seasonal-cross", "c0cc4c931084d9340f6bb3e7bcb7540878510f21c2024c1dfeeac8606a7865fe"),
        ("smoothing-scan", "712bfc8de0967738d8ed908f3a76e9fd043c0df90be26cfae2f1e989e11c704b"),
    ];
    assert_eq!(fs::read_dir(repository("tests/cases")).unwrap().count(), pins.len(), "every case needs a pin");
    for (case, fingerprint) in pins {
        assert_pinned(&Trial::copy_of(&format!("tests/cases/{case}")), fingerprint);
    }
}

#[test]
fn the_thesis_examples_keep_their_bits() {
    let pins = [
        ("bayesian", "c92e9642f96cb565e97d6f8a40f97a3003eec1f7160f479175f19514f2ba83e0"),
        ("cumulative", "809b61fe71eef159a632cc3a230197247ecc6959487e4aa7479356949112e0ba"),
        ("exponential", "21939baff3fb6ca8204dc43b209b8ffff7c70ee08f82b29b82193e4489597df7"),
        ("linear", "f56769f96aeea04efc6c7e70752a6e1e9508cc8efca83186bbf382fe92be2695"),
        ("retail", "65f614b91d120db7731268a825d458941fde729161bd9c4c742bb1890057d01e"),
    ];
    for (example, fingerprint) in pins {
        let job = fs::read_to_string(repository(&format!("configs/thesis/{example}.toml"))).unwrap();
        assert_pinned(&Trial::copy_of("configs/thesis").file("job.toml", &job), fingerprint);
    }
}

#[test]
fn the_flights_example_keeps_its_bits_on_several_shards() {
    let trial = Trial::copy_of("configs/flights");
    let trained = assert_pinned(&trial, "aca983739a50c278f3df38c3cb539eea4396b44ad1fe59744973b91ff9bc23f6");
    assert_eq!([trained.number("/settings/shards"), trained.number("/metrics/wape")], [2.0, 0.049171916881352674]);
}

#[test]
fn the_retail_example_keeps_its_bits_and_those_of_its_backtest() {
    let trial = Trial::copy_of("configs/retail");
    let trained = assert_pinned(&trial, "abc76f24c27b9ece55c1a10d004e5698129556e4f321cf5d40392268a75db267");
    assert_eq!(trained.manifest["metrics"]["folds"].as_array().unwrap().len(), 3);
    assert_eq!(trained.number("/metrics/wape"), 0.4018361582191654);
}
