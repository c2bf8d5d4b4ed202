//! Compiles an Adsl program to a kernel: fuses products into sums, and reuses registers by liveness.

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};

use super::{
    Elementwise, Function, Instruction, Kernel, Product, Register, SlotChoice, SlottedState, Storage, three_operands,
};
use crate::ir::{Aggregator, Axis, Binary, Definition, Graph, Node, Op, Program, Solution, Step, Unary};

impl Kernel {
    pub fn new(program: &Program) -> Self {
        let (graph, results) = program.graph();
        Self::of_nodes(&graph, &results)
    }

    pub fn of_nodes(graph: &Graph, results: &[Node]) -> Self {
        let steps = graph.schedule(results);
        let mut compiler = Compiler {
            graph,
            kernel: Self {
                graph: graph.clone(),
                nodes: results.to_vec(),
                registers: Vec::new(),
                instructions: Vec::new(),
                results: Vec::new(),
                bodies: Vec::new(),
                segmented: (0..=graph.axes().last().map_or(0, |axis| axis.index())).map(|_| OnceLock::new()).collect(),
                #[cfg(target_arch = "x86_64")]
                native: Default::default(),
            },
            escaping: graph.escaping(&steps, results),
            in_scans: steps.iter().filter(|step| matches!(step, Step::Scan { .. })).flat_map(Step::nodes).collect(),
            fused: HashSet::default(),
            unread: HashMap::default(),
            assigned: HashMap::default(),
            carries: HashMap::default(),
            free: Vec::new(),
        };
        compiler.plan(&steps, results);
        for step in &steps {
            match step {
                Step::Single(node) => compiler.single(*node),
                Step::Scan { states, body } => compiler.scan(states, body),
            }
        }
        results.iter().for_each(|&result| compiler.result(result));
        compiler.kernel
    }
}

struct Compiler<'a> {
    graph: &'a Graph,
    kernel: Kernel,
    escaping: HashSet<Node>,
    in_scans: HashSet<Node>,
    /// Products that are computed by the one sum that reads them.
    fused: HashSet<Node>,
    /// For each value, the reads that are still to come.
    unread: HashMap<Node, usize>,
    assigned: HashMap<Node, Register>,
    /// For each state, the register that carries it to the next row and so ends with its last value.
    carries: HashMap<Node, Register>,
    free: Vec<Register>,
}

