//! Writes allocated blocks as one function, which runs them on each slice of a tile in turn.

use iced_x86::Code::{Jb_rel32_64, Jbe_rel32_64};
use iced_x86::Register::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI};
use iced_x86::{MemoryOperand, Register};
use indexmap::IndexSet;

use super::allocate::{Allocated, Instruction, Operand};
use super::assembler::{Address, Assembler, Wide, emit};
use super::callee::Callee;
use super::target::Target;
use crate::ir::{Axis, Direction};
use crate::kernel::loops::{Call, Crossing, Layout, Place};
use crate::kernel::{Format, LANES};

/// The first argument: a word for each [`Entry`].
const TABLE: Register = RBX;
/// The second argument.
const CELLS: Register = RBP;
/// The slice's first observation, which is also its place in a scalar port.
const OBSERVATION: Register = R12;
/// Its place in a port on the loop's axis, at the current row.
const ELEMENT: Register = R13;
/// The current row's offset in a map, and an eighth of its offset in a buffer.
const ROW: Register = R14;
/// Likewise for the last row.
const LAST_ROW: Register = R15;
/// The registers above outlast a call. `RAX` is here to keep the stack aligned.
const SAVED: [Register; 7] = [TABLE, CELLS, OBSERVATION, ELEMENT, ROW, LAST_ROW, RAX];
/// In a loop without calls, these hold the addresses of its first arrays.
const HOLDERS: [Register; 7] = [RDX, RSI, RDI, R8, R9, R10, R11];

/// What the code must be told about a tile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Entry {
    /// A whole number of groups, and of slices.
    Observations,
    LastRow(Axis),
    Port(usize),
    Buffer(usize),
    /// For each row of `fine`, the offset in a buffer on `coarse` of the row that it refers to. Each word is repeated
    /// for each line of a slice.
    Map {
        coarse: Axis,
        fine: Axis,
    },
    /// Likewise, for the row of a buffer on `axis` that each row comes to, modulo `period`.
    Cycle {
        axis: Axis,
        period: u32,
    },
    /// For each element of `fine`, as in a port, the row of `coarse` that it refers to.
    LaneMap {
        coarse: Axis,
        fine: Axis,
    },
}

/// The function for ports in the given `formats`, and what it calls. It adds the `entries` that it reads.
pub(super) fn generate(
    blocks: &[Allocated],
    layout: &Layout,
    target: Target,
    formats: &[Format],
    entries: &mut IndexSet<Entry>,
) -> (Vec<u8>, Vec<Callee>) {
    let (out, axis, (held, index, callees)) = (Assembler::new(target), Axis::SCALAR, Default::default());
    let mut generator = Generator { out, layout, target, formats, axis, entries, held, index, callees };
    generator.function(blocks);
    (generator.out.finish(), generator.callees)
}

struct Generator<'a> {
    out: Assembler,
    layout: &'a Layout,
    target: Target,
    formats: &'a [Format],
    /// That of the current block.
    axis: Axis,
    entries: &'a mut IndexSet<Entry>,
    /// What the [`HOLDERS`] have.
    held: Vec<Entry>,
    /// What `RAX` has for the current row.
    index: Option<Index>,
    callees: Vec<Callee>,
}

/// What a row works out once, for all addresses that need it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Index {
    /// Its word in a map.
    Mapped(Entry),
    /// The [`ELEMENT`] of a slice's second group.
    SecondElement,
}

/// How the current block reaches a place.
enum Location {
    Cell(usize),
    Port(usize),
    Buffer { buffer: usize, map: Option<Entry> },
}

impl Location {
    /// Its own, and then its map.
    fn arrays(&self) -> Vec<Entry> {
        match *self {
            Self::Cell(_) => Vec::new(),
            Self::Port(port) => vec![Entry::Port(port)],
            Self::Buffer { buffer, map } => [Entry::Buffer(buffer)].into_iter().chain(map).collect(),
        }
    }
}

