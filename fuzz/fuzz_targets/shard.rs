//! Any bytes are refused as a shard or as a round's batches, or decode to what can be written again.

#![no_main]

use adsl_core::train::{Batch, Shard};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(shard) = postcard::from_bytes::<Shard>(bytes) {
        postcard::to_stdvec(&shard).unwrap();
    }
    if let Ok(batches) = postcard::from_bytes::<Vec<Batch>>(bytes) {
        postcard::to_stdvec(&batches).unwrap();
    }
});
