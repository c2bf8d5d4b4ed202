//! Integer keys in less room, for rows that wait. Neighbouring rows mostly have neighbouring keys.

use std::sync::Arc;

use adsl_core::numbers::{Number, Numbers};
use adsl_core::with_numbers;
use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum PackedKeys {
    Consecutive { first: i64, len: usize },
    Offsets { least: i64, offsets: Numbers },
}

impl PackedKeys {
    /// `None` unless it is one column of 64-bit integers that lie close together.
    pub fn new(columns: &[ArrayRef]) -> Option<Self> {
        let [column] = columns else { return None };
        let keys = column.as_primitive_opt::<Int64Type>().filter(|keys| keys.null_count() == 0)?.values();
        let first = *keys.first()?;
        if keys.iter().zip(0..).fold(0, |differences, (&key, place)| differences | (key.wrapping_sub(first) ^ place))
            == 0
        {
            return Some(Self::Consecutive { first, len: keys.len() });
        }
        let (least, greatest) = keys.iter().fold((first, first), |(low, high), &key| (low.min(key), high.max(key)));
        i32::try_from(greatest.abs_diff(least)).ok()?;
        let offsets = Numbers::narrowest(&Vec::from_iter(keys.iter().map(|key| (key - least) as i32)));
        Some(Self::Offsets { least, offsets })
    }

    pub fn unpack(&self) -> Vec<ArrayRef> {
        let keys: Vec<i64> = match self {
            Self::Consecutive { first, len } => (0..*len as i64).map(|place| first.wrapping_add(place)).collect(),
            Self::Offsets { least, offsets } => {
                with_numbers!(offsets, |offsets| offsets.iter().map(|offset| least + offset.integer() as i64).collect())
            }
        };
        vec![Arc::new(Int64Array::from(keys))]
    }

    pub fn bytes(&self) -> usize {
        if let Self::Offsets { offsets, .. } = self { offsets.bytes().len() } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_come_back_as_they_were_or_stay_unpacked() {
        let (max, far) = (i64::MAX, 1 << 31);
        for (keys, bytes) in [
            (vec![Some(-1), Some(0), Some(1)], Some(0)),
            (vec![Some(max), Some(i64::MIN)], Some(0)),
            (vec![Some(max), Some(max - 255), Some(max)], Some(3)),
            (vec![Some(-5), Some(far - 6)], Some(8)),
            (vec![Some(-5), Some(far - 5)], None),
            (vec![Some(1), None], None),
            (vec![], None),
        ] {
            let columns = vec![Arc::new(Int64Array::from(keys)) as ArrayRef];
            let packed = PackedKeys::new(&columns);
            assert_eq!(packed.as_ref().map(PackedKeys::bytes), bytes, "{columns:?}");
            assert!(packed.is_none_or(|packed| packed.unpack() == columns));
        }
    }
}