impl Generator<'_> {
    fn function(&mut self, blocks: &[Allocated]) {
        SAVED.into_iter().for_each(|register| emit!(self.out, Push_r64, register));
        emit!(self.out, Mov_r64_rm64, TABLE, RDI);
        emit!(self.out, Mov_r64_rm64, CELLS, RSI);
        emit!(self.out, Xor_r64_rm64, OBSERVATION, OBSERVATION);
        let top = self.out.here;
        blocks.iter().for_each(|block| self.block(block));
        emit!(self.out, Add_rm64_imm8, OBSERVATION, self.target.observations() as u32);
        emit!(self.out, Cmp_r64_rm64, OBSERVATION, self.entry(Entry::Observations));
        self.out.jump(Jb_rel32_64, top);
        SAVED.into_iter().rev().for_each(|register| emit!(self.out, Pop_r64, register));
    }

    fn block(&mut self, Allocated { axis, direction, pinned, instructions }: &Allocated) {
        self.axis = *axis;
        if *axis == Axis::SCALAR {
            return instructions.iter().for_each(|instruction| self.instruction(instruction));
        }
        pinned.iter().for_each(|&(cell, to)| self.instruction(&Instruction::Load(to, Operand::Memory(cell))));
        if !instructions.iter().any(|instruction| matches!(instruction, Instruction::Call(_))) {
            instructions.iter().filter_map(Instruction::place).for_each(|place| self.hold(place));
        }
        self.first_row(*direction);
        let top = self.out.here;
        instructions.iter().for_each(|instruction| self.instruction(instruction));
        self.next_row(*direction, top);
        (self.held, self.index) = Default::default();
        pinned.iter().for_each(|&(cell, from)| self.instruction(&Instruction::Store(cell, from)));
    }

    /// Row r of observation o, whose group starts at observation g, is element o + g × last row + 16 r of a port.
    fn first_row(&mut self, direction: Direction) {
        emit!(self.out, Mov_r64_rm64, LAST_ROW, self.entry(Entry::LastRow(self.axis)));
        emit!(self.out, Mov_r64_rm64, ELEMENT, OBSERVATION);
        emit!(self.out, And_rm64_imm8, ELEMENT, -(LANES as i32));
        if direction == Direction::Descending {
            emit!(self.out, Add_rm64_imm8, ELEMENT, LANES as i32);
        }
        emit!(self.out, Imul_r64_rm64, ELEMENT, LAST_ROW);
        emit!(self.out, Add_r64_rm64, ELEMENT, OBSERVATION);
        emit!(self.out, Shl_rm64_imm8, LAST_ROW, self.row_step().ilog2());
        match direction {
            Direction::Ascending => emit!(self.out, Xor_r64_rm64, ROW, ROW),
            Direction::Descending => emit!(self.out, Mov_r64_rm64, ROW, LAST_ROW),
        }
    }

    fn row_step(&self) -> i32 {
        self.target.slice_bytes() as i32 / 8
    }

    fn next_row(&mut self, direction: Direction, top: u64) {
        let step = if direction == Direction::Ascending { 1 } else { -1 };
        emit!(self.out, Add_rm64_imm8, ELEMENT, step * LANES as i32);
        emit!(self.out, Add_rm64_imm8, ROW, step * self.row_step());
        // Without a sign, a row below 0 is beyond the last too.
        emit!(self.out, Cmp_r64_rm64, ROW, LAST_ROW);
        self.out.jump(Jbe_rel32_64, top);
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let is_single = self.target.is_single();
        match *instruction {
            Instruction::Load(to, Operand::Memory(place @ Place::Port(port))) => {
                let from = self.address(place);
                self.out.load(to, from, self.formats[port]);
            }
            Instruction::Load(to, from) => {
                let from = self.operand(from);
                self.out.copy(Wide::Register(to), from);
            }
            Instruction::Store(to, from) => {
                let to = self.operand(Operand::Memory(to));
                self.out.copy(to, Wide::Register(from));
            }
            Instruction::Apply(primitive, to, ref operands) => {
                let operands =
                    [Wide::Register(to)].into_iter().chain(operands.iter().map(|&operand| self.operand(operand)));
                let operands = Vec::from_iter(operands);
                self.out.apply(primitive, &operands);
            }
            Instruction::Call(Call { function, axis, to, from: [a, b, c] }) => {
                let callee = Callee::new(function, is_single, self.target.callees, axis);
                self.call(callee, axis, &[to, a, b, c]);
            }
            Instruction::Crossing(Crossing { aggregator, coarse, fine, to, from }) => {
                self.axis = fine;
                self.first_row(Direction::Ascending);
                self.axis = Axis::SCALAR;
                emit!(self.out, Mov_r64_rm64, R8, self.entry(Entry::LaneMap { coarse, fine }));
                emit!(self.out, Lea_r64_m, R8, MemoryOperand::with_base_index_scale(R8, ELEMENT, 4));
                self.call(Callee::crossing(aggregator, is_single), fine, &[to, from]);
            }
        }
    }

    fn call(&mut self, callee: Callee, axis: Axis, places: &[Place]) {
        emit!(self.out, Mov_r64_imm64, RDI, std::ptr::from_ref(&*callee.closure).expose_provenance() as u64);
        emit!(self.out, Mov_r64_rm64, RSI, self.entry(Entry::LastRow(axis)));
        if self.target.is_paired {
            // A callee takes lines, and not slices.
            emit!(self.out, Lea_r64_m, RSI, MemoryOperand::with_base_index_scale_displ_size(RSI, RSI, 1, 1, 1));
        }
        for (argument, &place) in [RDX, RCX, R8, R9].into_iter().zip(places) {
            match self.locate(place).arrays()[..] {
                [] => {
                    let [cell, _] = self.address(place);
                    emit!(self.out, Lea_r64_m, argument, cell);
                }
                [array, ..] => emit!(self.out, Mov_r64_rm64, argument, self.entry(array)),
            }
        }
        emit!(self.out, Mov_r64_imm64, RAX, callee.address as u64);
        emit!(self.out, Call_rm64, RAX);
        self.callees.push(callee);
        self.index = None;
    }

    fn operand(&mut self, operand: Operand) -> Wide {
        match operand {
            Operand::Register(register) => Wide::Register(register),
            Operand::Memory(place) => Wide::Memory(self.address(place)),
        }
    }

    /// It holds only until the next is taken, as it may need `RAX` and `RCX`.
    fn address(&mut self, place: Place) -> Address {
        let mut width = self.target.precision.width();
        let first = match self.locate(place) {
            Location::Cell(cell) => MemoryOperand::with_base_displ(CELLS, (cell * self.target.slice_bytes()) as i64),
            Location::Buffer { buffer, map: None } => {
                MemoryOperand::with_base_index_scale(self.base(Entry::Buffer(buffer)), ROW, 8)
            }
            Location::Buffer { buffer, map: Some(map) } => {
                let index = self.index(Index::Mapped(map));
                MemoryOperand::with_base_index(self.base(Entry::Buffer(buffer)), index)
            }
            Location::Port(port) => {
                width = self.formats[port].width();
                let index = if self.layout.ports[port].axis == Axis::SCALAR { OBSERVATION } else { ELEMENT };
                MemoryOperand::with_base_index_scale(self.base(Entry::Port(port)), index, width as u32)
            }
        };
        if first.index == ELEMENT && self.target.spans_groups() {
            return [first, MemoryOperand { index: self.index(Index::SecondElement), ..first }];
        }
        let part_bytes = self.target.observations() / self.target.parts() * width;
        [first, MemoryOperand { displacement: first.displacement + part_bytes as i64, ..first }]
    }

    fn index(&mut self, index: Index) -> Register {
        match index {
            _ if self.index.replace(index) == Some(index) => {}
            Index::Mapped(map) => {
                emit!(self.out, Mov_r64_rm64, RAX, MemoryOperand::with_base_index(self.base(map), ROW))
            }
            Index::SecondElement => {
                assert_eq!(self.row_step(), LANES as i32, "`LAST_ROW` counts the elements before the last row");
                let next_group = MemoryOperand::with_base_index_scale_displ_size(ELEMENT, LAST_ROW, 1, LANES as i64, 1);
                emit!(self.out, Lea_r64_m, RAX, next_group);
            }
        }
        RAX
    }

    fn locate(&self, place: Place) -> Location {
        match place {
            Place::Cell(cell) => Location::Cell(cell),
            Place::Port(port) => Location::Port(port),
            Place::Temporary(temporary) => {
                let buffer = self.layout.temporaries[temporary];
                let (coarse, fine) = (self.layout.buffers[buffer], self.axis);
                Location::Buffer { buffer, map: (coarse != fine).then_some(Entry::Map { coarse, fine }) }
            }
            Place::Cyclic(temporary, period) => Location::Buffer {
                buffer: self.layout.temporaries[temporary],
                map: Some(Entry::Cycle { axis: self.axis, period }),
            },
        }
    }

    fn hold(&mut self, place: Place) {
        for array in self.locate(place).arrays() {
            if let Some(&holder) = HOLDERS.get(self.held.len()).filter(|_| !self.held.contains(&array)) {
                emit!(self.out, Mov_r64_rm64, holder, self.entry(array));
                self.held.push(array);
            }
        }
    }

    /// A register with the address of an array.
    fn base(&mut self, array: Entry) -> Register {
        if let Some(holder) = self.held.iter().position(|&held| held == array) {
            return HOLDERS[holder];
        }
        emit!(self.out, Mov_r64_rm64, RCX, self.entry(array));
        RCX
    }

    fn entry(&mut self, entry: Entry) -> MemoryOperand {
        MemoryOperand::with_base_displ(TABLE, (self.entries.insert_full(entry).0 * size_of::<usize>()) as i64)
    }
}
