//! A worker behind a link that is slow, and not dead.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::channel;
use std::thread::{sleep, spawn};
use std::time::Duration;

use crate::support::{Run, Trial, worker};

const BYTES_PER_SECOND: f64 = 400e3;

/// Takes in whatever is sent at once, as a link's buffers would, and passes it on slowly.
fn relay(mut from: TcpStream, mut to: TcpStream) {
    let (sender, queue) = channel::<Vec<u8>>();
    spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            drop(sender.send(buffer[..length].to_vec()));
        }
    });
    spawn(move || {
        for bytes in queue {
            sleep(Duration::from_secs_f64(bytes.len() as f64 / BYTES_PER_SECOND));
            drop(to.write_all(&bytes));
        }
        to.shutdown(Shutdown::Both)
    });
}

/// The address of a slow way to `target`.
fn throttle(target: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(&target) else { continue };
            relay(near.try_clone().unwrap(), far.try_clone().unwrap());
            relay(far, near);
        }
    });
    address
}

/// A fetch of 400,000 values takes 8 s each way, and no ping can overtake it.
#[test]
fn a_fetch_that_takes_long_to_pass_does_not_cost_the_worker() {
    let tables = "Items = { sql = 'select value as item from range(50000)', key = ['item'] }";
    let parameters: String = (0..8).map(|number| format!("param Items.p{number} = 1; ")).collect();
    let loss = Vec::from_iter((0..8).map(|number| format!("Items.p{number}"))).join(" + ");
    let trial = Trial::new(tables, &format!("observe Items; {parameters}minimize ({loss})^2")).train_with("epochs=0");
    let run = trial.command(&["--listen", "127.0.0.1:0"]).start();
    let address = run.wait_for("listening on ").split(',').next().unwrap().to_owned();
    let _worker = worker().args(["--coordinator", &throttle(address), "--threads", "1"]).start();
    let outcome = run.end();
    assert!(!outcome.stderr.contains("WARN"), "{}", outcome.stderr);
    outcome.says(&["published"]);
}
