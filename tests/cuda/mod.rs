//! `--device cuda`, through a stand-in for the driver that runs the generated source on the CPU. NVIDIA's own compiler and
//! assembler then take that source.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use tempfile::{TempDir, tempdir};

use crate::matrices::{NETWORK, features};
use crate::support::{Run, Trial, python, repository, worker};

const AMPLE: usize = 1 << 32;

struct Mock(TempDir);

impl Mock {
    fn new() -> Self {
        let folder = tempdir().unwrap();
        let mut compiler = Command::new("c++");
        compiler.args(["-std=c++17", "-shared", "-fPIC", "-o"]).arg(folder.path().join("libcuda.so"));
        compiler.arg(repository("tests/cuda/driver.cpp")).run().succeeds();
        symlink("libcuda.so", folder.path().join("libnvrtc.so")).unwrap();
        fs::copy(repository("core/src/kernel/cuda/host.h"), folder.path().join("host.h")).unwrap();
        Self(folder)
    }

    fn with(&self, bytes: usize, mut command: Command) -> Command {
        command.args(["--device", "cuda"]).env("LD_LIBRARY_PATH", self.0.path());
        command.env("MOCK_FOLDER", self.0.path()).env("MOCK_BYTES", bytes.to_string());
        command
    }

    #[track_caller]
    fn assert_launched(&self) {
        fs::remove_file(self.0.path().join("launched")).expect("nothing ran on the device");
    }

    #[track_caller]
    fn assert_agrees(&self, trial: &Trial) {
        let [cpu, device] = [trial.command(&[]), self.with(AMPLE, trial.command(&[]))].map(|mut it| trial.run(&mut it));
        for key in ["fingerprint", "loss"] {
            assert_eq!(
                device.manifest[key],
                cpu.manifest[key],
                "{}",
                fs::read_to_string(trial.path("model.adsl")).unwrap()
            );
        }
        match cpu.manifest["settings"]["epochs"] == 0 {
            true => assert!(device.log.contains("the mock GPU is not used"), "{}", device.log),
            false => self.assert_launched(),
        }
    }

    /// Gives how many sources there were.
    fn assemble(&self) -> usize {
        python().arg(repository("tests/cuda/assemble.py")).arg(self.0.path()).run().succeeds().trim().parse().unwrap()
    }
}

/// Orders of 1 to 40 lines, with tables of few rows and of many.
fn orders(model: &str) -> Trial {
    let tables = "
        Lines = { path = 'lines.csv', key = ['order', 'line'] }
        Orders = { by = 'Lines', key = ['order'] }
        Article = { by = 'Lines', key = ['article'] }
        Kind = { by = 'Lines', key = ['kind'] }
        Factor = { sql = 'select value as factor from generate_series(1, 11)', key = ['factor'] }
        Trait = { cross = ['Kind', 'Factor'] }
        Taste = { cross = ['Article', 'Factor'] }";
    let line = |(order, line): (usize, usize)| {
        let mixed = order * 7919 + line * line * 31;
        format!("{order},{line},{},{},{},{}\n", mixed % 3001, mixed % 3, (mixed % 97) as f64 / 50.0 + 0.1, mixed % 5)
    };
    let lines =
        String::from_iter((0..300).flat_map(|order| (0..1 + order % 40).map(move |line| (order, line))).map(line));
    Trial::new(tables, model).file("lines.csv", &format!("order,line,article,kind,price,units\n{lines}"))
}

const COUNTS: &str =
    "observe Lines; param Article.level = 0; param Kind.slope = 0.5 in [0.45 .. 0.55]; param spread = 2 in [1.1 ..]
    minimize -loglik.negbin(exp(Article.level + Kind.slope * Lines.price), spread, Lines.units)";

#[test]
fn the_conformance_cases_have_their_bits_on_the_device() {
    let mock = Mock::new();
    for case in fs::read_dir(repository("tests/cases")).unwrap() {
        mock.assert_agrees(&Trial::copy_of(case.unwrap().path().to_str().unwrap()));
    }
    assert!(mock.assemble() >= 9);
}

