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
        ("adam-per-row", "c9e7c07170852ebd33cbdff81816a18228c6643254bab0c207adf84477c1b9d7"),
        ("choice-downstream", "7000282048325ec08e39d133a6bb4a29f010202839e96cce8b37bdda3f30bb96"),
        ("finish", "bb736a2d8d346f5cb3519d7145b292ab7dc3b8aee5461494ee22d8d7faf89e9c"),
        ("gce-one-step", "fb9ff936fef3788b1f018ac609bfb13b3dd045b0fcdc4f1ee4bc79e78b6f281d"),
        ("guarded-branches", "05c00c8f894a7ab864c09e01cff53f3536bda545e35ce82176b89e905c0ab2ea"),
        ("network-full", "e4fc5647d82149438a37e7dfafcb416dd6453fa6bd4ba98306968c7fd59b6c1c"),
        ("penalties", "b0ff298fd6263d474c3aeabf225f15e2d3fde02a5691adaa47cd44b3a31afa91"),
        ("plain-estimator", "777289706d64178ce0c6b2f85349576bd97e2fb48039ea4de6e8e5fdc1afd469"),
        ("seasonal-cross", "c0cc4c931084d9340f6bb3e7bcb7540878510f21c2024c1dfeeac8606a7865fe"),
        ("smoothing-scan", "5c7a61a74bd638db6fa9666fd3d35b986380d776e57e5dcd617a058248228291"),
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
        ("cumulative", "168bf25a212987338a57ff7ffa0883a9c5e72cc2ae41abc9a201325699634a19"),
        ("exponential", "4cc50809ac45d5cfdbffaf51785f6dd87d67403b0511139a084e93679de04f2b"),
        ("linear", "f56769f96aeea04efc6c7e70752a6e1e9508cc8efca83186bbf382fe92be2695"),
        ("retail", "93bc686ffd19856f77ef21871c66a235e46880ddbbfcb45632835bf7f1dcec1b"),
    ];
    for (example, fingerprint) in pins {
        let job = fs::read_to_string(repository(&format!("configs/thesis/{example}.toml"))).unwrap();
        assert_pinned(&Trial::copy_of("configs/thesis").file("job.toml", &job), fingerprint);
    }
}

#[test]
fn the_flights_example_keeps_its_bits_on_several_shards() {
    let trial = Trial::copy_of("configs/flights");
    let trained = assert_pinned(&trial, "187a6c8afb3c1ee77056e1d01330509cd463ea07dad8748f013d88f11620e8f8");
    assert_eq!([trained.number("/settings/shards"), trained.number("/metrics/wape")], [2.0, 0.04917191688693852]);
}

#[test]
fn the_retail_example_keeps_its_bits_and_those_of_its_backtest() {
    let trial = Trial::copy_of("configs/retail");
    let trained = assert_pinned(&trial, "fee10cb23069b8d7edd06497d4dd30ffaed104bf5657a6661b04d58920eea219");
    assert_eq!(trained.manifest["metrics"]["folds"].as_array().unwrap().len(), 3);
    assert_eq!(trained.number("/metrics/wape"), 0.40183616395758737);
}
