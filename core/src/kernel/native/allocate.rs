//! Assigns registers within a block. When none is free, the value that is needed last gives way (Belady's rule).

use foldhash::HashSet;

use crate::ir::{Axis, Direction};
use crate::kernel::loops::{Block, Call, Crossing, Layout, Place, Primitive, Statement, Value};

pub(super) type Register = usize;

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(Register),
    Memory(Place),
}

pub(super) enum Instruction {
    Load(Register, Operand),
    Store(Place, Register),
    /// Only the second of several operands can be in memory, and never in a column, which a load may have to widen.
    Apply(Primitive, Register, Vec<Operand>),
    /// These two overwrite every register.
    Call(Call),
    Crossing(Crossing),
}

pub(super) struct Allocated {
    pub axis: Axis,
    pub direction: Direction,
    /// The cells that stay in a register while the loop runs.
    pub pinned: Vec<(Place, Register)>,
    pub instructions: Vec<Instruction>,
}

/// Up to half of the `registers` hold a loop's states and totals from row to row.
pub(super) fn allocate(block: &Block, layout: &mut Layout, registers: usize) -> Allocated {
    let statements = &block.statements;
    let (mut uses, mut calls) = (vec![Vec::new(); statements.len()], false);
    for (at, statement) in statements.iter().enumerate() {
        match *statement {
            Statement::Write(_, value) => uses[value].push(at),
            Statement::Apply(_, ref values) => values.iter().for_each(|&value| uses[value].push(at)),
            Statement::Call(_) | Statement::Crossing(_) => calls = true,
            Statement::Constant(_) | Statement::Read(_) => {}
        }
    }
    let carried = block.updated().filter(|place| matches!(place, Place::Cell(_)) && !calls);
    let pinned: Vec<_> = carried.take(registers / 2).zip((0..registers).rev()).collect();
    let (holders, homes) = (vec![None; registers], vec![None; statements.len()]);
    let updated = block.updated().collect();
    let mut allocator =
        Allocator { layout, statements, updated, uses, pinned, holders, homes, instructions: Vec::new() };
    for (at, statement) in statements.iter().enumerate() {
        allocator.statement(at, statement);
        if let Some(&place) = block.kept.get(&at) {
            allocator.write(place, at, at);
        }
    }
    let Allocator { pinned, instructions, .. } = allocator;
    Allocated { axis: block.axis, direction: block.direction, pinned, instructions }
}

struct Allocator<'a> {
    layout: &'a mut Layout,
    statements: &'a [Statement],
    updated: HashSet<Place>,
    /// For each value, the statements that use it, in order.
    uses: Vec<Vec<usize>>,
    pinned: Vec<(Place, Register)>,
    /// The value in each register. The pinned ones come last.
    holders: Vec<Option<Value>>,
    /// Where each value can be loaded from.
    homes: Vec<Option<Place>>,
    instructions: Vec<Instruction>,
}

