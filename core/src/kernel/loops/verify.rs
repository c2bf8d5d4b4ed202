//! Checks what generated code does not, and where a wrong index would corrupt memory.
//!
//! - An operand is an earlier statement of its block that has a value, and a primitive has its number of them.
//! - Every place exists. A block reaches only those whose rows it can tell: cells, what lies on its own axis, scalar
//!   ports, and temporaries to which its axis has a map that all lanes share.
//! - A call or a crossing has whole buffers of the axes that it names, or else cells. A call writes none that it reads.
//! - A buffer has a temporary whenever that is read, or a value that lies there is used. If a loop reaches it by a map or
//!   a cycle, it has it throughout.
//! - Nothing is read before it is written, no input is written, and every result is, on its own axis.

use foldhash::{HashMap, HashSet};

use super::block::{Block, Call, Crossing, Loops, Statement, Value};
use super::layout::{Layout, Maps, Place, Source};
use crate::ir::Axis;

type Verified = Result<(), String>;

impl Loops {
    pub(super) fn verify(&self, lane_maps: &Maps) -> Verified {
        let (written, holders, homes) = Default::default();
        let mut verifier = Verifier { layout: &self.layout, lane_maps, written, holders, homes };
        for (number, block) in self.blocks.iter().enumerate() {
            verifier.homes = vec![Vec::new(); block.statements.len()];
            for at in 0..block.statements.len() {
                verifier.statement(block, at).map_err(|flaw| format!("statement {at} of block {number} {flaw}"))?;
            }
            verifier.next_turn(block).map_err(|flaw| format!("the next turn of block {number} {flaw}"))?;
        }
        let is_unwritten = |&port: &usize| {
            matches!(self.layout.ports[port].source, Source::Result(_))
                && !verifier.written.contains(&Place::Port(port))
        };
        (0..self.layout.ports.len())
            .find(is_unwritten)
            .map_or(Ok(()), |port| Err(format!("result {port} is never written")))
    }
}

struct Verifier<'a> {
    layout: &'a Layout,
    lane_maps: &'a Maps,
    written: HashSet<Place>,
    /// For each buffer, the temporary that was last written to it.
    holders: HashMap<usize, usize>,
    /// For each value of the block, the places from which it may be loaded again.
    homes: Vec<Vec<Place>>,
}

fn require(holds: bool, otherwise: &str) -> Verified {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

impl Verifier<'_> {
    fn statement(&mut self, block: &Block, at: usize) -> Verified {
        let has_value = |value: Value| {
            matches!(block.statements[value], Statement::Constant(_) | Statement::Read(_) | Statement::Apply(..))
        };
        let operand = |&value: &Value| {
            require(value < at && has_value(value), "has an operand that is no earlier value")?;
            self.homes[value].iter().try_for_each(|&home| self.read(home))
        };
        match block.statements[at] {
            Statement::Constant(_) => {}
            Statement::Read(place) => {
                self.row(place, block.axis).and_then(|()| self.read(place))?;
                self.homes[at].push(place);
            }
            Statement::Write(place, value) => {
                operand(&value).and_then(|()| self.write_row(place, block.axis))?;
                self.homes[value].extend((place.temporary().is_some() && !block.is_read(place)).then_some(place));
            }
            Statement::Apply(primitive, ref values) => {
                require(values.len() == primitive.arity(), "has the wrong number of operands")?;
                values.iter().try_for_each(operand)?;
            }
            Statement::Call(Call { axis, to, from, .. }) => {
                require(axis == Axis::SCALAR || block.axis == Axis::SCALAR, "calls for a whole axis within a loop")?;
                from.into_iter().try_for_each(|place| self.whole(place, axis).and_then(|()| self.read(place)))?;
                self.whole(to, axis)?;
                require(from.iter().all(|&from| !self.layout.overlap(from, to)), "writes over an operand")?;
                self.write(to);
            }
            Statement::Crossing(Crossing { aggregator, coarse, fine, to, from }) => {
                require(block.axis == Axis::SCALAR, "crosses between axes within a loop")?;
                require(self.lane_maps.contains(&(coarse, fine)), "crosses by a map that no lane has")?;
                let [to_axis, from_axis] = if aggregator.is_some() { [coarse, fine] } else { [fine, coarse] };
                self.whole(to, to_axis).and_then(|()| self.whole(from, from_axis))?;
                [from].into_iter().chain(aggregator.map(|_| to)).try_for_each(|place| self.read(place))?;
                self.write(to);
            }
        }
        let Some(&kept) = block.kept.get(&at) else { return Ok(()) };
        require(has_value(at), "has no value to keep").and_then(|()| self.write_row(kept, block.axis))?;
        self.homes[at].push(kept);
        Ok(())
    }

    /// It may read the rows that this one has, where a map or a cycle leads to them.
    fn next_turn(&self, block: &Block) -> Verified {
        block.statements.iter().try_for_each(|statement| match *statement {
            Statement::Read(place @ Place::Temporary(_)) if self.axis(place)? == block.axis => Ok(()),
            Statement::Read(place) => self.read(place),
            _ => Ok(()),
        })
    }

    fn axis(&self, place: Place) -> Result<Axis, String> {
        let Layout { ports, temporaries, buffers, cells, .. } = self.layout;
        let axis = match place {
            Place::Cell(cell) => (cell < *cells).then_some(Axis::SCALAR),
            Place::Port(port) => ports.get_index(port).map(|port| port.axis),
            Place::Temporary(at) | Place::Cyclic(at, _) => temporaries
                .get(at)
                .and_then(|&buffer| buffers.get(buffer).copied())
                .filter(|&axis| axis != Axis::SCALAR),
        };
        axis.ok_or_else(|| "names a place that does not exist".to_owned())
    }

    /// Whether a loop over `axis` can tell which row of a place is meant.
    fn row(&self, place: Place, axis: Axis) -> Verified {
        let own = self.axis(place)?;
        let can_tell = match place {
            Place::Cell(_) => true,
            Place::Port(_) => [axis, Axis::SCALAR].contains(&own),
            Place::Temporary(_) => axis != Axis::SCALAR && !self.lane_maps.contains(&(own, axis)),
            Place::Cyclic(_, period) => own == axis && period > 0,
        };
        require(can_tell, "names a place on an axis that its own does not lead to")
    }

    fn whole(&self, place: Place, axis: Axis) -> Verified {
        let is_whole = matches!(place, Place::Cell(_) | Place::Temporary(_)) && self.axis(place)? == axis;
        require(is_whole, "is not given all rows of its axis")
    }

    fn read(&self, place: Place) -> Verified {
        let is_given =
            matches!(place, Place::Port(port) if !matches!(self.layout.ports[port].source, Source::Result(_)));
        require(is_given || self.written.contains(&storage(place)), "reads what was never written")?;
        let is_held = |temporary| self.holders.get(&self.layout.temporaries[temporary]) == Some(&temporary);
        require(place.temporary().is_none_or(is_held), "reads what was written over")
    }

    fn write_row(&mut self, place: Place, axis: Axis) -> Verified {
        self.row(place, axis)?;
        if let Place::Port(port) = place {
            let port = self.layout.ports[port];
            require(
                matches!(port.source, Source::Result(_)) && port.axis == axis,
                "writes a port that is not its result",
            )?;
        }
        self.write(place);
        Ok(())
    }

    fn write(&mut self, place: Place) {
        self.written.insert(storage(place));
        self.holders.extend(place.temporary().map(|temporary| (self.layout.temporaries[temporary], temporary)));
    }
}

