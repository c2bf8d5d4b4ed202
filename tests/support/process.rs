//! Starts programs, and stops them.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

/// Long enough for a loaded machine. Only a failing test waits this long.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

/// `adsl-coordinator`, with none of the settings or credentials of whoever runs the tests.
pub fn coordinator() -> Command {
    isolated(Path::new(env!("CARGO_BIN_EXE_adsl-coordinator")))
}

/// `adsl-worker`, likewise. Cargo builds it with the tests of the whole workspace.
pub fn worker() -> Command {
    isolated(&Path::new(env!("CARGO_BIN_EXE_adsl-coordinator")).with_file_name("adsl-worker"))
}

fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if ["ADSL_", "AWS_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

pub trait Run {
    /// Runs the command to its end.
    fn run(&mut self) -> Outcome;
    /// Starts the command, which is killed when the result is dropped.
    fn start(&mut self) -> Background;
}

impl Run for Command {
    fn run(&mut self) -> Outcome {
        let output = self.output().unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { code: output.status.code(), stdout, stderr }
    }

    fn start(&mut self) -> Background {
        let spawned = self.stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let (sender, log) = channel();
        std::thread::spawn(move || stderr.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Background { child, log }
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts success, and gives stdout.
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts success, and that stderr has each of the `phrases`.
    #[track_caller]
    pub fn says(self, phrases: &[&str]) {
        self.fails(0, phrases);
    }

    /// Asserts the exit code, and that stderr has each of the `phrases`.
    #[track_caller]
    pub fn fails(self, code: i32, phrases: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no `{phrase}` in: {}", self.stderr);
        }
    }
}

pub struct Background {
    pub child: Child,
    log: Receiver<String>,
}

impl Background {
    /// Waits for a further line of stderr with `phrase` in it, and gives what follows the phrase.
    #[track_caller]
    pub fn wait_for(&self, phrase: &str) -> String {
        let (deadline, mut passed) = (Instant::now() + PATIENCE, String::new());
        while let Ok(line) = self.log.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            if let Some((_, rest)) = line.split_once(phrase) {
                return rest.to_owned();
            }
            passed += &(line + "\n");
        }
        panic!("no `{phrase}` in:\n{passed}");
    }

    /// Watches for something that the process is about to do, which may last less than a millisecond.
    #[track_caller]
    pub fn wait_until(&self, condition: impl Fn() -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !condition() {
            assert!(
                Instant::now() < deadline,
                "waited in vain:\n{}",
                self.log.try_iter().collect::<Vec<_>>().join("\n")
            );
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    /// Waits for the process to end. The outcome has the lines of stderr that were not yet passed.
    #[track_caller]
    pub fn end(mut self) -> Outcome {
        let (deadline, mut stderr) = (Instant::now() + PATIENCE, String::new());
        while let Ok(line) = self.log.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            stderr += &(line + "\n");
        }
        assert!(Instant::now() < deadline, "it never ended:\n{stderr}");
        Outcome { code: self.child.wait().unwrap().code(), stdout: String::new(), stderr }
    }

    /// Sends a signal by name, such as `TERM` or `STOP`.
    pub fn signal(&self, name: &str) {
        Command::new("kill").args(["-s", name, &self.child.id().to_string()]).run().succeeds();
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
