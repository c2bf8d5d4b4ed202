//! Makes a batch smaller for the disk, from which it is read in every epoch. Steps unpack it as they go.

use super::{Array, Batch, Packer, WORD};
use crate::kernel::Simd;
use crate::numbers::dictionary::Dictionary;
use crate::numbers::{NumberType, bits};
use crate::raw;

impl Batch {
    /// With a dictionary for each of a tile's columns, which all batches of a round share.
    pub(in crate::train) fn compact(&self, dictionaries: &mut [Dictionary]) -> Self {
        let mut packer = Packer { arrays: Vec::new(), words: Vec::with_capacity(self.contents.len() / WORD) };
        let (reached, mut integers) = (&self.arrays[..2 * self.lookups], Vec::new());
        Simd::chosen().run(
            #[inline(always)]
            || {
                for &array in reached {
                    self.indexes(array, &mut integers);
                    self.add_codes(array, Some(&integers), &mut packer);
                }
                for (tile, arrays) in self.arrays[reached.len()..].chunks(self.arrays_per_tile()).enumerate() {
                    let is_long = self.tile(tile).long.is_some();
                    for (place, &array) in arrays.iter().enumerate() {
                        let column = place.checked_sub(1 + self.slots + self.maps);
                        let codes = match (array.kind, column) {
                            // A header is read where it lies, and so is a segment.
                            _ if place == 0 || is_long => None,
                            (NumberType::F32, Some(column)) => dictionaries[column].encode(self.elements::<f32>(array)),
                            (NumberType::F64, Some(column)) => dictionaries[column].encode(self.elements::<f64>(array)),
                            (NumberType::U8 | NumberType::U16 | NumberType::I32, _) => {
                                self.indexes(array, &mut integers);
                                self.add_codes(array, Some(&integers), &mut packer);
                                continue;
                            }
                            _ => None,
                        };
                        self.add_codes(array, codes.as_deref(), &mut packer);
                    }
                }
            },
        );
        Self { arrays: packer.arrays, contents: raw::into_bytes(packer.words), ..*self }
    }

    /// Adds the `codes` of an array if they take less room, and otherwise the array as it is.
    #[inline(always)]
    fn add_codes(&self, array: Array, codes: Option<&[u32]>, packer: &mut Packer) {
        let (len, plain) = (array.len as usize, &self.contents[array.bytes()]);
        if let Some(codes) = codes
            && let width = bits::width_of(codes)
            && bits::is_worth_packing(len, width, plain.len())
        {
            return bits::pack(codes, width, packer.add(array.kind, width, len));
        }
        packer.add(array.kind, 0, len).copy_from_slice(plain);
    }
}
