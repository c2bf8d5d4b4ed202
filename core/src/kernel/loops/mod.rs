//! A kernel as the loops of one observation's program, in operations that any vector unit or GPU has.
//!
//! This is the seam between a graph and generated code. `fuse` gathers the graph's steps into few loops, `lower` turns
//! those into blocks of `primitives`, and `verify` checks all that a generator then takes on trust.

mod block;
mod fuse;
mod layout;
mod lower;
mod primitives;
mod verify;

pub(crate) use self::block::{Block, Call, Crossing, Loops, Primitive, Statement, Value};
pub(crate) use self::layout::{Layout, Maps, Place, Port, Source};
pub(crate) use self::primitives::callee;
use crate::ir::{Graph, Node};

impl Loops {
    /// No loop reads through one of the `lane_maps`, which differ within a vector. A [`Crossing`] does that instead.
    ///
    /// `None` if there is a solver, or a state whose slot is chosen by such a map.
    pub fn new(graph: &Graph, results: &[Node], lane_maps: &Maps) -> Option<Self> {
        let has_lane_slots = |node: Node| {
            graph.recurrence(node).is_some_and(|it| lane_maps.contains(&(graph.axis(it.start), graph.axis(node))))
        };
        if graph.has_solution(results) || graph.needed(results).into_iter().any(has_lane_slots) {
            return None;
        }
        let loops = lower::lower(graph, fuse::fuse(graph, results, lane_maps), results, lane_maps);
        if let Err(flaw) = loops.verify(lane_maps) {
            panic!("lowering has made loops in which {flaw}");
        }
        Some(loops)
    }
}
