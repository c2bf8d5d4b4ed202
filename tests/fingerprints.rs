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
        ("finish", "5681c6b09bb34e610faf87700fc194285992feaa561b8139a58d475a7f0836ea"),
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
        ("bayesian", "a38b18ca4009e2a8e5effe701344b7b9f39c24f541438f8b4d694e166d741a5c"),
        ("cumulative", "577d3afd6f084409040493a70e1d1cad2611b2ca59a921b7bef1716b48c7f9f3"),
        ("exponential", "0a3b206a1a6da6064c2cb236b3b70971f71944a614db592cc010bf32f2b7ca62"),
        ("linear", "321f059c54c8a588128cb013e1a2ea20ffd3bcc6e258d4d98b5f491eaa030258"),
        ("retail", "e7dd477a95d414e0ec8a588d4431adc218627d7aeda1670205e9cd8ccb7e78ac"),
    ];
    for (example, fingerprint) in pins {
        let job = fs::read_to_string(repository(&format!("configs/thesis/{example}.toml"))).unwrap();
        assert_pinned(&Trial::copy_of("configs/thesis").file("job.toml", &job), fingerprint);
    }
}

#[test]
fn the_flights_example_keeps_its_bits_on_several_shards() {
    let trial = Trial::copy_of("configs/flights");
    let trained = assert_pinned(&trial, "b50351f7bec00254840379a759bae42050066141d55440cea610846ccdf1ce06");
    assert_eq!([trained.number("/settings/shards"), trained.number("/metrics/wape")], [2.0, 0.04917191316814757]);
}

#[test]
fn the_retail_example_keeps_its_bits_and_those_of_its_backtest() {
    let trial = Trial::copy_of("configs/retail");
    let trained = assert_pinned(&trial, "34f35f7465071344798736f1cea0b397056efee0127eb35c1e2cf167d9abcb09");
    assert_eq!(trained.manifest["metrics"]["folds"].as_array().unwrap().len(), 3);
    assert_eq!(trained.number("/metrics/wape"), 0.40183615257656025);
}
