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
        ("adam-per-row", "79baefad85c2a135f88f8ecede54baccb1946e32aedb1ab452f0d550edb36bee"),
        ("choice-downstream", "0af856e32e45cf1fae140d63e58835631b77f9b262dbf0f31dde98b8dc3a55b1"),
        ("finish", "bb736a2d8d346f5cb3519d7145b292ab7dc3b8aee5461494ee22d8d7faf89e9c"),
        ("gce-one-step", "fb9ff936fef3788b1f018ac609bfb13b3dd045b0fcdc4f1ee4bc79e78b6f281d"),
        ("guarded-branches", "05c00c8f894a7ab864c09e01cff53f3536bda545e35ce82176b89e905c0ab2ea"),
        ("network-full", "3f210ee59a64d9678c9460ec9d375abc36947745229959de8d46b9d4a396fa8f"),
        ("penalties", "258a67ea772c978e1d079fa45ce6ba441a930333142c4546928a8cdb2332e25f"),
        ("plain-estimator", "17e24ddefca3c54a285a37f5043aa95cc6dd40f6b15a831d54a4070d0b3ea29f"),
        ("seasonal-cross", "c0cc4c931084d9340f6bb3e7bcb7540878510f21c2024c1dfeeac8606a7865fe"),
        ("smoothing-scan", "8c7838578dc274cf249b2b06e5829d01c2ea9d31ad7e5d4388601c9b45155110"),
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
        ("cumulative", "49ab55796c193f18f82bc2c20a3576ede84eb8a674777dd4d7b1c635b8919c41"),
        ("exponential", "012ab4c05db60a23fc35e4a75b5cf0ec166f138c4d1010a29d850454e1c17752"),
        ("linear", "f56769f96aeea04efc6c7e70752a6e1e9508cc8efca83186bbf382fe92be2695"),
        ("retail", "93373646df3abcaa9c5856a51dfb57800c20320e3065e60787229035ef448e31"),
    ];
    for (example, fingerprint) in pins {
        let job = fs::read_to_string(repository(&format!("configs/thesis/{example}.toml"))).unwrap();
        assert_pinned(&Trial::copy_of("configs/thesis").file("job.toml", &job), fingerprint);
    }
}

#[test]
fn the_flights_example_keeps_its_bits_on_several_shards() {
    let trial = Trial::copy_of("configs/flights");
    let trained = assert_pinned(&trial, "1f917cd57b0fe8dfa41981f596078f4de521e8e43a8238097b485a4231a99cf7");
    assert_eq!([trained.number("/settings/shards"), trained.number("/metrics/wape")], [2.0, 0.04917191670460238]);
}

#[test]
fn the_retail_example_keeps_its_bits_and_those_of_its_backtest() {
    let trial = Trial::copy_of("configs/retail");
    let trained = assert_pinned(&trial, "abc76f24c27b9ece55c1a10d004e5698129556e4f321cf5d40392268a75db267");
    assert_eq!(trained.manifest["metrics"]["folds"].as_array().unwrap().len(), 3);
    assert_eq!(trained.number("/metrics/wape"), 0.40183616236734987);
}
