//! Any bytes are refused as a checkpoint, or decode, even under a checksum that matches.

#![no_main]

// Its crate would bring all of DataFusion into the build.
#[path = "../../runs/src/store/seal.rs"]
mod seal;

use adsl_core::train::{Finish, State};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(state) = seal::unseal(bytes) {
        assert_eq!(seal::seal(state), bytes);
    }
    let file = seal::seal(bytes);
    let _ = postcard::from_bytes::<(State, Option<Finish>)>(seal::unseal(&file).unwrap());
});
