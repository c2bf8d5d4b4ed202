//! Any bytes are refused as a checkpoint, or decode, even under a checksum that matches.

#![no_main]

// Its crate would bring all of DataFusion into the build.
#[path = "../../runs/src/store/seal.rs"]
mod seal;

use adsl_core::train::{Descent, Finish};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(state) = seal::unseal(bytes) {
        assert_eq!([&seal::seal(&[state]), state].concat(), bytes);
    }
    let file = [&seal::seal(&[bytes]), bytes].concat();
    let _ = postcard::from_bytes::<(Descent, Option<Finish>)>(seal::unseal(&file).unwrap());
});