fn storage(place: Place) -> Place {
    if let Place::Cyclic(temporary, _) = place { Place::Temporary(temporary) } else { place }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{DataId, Input};
    use crate::kernel::loops::Primitive;
    use crate::kernel::loops::layout::Port;

    const WEEK: Axis = Axis::new(1);
    const LINE: Axis = Axis::new(2);

    /// A copy of an input on weeks, in which the last statement is what `spoil` gives.
    fn flaw(spoil: impl FnOnce(&mut Layout, &mut Vec<Block>) -> Statement) -> String {
        let ports = [Port { axis: WEEK, source: Source::Result(0) }].into();
        let (mut layout, mut block, mut blocks) =
            (Layout { ports, ..Layout::default() }, Block::new(WEEK, None), Vec::new());
        block.read(layout.port(WEEK, Source::Input(Input::Data(DataId::new(0)))));
        block.add(spoil(&mut layout, &mut blocks));
        blocks.push(block);
        Loops { blocks, layout }.verify(&[(LINE, WEEK)]).err().unwrap_or_default()
    }

    #[test]
    fn a_buffer_may_be_written_over_only_when_its_row_is_done_with() {
        let flaw = |reach: fn(usize) -> Place, is_used_later: bool| {
            let (mut layout, [mut first, mut second]) = (Layout::default(), [(); 2].map(|()| Block::new(WEEK, None)));
            let (old, new, one) = (layout.reserve(WEEK), layout.reserve(WEEK), first.constant(1.0));
            layout.temporaries[1] = 0;
            first.write(old, one);
            let value = second.read(reach(0));
            let root = second.add(Statement::Apply(Primitive::Sqrt, vec![value]));
            second.write(new, root);
            second.add(Statement::Apply(Primitive::Floor, vec![if is_used_later { value } else { root }]));
            Loops { blocks: vec![first, second], layout }.verify(&[]).err().unwrap_or_default()
        };
        assert_eq!(flaw(Place::Temporary, false), "");
        assert_eq!(flaw(Place::Temporary, true), "statement 3 of block 1 reads what was written over");
        assert_eq!(flaw(|at| Place::Cyclic(at, 2), false), "the next turn of block 1 reads what was written over");
    }

    #[test]
    fn each_kind_of_wrong_index_is_refused() {
        assert_eq!(flaw(|_, _| Statement::Write(Place::Port(0), 0)), "");
        let written_on_lines = |layout: &mut Layout, blocks: &mut Vec<Block>| {
            let (place, mut block) = (layout.reserve(LINE), Block::new(LINE, None));
            let one = block.constant(1.0);
            block.write(place, one);
            blocks.push(block);
            Statement::Read(place)
        };
        let cases = [
            (flaw(|_, _| Statement::Constant(0)), "never written"),
            (flaw(|_, _| Statement::Write(Place::Port(0), 1)), "no earlier value"),
            (flaw(|_, _| Statement::Write(Place::Port(1), 0)), "not its result"),
            (flaw(|_, _| Statement::Write(Place::Cell(0), 0)), "does not exist"),
            (flaw(|_, _| Statement::Apply(Primitive::Add, vec![0])), "number of operands"),
            (flaw(|layout, _| Statement::Read(layout.port(LINE, Source::Position))), "does not lead to"),
            (flaw(written_on_lines), "does not lead to"),
            (flaw(|layout, _| Statement::Read(layout.reserve(WEEK))), "reads what was never written"),
        ];
        for (found, expected) in cases {
            assert!(found.contains(expected), "{found:?} lacks {expected:?}");
        }
    }
}