impl Allocator<'_> {
    fn statement(&mut self, at: usize, statement: &Statement) {
        match *statement {
            Statement::Read(place) if let Some(pin) = self.pin(place) => self.holders[pin] = Some(at),
            Statement::Read(place) if self.updated.contains(&place) => _ = self.load(at, Operand::Memory(place), at),
            // What does not change is loaded when it is first used.
            Statement::Read(place) => self.homes[at] = Some(place),
            Statement::Constant(bits) => self.homes[at] = Some(self.layout.constant(bits)),
            Statement::Write(place, value) => self.write(place, value, at),
            Statement::Apply(primitive, ref values) => {
                let operand = |(position, &value): (usize, &Value)| {
                    let needs_no_register = self.holder(value).is_none() && self.next_use(value, at + 1).is_none();
                    match self.homes[value] {
                        Some(Place::Port(port)) if self.layout.ports[port].is_column() => {
                            Operand::Register(self.fetch(value, at))
                        }
                        Some(home) if position == 1 && needs_no_register => Operand::Memory(home),
                        _ => Operand::Register(self.fetch(value, at)),
                    }
                };
                let operands = values.iter().enumerate().map(operand).collect();
                let to = self.claim_pin(at).unwrap_or_else(|| self.claim(at, at + 1));
                self.instructions.push(Instruction::Apply(primitive, to, operands));
            }
            Statement::Call(call) => self.call(Instruction::Call(call), at),
            Statement::Crossing(crossing) => self.call(Instruction::Crossing(crossing), at),
        }
    }

    fn call(&mut self, instruction: Instruction, now: usize) {
        (0..self.holders.len()).for_each(|register| self.vacate(register, now));
        self.instructions.push(instruction);
    }

    fn write(&mut self, place: Place, value: Value, now: usize) {
        match self.pin(place) {
            Some(pin) if self.holders[pin] == Some(value) => {}
            Some(pin) => {
                if let Some(old) = self.holders[pin].take().filter(|&old| self.next_use(old, now).is_some()) {
                    self.load(old, Operand::Register(pin), now);
                }
                let from = self.fetch(value, now);
                self.instructions.push(Instruction::Load(pin, Operand::Register(from)));
            }
            None => {
                let from = self.fetch(value, now);
                self.instructions.push(Instruction::Store(place, from));
            }
        }
        if !self.updated.contains(&place) {
            self.homes[value].get_or_insert(place);
        }
    }

    fn fetch(&mut self, value: Value, now: usize) -> Register {
        self.holder(value).unwrap_or_else(|| {
            let home = self.homes[value].expect("a value that is still needed has a register or a home");
            self.load(value, Operand::Memory(home), now)
        })
    }

    fn load(&mut self, value: Value, from: Operand, now: usize) -> Register {
        let to = self.claim(value, now);
        self.instructions.push(Instruction::Load(to, from));
        to
    }

    /// Takes the register of a pinned cell that `value` is written to, if that has been read for the last time. A copy
    /// would lengthen the chain from row to row.
    fn claim_pin(&mut self, value: Value) -> Option<Register> {
        let pin =
            |&at: &usize| if let Statement::Write(place, _) = self.statements[at] { self.pin(place) } else { None };
        let is_done = |&pin: &Register| self.holders[pin].is_some_and(|old| self.next_use(old, value + 1).is_none());
        let pin = self.uses[value].iter().filter_map(pin).find(is_done)?;
        self.holders[pin] = Some(value);
        Some(pin)
    }

    /// Takes a register for `value`, sparing those that the statements from `now` on need soonest.
    fn claim(&mut self, value: Value, now: usize) -> Register {
        let needed_at = |register: &Register| self.holders[*register].and_then(|held| self.next_use(held, now));
        let unpinned = 0..self.holders.len() - self.pinned.len();
        let register = unpinned.max_by_key(|register| needed_at(register).unwrap_or(usize::MAX));
        let register = register.expect("some registers are not pinned");
        self.vacate(register, now);
        self.holders[register] = Some(value);
        register
    }

    fn vacate(&mut self, register: Register, now: usize) {
        let Some(value) = self.holders[register].take() else { return };
        if self.homes[value].is_none() && self.next_use(value, now).is_some() {
            let home = *self.homes[value].insert(self.layout.reserve(Axis::SCALAR));
            self.instructions.push(Instruction::Store(home, register));
        }
    }

    fn next_use(&self, value: Value, now: usize) -> Option<usize> {
        let uses = &self.uses[value];
        uses.get(uses.partition_point(|&at| at < now)).copied()
    }

    fn holder(&self, value: Value) -> Option<Register> {
        self.holders.iter().position(|&held| held == Some(value))
    }

    fn pin(&self, place: Place) -> Option<Register> {
        self.pinned.iter().find(|(pinned, _)| *pinned == place).map(|&(_, register)| register)
    }
}

impl Instruction {
    /// The place of its one operand in memory, unless it is a call.
    pub fn place(&self) -> Option<Place> {
        let in_memory = |operand: &Operand| if let Operand::Memory(place) = *operand { Some(place) } else { None };
        match self {
            Self::Load(_, from) => in_memory(from),
            Self::Store(to, _) => Some(*to),
            Self::Apply(_, _, operands) => operands.iter().find_map(in_memory),
            Self::Call(_) | Self::Crossing(_) => None,
        }
    }
}
