//! Has the system begin to read bytes of a file that will soon be needed, so that no thread waits for the disk.

use std::fs::File;
use std::ops::Range;

#[cfg(target_os = "linux")]
pub(crate) fn read_ahead(file: &File, bytes: Range<u64>) {
    use std::io::IoSliceMut;
    use std::num::NonZero;

    use rustix::fs::{Advice, fadvise};
    use rustix::io::{ReadWriteFlags, preadv2};

    /// Linux cuts a longer hint short.
    const AT_ONCE: u64 = 512 << 10;
    // A hint for bytes that are in memory would go through all their pages. Their neighbours' may have brought the ends.
    let middle = bytes.start.midpoint(bytes.end);
    if preadv2(file, &mut [IoSliceMut::new(&mut [0])], middle, ReadWriteFlags::NOWAIT).is_ok() {
        return;
    }
    for start in bytes.clone().step_by(AT_ONCE as usize) {
        // Without the hint, the read itself waits.
        let _ = fadvise(file, start, NonZero::new(AT_ONCE.min(bytes.end - start)), Advice::WillNeed);
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn read_ahead(_: &File, _: Range<u64>) {}
