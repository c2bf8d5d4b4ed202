//! Brings all fitted values to all executors. Each fetches a share and passes it on, so that the coordinator sends them
//! once, however many workers there are.

use adsl_core::raw;
use adsl_planner::error::Result;
use adsl_planner::peers::Peers;
use arrow::buffer::ScalarBuffer;
use bytes::Bytes;

use super::{ParameterRows, bytes_of, floats_of};
use crate::protocol::Attachments;

const SLICES: usize = 32;

/// For each parameter: its values whole, and then in slices.
pub(crate) fn attach_values(state: &[ParameterRows]) -> Vec<Bytes> {
    let attach = |rows: &ParameterRows| {
        let edge = |slice: usize| rows.value.len() * slice / SLICES * size_of::<f64>();
        let whole = bytes_of(rows.value.inner());
        let slices = Vec::from_iter((0..SLICES).map(|slice| whole.slice(edge(slice)..edge(slice + 1))));
        [whole].into_iter().chain(slices)
    };
    state.iter().flat_map(attach).collect()
}

/// All executors must ask at once.
pub(crate) fn fetch_values(
    parameters: usize,
    attachments: &dyn Attachments,
    peers: &Peers,
) -> Result<Vec<ScalarBuffer<f64>>> {
    let wholes = (0..parameters).map(|parameter| parameter * (1 + SLICES));
    if peers.count() == 1 {
        return Ok(attachments.fetch(&Vec::from_iter(wholes))?.into_iter().map(floats_of).collect());
    }
    let wanted = wholes.flat_map(|whole| peers.share(peers.rank(), SLICES).map(move |slice| whole + 1 + slice));
    let shares = peers.exchange(vec![attachments.fetch(&Vec::from_iter(wanted))?; peers.count()])?;
    let join = |parameter: usize| {
        let slices =
            shares.iter().flat_map(|share| &share[parameter * share.len() / parameters..][..share.len() / parameters]);
        let mut values = Vec::with_capacity(slices.clone().map(Bytes::len).sum::<usize>() / size_of::<f64>());
        slices.for_each(|slice| values.extend(raw::items::<f64>(slice)));
        values.into()
    };
    Ok((0..parameters).map(join).collect())
}