#[test]
fn every_order_of_sums_and_every_optimiser_has_its_bits_on_the_device() {
    let vectors = "observe Lines; param Taste.v = random.normal(0, 0.1); param Trait.v = 0.1
        minimize (sum(Taste.v * Trait.v) * Lines.price^(0.5 + avg(Trait.v)) - Lines.units + 0.1 * random.uniform(0, 1))^2";
    let choice = "observe Orders; param Article.appeal = 0; param Kind.slope = 0
        Lines.utility = Article.appeal + Kind.slope * Lines.price
        minimize logsumexp(Lines.utility) - sum((Lines.line == 0) * Lines.utility); penalize Article.appeal^2";
    let trials = [
        orders(COUNTS).train_with("epochs=3 batch=100 shards=3 rounds=2"),
        orders(COUNTS).train_with("epochs=2 batch=700 precision=f64 finish=3"),
        orders(COUNTS).train_with("epochs=2 batch=300 optimizer=momentum estimator=plain rate=0.01"),
        orders(vectors).train_with("epochs=2 batch=50 optimizer=adagrad schedule=constant"),
        orders(choice).train_with("epochs=3 batch=40"),
        orders(choice.split("; penalize").next().unwrap()).train_with("epochs=3 batch=20 shards=1 rounds=1"),
        features(NETWORK, true).train_with("epochs=3 batch=50"),
        features(NETWORK, true).train_with("epochs=2 precision=f64 optimizer=sgd"),
        features(NETWORK, false).train_with("epochs=2"),
    ];
    let mock = Mock::new();
    trials.iter().for_each(|trial| mock.assert_agrees(trial));
    assert_eq!(mock.assemble(), trials.len());
}

#[test]
fn a_worker_with_a_device_and_one_without_give_the_same_bits() {
    let (mock, trial) = (Mock::new(), orders(COUNTS).train_with("epochs=3 batch=100 shards=4 rounds=2"));
    let embedded = trial.run(&mut trial.command(&[])).manifest;
    let address = crate::cluster::private_address();
    let _workers = [mock.with(AMPLE, worker()), worker()]
        .map(|mut worker| worker.args(["--coordinator", &address]).env("ADSL_TOKEN", "sesame").start());
    let mut coordinator = trial.command(&["--listen", &address, "--workers", "2"]);
    assert_eq!(trial.run(coordinator.env("ADSL_TOKEN", "sesame")).manifest["fingerprint"], embedded["fingerprint"]);
    mock.assert_launched();
    coordinator.args(["--device", "cuda"]).run().fails(2, &["give --device to them"]);
}

#[test]
fn what_the_device_cannot_do_is_named_and_never_left_to_the_cpu() {
    let (mock, trial) = (Mock::new(), orders(COUNTS).train_with("epochs=1"));
    mock.with(AMPLE, trial.command(&[])).env_remove("MOCK_BYTES").run().fails(2, &["needs a GPU", "NO_DEVICE"]);
    mock.with(20_000, trial.command(&[])).run().fails(2, &["too little memory"]);
    let cases = [
        ("atan(b * Lines.price)", "", "`atan`"),
        ("sin(1e9 * b)", "", "angle"),
        ("root x in [0 .. 9] of x - b * Lines.price", "", "a solver"),
        ("Lines.price^b", "precision=f64", "a power with"),
        ("lgamma(b - 1.5)", "", "not positive"),
        ("b * Lines.price + b^2", "paths=rad", "`paths`"),
        ("log(b - Lines.price)", "", "the loss is not finite"),
    ];
    for (loss, settings, cause) in cases {
        let trial =
            orders(&format!("observe Lines; param b = 1; minimize {loss}")).train_with("epochs=1").train_with(settings);
        mock.with(AMPLE, trial.command(&[])).run().fails(2, &[cause]);
        assert!(!trial.path("store/latest.json").exists());
    }
}

/// On a machine that has a GPU, this is the test of the real one.
#[test]
fn without_a_driver_the_flag_is_refused_and_with_one_the_bits_are_the_same() {
    let trial = orders(COUNTS).train_with("epochs=3 batch=100 shards=3");
    let cpu = trial.run(&mut trial.command(&[])).manifest;
    let outcome = trial.command(&["--device", "cuda", "--json"]).run();
    match outcome.code {
        Some(0) => assert!(outcome.stdout.contains(cpu["fingerprint"].as_str().unwrap())),
        _ => {
            outcome.fails(2, &["--device cuda needs"]);
            worker()
                .args(["--coordinator", "127.0.0.1:0", "--device", "cuda"])
                .run()
                .fails(2, &["--device cuda needs"]);
        }
    }
}