impl Compiler<'_> {
    fn plan(&mut self, steps: &[Step], results: &[Node]) {
        let graph = self.graph;
        let mut uses: HashMap<Node, usize> = HashMap::default();
        for (operand, is_read) in (graph.needed(results).into_iter())
            .flat_map(|node| graph.operands(node).into_iter().map(move |operand| (operand, Some(node))))
            .chain(results.iter().map(|&result| (result, None)))
            .map(|(operand, reader)| (operand, reader.is_none_or(|reader| self.holder(reader) == reader)))
            .collect::<Vec<_>>()
        {
            *uses.entry(operand).or_default() += 1;
            *self.unread.entry(self.holder(operand)).or_default() += usize::from(is_read);
        }
        for step in steps {
            // A product outside a scan stays outside, where it runs over whole vectors.
            let (nodes, scan) = match step {
                Step::Single(node) => (std::slice::from_ref(node), None),
                Step::Scan { body, .. } => (body.as_slice(), Some(body)),
            };
            for &node in nodes {
                let terms = match graph.op(node) {
                    Some(Op::Binary(Binary::Add | Binary::Sub, a, b)) => vec![b, a],
                    Some(Op::Aggregate(Aggregator::Sum, terms)) if graph.axis(node) == Axis::SCALAR => vec![terms],
                    _ => continue,
                };
                let fits = |term: &Node| {
                    uses[term] == 1 && self.product(*term).is_some() && scan.is_none_or(|b| b.contains(term))
                };
                self.fused.extend(terms.into_iter().find(fits));
            }
        }
    }

    /// The node whose register holds a value. Broadcasts of scalars, and identities outside a scan, have none of their own.
    fn holder(&self, node: Node) -> Node {
        match self.graph.op(node) {
            Some(Op::Broadcast(source)) if self.graph.axis(source) == Axis::SCALAR => self.holder(source),
            Some(Op::Unary(Unary::Require(_), source)) if !self.in_scans.contains(&node) => self.holder(source),
            _ => node,
        }
    }

    fn product(&self, node: Node) -> Option<(Product, [Node; 2])> {
        match self.graph.op(node)? {
            Op::Binary(Binary::Mul, a, b) => Some((Product::Mul, [a, b])),
            Op::Binary(Binary::Scale, a, b) => Some((Product::Scale, [a, b])),
            _ => None,
        }
    }

    fn fused_product(&self, node: Node) -> Option<(Product, [Node; 2])> {
        self.product(node).filter(|_| self.fused.contains(&node))
    }

    /// The function that computes a node element by element, and the values that it reads.
    fn function(&self, node: Node) -> Option<(Function, Vec<Node>)> {
        Some(match self.graph.op(node)? {
            Op::Unary(op, a) => (Function::Unary(op), vec![a]),
            Op::Ternary(op, a, b, c) => (Function::Ternary(op), vec![a, b, c]),
            Op::Binary(op, a, b) => match (op, self.fused_product(a), self.fused_product(b)) {
                (Binary::Add, Some((product, [x, y])), _) => (Function::ProductPlus(product), vec![x, y, b]),
                (Binary::Add, _, Some((product, [x, y]))) => (Function::ProductPlus(product), vec![x, y, a]),
                (Binary::Sub, Some((product, [x, y])), _) => (Function::ProductMinus(product), vec![x, y, b]),
                (Binary::Sub, _, Some((product, [x, y]))) => (Function::MinusProduct(product), vec![x, y, a]),
                _ => (Function::Binary(op), vec![a, b]),
            },
            _ => return None,
        })
    }

    fn single(&mut self, node: Node) {
        let axis = self.graph.axis(node);
        if self.holder(node) != node || self.fused.contains(&node) {
            return;
        }
        if let Some((function, operands)) = self.function(node) {
            // An element is read before it is written, so the result may take an operand's place.
            let from = self.registers(&operands);
            self.release(&operands);
            let to = self.assign(node, axis);
            return self.emit(Instruction::Elementwise(axis, Elementwise { function, to, from }));
        }
        let op = match self.graph.definition(node) {
            Definition::Op(Op::Constant(bits)) => {
                self.assigned.insert(node, self.kernel.registers.len());
                return self.kernel.registers.push(Storage::Constant(f64::from_bits(bits)));
            }
            Definition::Last(state) => {
                self.assigned.insert(node, self.carries[&state]);
                return self.release(&[state]);
            }
            Definition::Op(op) => op,
            Definition::Solved(_) => return self.solve(node),
            Definition::State(_) | Definition::Placeholder => unreachable!("a program has states only in scans"),
        };
        let (to, mut operands) = (self.assign(node, axis), op.operands());
        let instruction = match op {
            Op::Input(input) => Instruction::Load { to, input },
            Op::Broadcast(from) => {
                Instruction::Broadcast { to, from: self.register(from), coarse: self.graph.axis(from), fine: axis }
            }
            Op::Aggregate(aggregator, terms) => match (self.fused_product(terms), self.graph.axis(terms)) {
                (Some((product, factors)), axis) => {
                    operands = factors.to_vec();
                    Instruction::Dot { to, from: factors.map(|factor| self.register(factor)), axis, product }
                }
                (None, fine) => {
                    Instruction::Aggregate { to, from: self.register(terms), coarse: axis, fine, aggregator }
                }
            },
            _ => Instruction::Position { to },
        };
        self.release(&operands);
        self.emit(instruction);
    }

    fn solve(&mut self, node: Node) {
        let graph = self.graph;
        let Solution { solver, operands: read } = graph.solution(node).expect("it is solved");
        let ((inner, results), body) = (solver.body.graph(), self.kernel.bodies.len());
        self.kernel.bodies.push(Kernel::of_nodes(&inner, &results[1..]));
        let to = self.assign(node, graph.axis(node));
        let operands = read.iter().map(|&operand| (self.register(operand), graph.axis(operand))).collect();
        self.release(read);
        self.emit(Instruction::Solve { to, operands, method: solver.method, body });
    }

    fn scan(&mut self, states: &[Node], body: &[Node]) {
        let axis = self.graph.axis(states[0]);
        let recurrences: Vec<_> = states.iter().filter_map(|&state| self.graph.recurrence(state)).collect();
        // Only what is read after the scan needs a row for each step.
        let storage = |compiler: &Self, node| if compiler.escaping.contains(&node) { axis } else { Axis::SCALAR };
        let (mut steps, mut reads) = (Vec::new(), Vec::new());
        for (&state, recurrence) in states.iter().zip(&recurrences) {
            let slots = self.graph.axis(recurrence.start);
            let (carry, current) = (self.allocate(slots), self.assign(state, storage(self, state)));
            self.carries.insert(state, carry);
            self.emit(Instruction::Elementwise(slots, copy(carry, self.register(recurrence.start))));
            steps.extend((slots == Axis::SCALAR).then(|| copy(current, carry)));
            reads.extend([recurrence.start, recurrence.next]);
        }
        let mut written = Vec::new();
        for &node in body {
            let Some((function, operands)) = self.function(node).filter(|_| !self.fused.contains(&node)) else {
                continue;
            };
            // The states have been copied out of their carries, so a next value can go straight into one.
            let carried = recurrences
                .iter()
                .position(|recurrence| recurrence.next == node && self.graph.axis(recurrence.start) == Axis::SCALAR)
                .filter(|_| !self.escaping.contains(&node));
            let to =
                carried.map(|place| self.carries[&states[place]]).unwrap_or_else(|| self.allocate(storage(self, node)));
            self.assigned.insert(node, to);
            written.extend(carried.map(|_| node));
            steps.push(Elementwise { function, to, from: self.registers(&operands) });
            reads.extend(operands);
        }
        let mut slotted = Vec::new();
        for (&state, recurrence) in states.iter().zip(&recurrences) {
            let (carry, next) = (self.carries[&state], self.register(recurrence.next));
            match self.graph.axis(recurrence.start) {
                Axis::SCALAR => steps.extend((carry != next).then(|| copy(carry, next))),
                coarse => {
                    let choice = recurrence.period.map_or(SlotChoice::Referred(coarse), SlotChoice::Period);
                    slotted.push(SlottedState { slots: carry, current: self.register(state), next, choice });
                }
            }
        }
        reads.retain(|node| !written.contains(node));
        self.release(&reads);
        self.emit(Instruction::Scan { axis, direction: recurrences[0].direction, body: steps, slotted });
    }

    fn result(&mut self, node: Node) {
        let (axis, mut register) = (self.graph.axis(node), self.register(node));
        if self.kernel.registers[register] != Storage::Vector(axis) {
            let to = self.allocate(axis);
            self.emit(Instruction::Elementwise(axis, copy(to, register)));
            register = to;
        }
        self.kernel.results.push(register);
    }

    fn register(&self, node: Node) -> Register {
        self.assigned[&self.holder(node)]
    }

    fn registers(&self, operands: &[Node]) -> [Register; 3] {
        three_operands(operands).map(|operand| self.register(operand))
    }

    fn assign(&mut self, node: Node, axis: Axis) -> Register {
        let register = self.allocate(axis);
        self.assigned.insert(node, register);
        register
    }

    /// The register that was freed last is the likeliest to be in cache.
    fn allocate(&mut self, axis: Axis) -> Register {
        match self.free.iter().rposition(|&register| self.kernel.registers[register] == Storage::Vector(axis)) {
            Some(place) => self.free.remove(place),
            None => {
                self.kernel.registers.push(Storage::Vector(axis));
                self.kernel.registers.len() - 1
            }
        }
    }

    fn release(&mut self, operands: &[Node]) {
        for holder in operands.iter().map(|&operand| self.holder(operand)).collect::<Vec<_>>() {
            let unread = self.unread.entry(holder).or_default();
            *unread -= 1;
            if *unread == 0 {
                self.free.push(self.assigned[&holder]);
            }
        }
    }

    fn emit(&mut self, instruction: Instruction) {
        self.kernel.instructions.push(instruction);
    }
}

fn copy(to: Register, from: Register) -> Elementwise {
    Elementwise { function: Function::Copy, to, from: [from; 3] }
}
