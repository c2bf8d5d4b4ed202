//! What a fit found of its parameters beside their values.

use std::collections::BTreeMap;

use adsl_core::raw;
use adsl_core::train::Status;
use adsl_planner::codec::decode;
use adsl_planner::error::Result;
use bytes::Bytes;
use fixedbitset::FixedBitSet;
use serde::{Deserialize, Serialize};

use crate::protocol::RowFindings;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    /// One for each of the model's.
    pub parameters: Vec<ParameterFindings>,
    /// The job asks for standard errors, but the optimum lies on a kink.
    pub(super) is_on_kink: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ParameterFindings {
    /// The rows of each status but [`Status::Fitted`], in rising order.
    pub(crate) rows: BTreeMap<Status, Vec<u32>>,
    /// The untrained rows that an output reads, unless a penalty has settled them.
    pub(super) read_untrained: Vec<u32>,
    /// If the job asks for them: one for each row, or NaN.
    pub errors: Option<Vec<f64>>,
    /// How far off they typically are, as a share, if they are estimates.
    pub noise: Option<f64>,
}

impl ParameterFindings {
    /// `numbers` and `found` have one part from each executor. A row that none has is untrained.
    pub(super) fn take_in(&mut self, rows: usize, numbers: &[Bytes], found: &[Bytes]) -> Result<()> {
        let mut reached = FixedBitSet::with_capacity(rows);
        for (numbers, found) in numbers.iter().zip(found) {
            let RowFindings { statuses, errors } = decode(found)?;
            raw::items::<u32>(numbers).for_each(|row| reached.insert(row as usize));
            statuses.into_iter().for_each(|(status, row)| self.rows.entry(status).or_default().push(row));
            if let Some(all) = &mut self.errors {
                raw::items::<u32>(numbers).zip(errors).for_each(|(row, error)| all[row as usize] = error);
            }
        }
        self.rows.entry(Status::Untrained).or_default().extend(reached.zeroes().map(|row| row as u32));
        self.rows.values_mut().for_each(|rows| rows.sort_unstable());
        Ok(())
    }

    pub(crate) fn untrained(&self) -> &[u32] {
        self.rows.get(&Status::Untrained).map_or(&[], Vec::as_slice)
    }
}
