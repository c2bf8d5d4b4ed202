//! Writes allocated blocks as one function, which runs them on each slice of a tile in turn.

use iced_x86::Code::{Jb_rel32_64, Jbe_rel32_64};
use iced_x86::Register::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI};
use iced_x86::{MemoryOperand, Register};
use indexmap::IndexSet;

use super::allocate::{Allocated, Instruction, Operand};
use super::assembler::{Assembler, Extension, Wide, emit};
use super::callee::Callee;
use super::slice::Slice;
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
/// Eight times the current row, which an address can scale both to a map's words and to a buffer's slices.
const ROW: Register = R14;
/// Eight times the last row.
const LAST_ROW: Register = R15;
/// The registers above outlast a call. `RAX` is here to keep the stack aligned.
const SAVED: [Register; 7] = [TABLE, CELLS, OBSERVATION, ELEMENT, ROW, LAST_ROW, RAX];
/// In a loop without calls, these hold the addresses of its first arrays.
const HOLDERS: [Register; 7] = [RDX, RSI, RDI, R8, R9, R10, R11];

/// What the code must be told about a tile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Entry {
    /// A whole number of groups.
    Observations,
    LastRow(Axis),
    Port(usize),
    Buffer(usize),
    /// A word for each row of `fine`: how many bytes into a buffer on `coarse` the row lies that it refers to.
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Target {
    pub extension: Extension,
    /// Another only where the code is emulated.
    pub callees: Extension,
    pub precision: Format,
}

/// The function for ports in the given `formats`, and what it calls. It adds the `entries` that it reads.
pub(super) fn generate(
    blocks: &[Allocated],
    layout: &Layout,
    target: Target,
    formats: &[Format],
    entries: &mut IndexSet<Entry>,
) -> (Vec<u8>, Vec<Callee>) {
    let (out, axis, (held, mapped, callees)) = (Assembler::new(target.extension), Axis::SCALAR, Default::default());
    let mut generator = Generator { out, layout, target, formats, axis, entries, held, mapped, callees };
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
    /// The map whose word for the current row is in `RAX`.
    mapped: Option<Entry>,
    callees: Vec<Callee>,
}

/// How the current block reaches a place.
enum Location {
    Cell(MemoryOperand),
    Array { array: Entry, row: Row },
}

enum Row {
    Scaled(Register, u32),
    Mapped(Entry),
}

impl Generator<'_> {
    fn function(&mut self, blocks: &[Allocated]) {
        SAVED.into_iter().for_each(|register| emit!(self.out, Push_r64, register));
        emit!(self.out, Mov_r64_rm64, TABLE, RDI);
        emit!(self.out, Mov_r64_rm64, CELLS, RSI);
        emit!(self.out, Xor_r64_rm64, OBSERVATION, OBSERVATION);
        let top = self.out.here;
        blocks.iter().for_each(|block| self.block(block));
        emit!(self.out, Add_rm64_imm8, OBSERVATION, (size_of::<Slice>() / self.target.precision.width()) as u32);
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
        (self.held, self.mapped) = Default::default();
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
        emit!(self.out, Shl_rm64_imm8, LAST_ROW, 3);
        match direction {
            Direction::Ascending => emit!(self.out, Xor_r64_rm64, ROW, ROW),
            Direction::Descending => emit!(self.out, Mov_r64_rm64, ROW, LAST_ROW),
        }
    }

    fn next_row(&mut self, direction: Direction, top: u64) {
        let step = if direction == Direction::Ascending { 1 } else { -1 };
        emit!(self.out, Add_rm64_imm8, ELEMENT, step * LANES as i32);
        emit!(self.out, Add_rm64_imm8, ROW, step * 8);
        // Without a sign, a row below 0 is beyond the last too.
        emit!(self.out, Cmp_r64_rm64, ROW, LAST_ROW);
        self.out.jump(Jbe_rel32_64, top);
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let is_single = self.target.precision == Format::F32;
        match *instruction {
            Instruction::Load(to, Operand::Memory(place @ Place::Port(port))) => {
                let from = self.address(place);
                self.out.load(to, from, self.formats[port], self.target.precision);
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
                self.out.apply(primitive, is_single, &operands);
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
        for (argument, &place) in [RDX, RCX, R8, R9].into_iter().zip(places) {
            match self.locate(place) {
                Location::Cell(address) => emit!(self.out, Lea_r64_m, argument, address),
                Location::Array { array, .. } => emit!(self.out, Mov_r64_rm64, argument, self.entry(array)),
            }
        }
        emit!(self.out, Mov_r64_imm64, RAX, callee.address as u64);
        emit!(self.out, Call_rm64, RAX);
        self.callees.push(callee);
        self.mapped = None;
    }

    fn operand(&mut self, operand: Operand) -> Wide {
        match operand {
            Operand::Register(register) => Wide::Register(register),
            Operand::Memory(place) => Wide::Memory(self.address(place)),
        }
    }

    /// It holds only until the next is taken, as it may need `RAX` and `RCX`.
    fn address(&mut self, place: Place) -> MemoryOperand {
        match self.locate(place) {
            Location::Cell(address) => address,
            Location::Array { array, row: Row::Scaled(index, scale) } => {
                MemoryOperand::with_base_index_scale(self.base(array), index, scale)
            }
            Location::Array { array, row: Row::Mapped(map) } => {
                if self.mapped.replace(map) != Some(map) {
                    emit!(self.out, Mov_r64_rm64, RAX, MemoryOperand::with_base_index(self.base(map), ROW));
                }
                MemoryOperand::with_base_index(self.base(array), RAX)
            }
        }
    }

    fn locate(&self, place: Place) -> Location {
        match place {
            Place::Cell(cell) => {
                Location::Cell(MemoryOperand::with_base_displ(CELLS, (cell * size_of::<Slice>()) as i64))
            }
            Place::Port(port) => {
                let index = if self.layout.ports[port].axis == Axis::SCALAR { OBSERVATION } else { ELEMENT };
                Location::Array { array: Entry::Port(port), row: Row::Scaled(index, self.formats[port].width() as u32) }
            }
            Place::Temporary(temporary) => {
                let buffer = self.layout.temporaries[temporary];
                let (coarse, fine) = (self.layout.buffers[buffer], self.axis);
                let row = if coarse == fine { Row::Scaled(ROW, 8) } else { Row::Mapped(Entry::Map { coarse, fine }) };
                Location::Array { array: Entry::Buffer(buffer), row }
            }
            Place::Cyclic(temporary, period) => Location::Array {
                array: Entry::Buffer(self.layout.temporaries[temporary]),
                row: Row::Mapped(Entry::Cycle { axis: self.axis, period }),
            },
        }
    }

    fn hold(&mut self, place: Place) {
        let arrays = match self.locate(place) {
            Location::Cell(_) => Vec::new(),
            Location::Array { array, row: Row::Scaled(..) } => vec![array],
            Location::Array { array, row: Row::Mapped(map) } => vec![array, map],
        };
        for array in arrays {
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
