//! Any bytes are refused as a shard's round, or decode to what can be written again.

#![no_main]

use adsl_core::train::ShardRound;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(round) = postcard::from_bytes::<ShardRound>(bytes) {
        postcard::to_stdvec(&round).unwrap();
        if let Some(round) = round.with_contents(bytes.to_vec().into()) {
            assert!(bytes.starts_with(&Vec::from_iter(round.contents().cloned()).concat()));
        }
    }
});
