//! A checkpoint's file: a signature with the format's version, a BLAKE3 checksum, then the state.

const SIGNATURE: &[u8] = b"adsl checkpoint 1\n";

/// What goes before the parts of a state.
pub(super) fn seal(state: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut hasher = blake3::Hasher::new();
    state.iter().for_each(|part| _ = hasher.update(part.as_ref()));
    [SIGNATURE, hasher.finalize().as_bytes()].concat()
}

/// The state, or what is wrong with the file.
pub(super) fn unseal(file: &[u8]) -> Result<&[u8], &'static str> {
    let sealed = file.strip_prefix(SIGNATURE).ok_or("damaged, or from another release")?;
    let (checksum, state) = sealed.split_first_chunk::<{ blake3::OUT_LEN }>().ok_or("damaged: it is cut short")?;
    if blake3::hash(state) == *checksum { Ok(state) } else { Err("damaged: its checksum does not match") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flipped_bit_and_every_cut_is_noticed() {
        let file = [&seal(&["round", " 7"])[..], b"round 7"].concat();
        assert_eq!(unseal(&file), Ok(&b"round 7"[..]));
        for bit in 0..file.len() * 8 {
            let mut damaged = file.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(unseal(&damaged).is_err());
            assert!(unseal(&file[..bit / 8]).is_err());
        }
    }
}
