//! Scans and running sums.

use super::call::expect_arguments;
use super::checker::{Binding, Key};
use super::value::Value;
use super::{Checked, Checker};
use crate::ir::{Axis, Binary, Definition, Direction, Node, Recurrence};
use crate::star::TableId;
use crate::syntax::ast::{Call, Expr, Name, Path, Role, Statement, StatementKind};
use crate::syntax::{Diagnostic, Span};

struct OpenScan {
    table: TableId,
    axis: Axis,
    states: Vec<OpenState>,
    /// Bare names that have a value for each step.
    locals: Vec<Key>,
}

struct OpenState {
    key: Key,
    /// The value before the current row, which is a placeholder until the scan ends.
    before: Node,
    start: Node,
    now: Node,
}

impl<'a> Checker<'a> {
    pub(super) fn scan(&mut self, name: &Name, is_descending: bool, body: &'a [Statement]) -> Checked<()> {
        let direction = if is_descending { Direction::Descending } else { Direction::Ascending };
        let table = self.table(name)?;
        let axis = self.star().axis(table);
        if axis == Axis::SCALAR {
            return Err(Diagnostic::new(name.span, format!("an observation has only one row of {}", name.text))
                .help("a scan stays within one observation: observe the series, and scan its times")
                .into());
        }
        self.note_direct_read(None, axis, Axis::SCALAR)?;
        let mut scan = OpenScan { table, axis, states: Vec::new(), locals: Vec::new() };
        body.iter().try_for_each(|statement| self.step(&mut scan, statement))?;

        let present = self.present(axis);
        for OpenState { key, before, start, now } in scan.states {
            let next = present.map_or(now, |present| self.graph().conditional(present, now, before));
            self.graph().tie(before, Recurrence { direction, start, next });
            let last = Value::number(self.graph().last(before), [self.star().observed]);
            self.names.insert(key, Binding::Value(last));
        }
        self.names.extend(scan.locals.into_iter().map(|key| (key, Binding::Expired)));
        Ok(())
    }

    fn step(&mut self, scan: &mut OpenScan, statement: &'a Statement) -> Checked<()> {
        self.graph().current_span = Some(statement.span);
        match &statement.kind {
            StatementKind::Keep { name, start } => self.keep(scan, name, start),
            StatementKind::Assign { role: Role::Intermediate, path: path @ Path { table: None, .. }, value } => {
                self.assign_in_scan(scan, path, value)
            }
            StatementKind::Assign { .. } | StatementKind::Minimize(_) => self.statement(statement),
            _ => Err(Diagnostic::new(statement.span, "this statement cannot stand inside a scan")
                .help("move it out")
                .into()),
        }
    }

    fn keep(&mut self, scan: &mut OpenScan, name: &Name, start: &'a Expr) -> Checked<()> {
        self.draws.assigned = vec![self.star().observed];
        // In a start value, earlier states stand for their own starts.
        self.bind_states(scan, |state| state.start);
        let value = self.number(start)?;
        self.bind_states(scan, |state| state.now);
        Self::require_known(&value, "a scan's state", start.span)?;
        let start = self.assign_to(None, value, start.span)?.node;
        let (path, before) = (Path { table: None, name: name.clone() }, self.graph().placeholder(scan.axis));
        self.define(&path, Binding::Value(Value::number(before, [scan.table])))?;
        scan.states.push(OpenState { key: self.key(&path)?, before, start, now: before });
        Ok(())
    }

    fn assign_in_scan(&mut self, scan: &mut OpenScan, path: &Path, expr: &'a Expr) -> Checked<()> {
        let key = self.key(path)?;
        self.draws.assigned = vec![self.star().observed, scan.table];
        let Some(state) = scan.states.iter_mut().find(|state| state.key == key) else {
            let value = self.expression(expr)?;
            if self.axis(&value) == Axis::SCALAR {
                return self.define(path, Binding::Value(value));
            }
            let value = self.assign_to(Some(scan.table), value, expr.span)?;
            scan.locals.push(key);
            return self.define(path, Binding::Value(value));
        };
        let value = self.number(expr)?;
        Self::require_known(&value, "a scan's state", expr.span)?;
        state.now = self.assign_to(Some(scan.table), value, expr.span)?.node;
        let graph = &self.model.graph;
        let stepwise = graph.dependents(&[state.now], |node| graph.definition(node) == Definition::Placeholder);
        if stepwise.iter().any(|&node| graph.axis(node) != scan.axis) {
            return Err(Diagnostic::new(expr.span, "a scan's state cannot pass through another table's rows").into());
        }
        self.bind_states(scan, |state| state.now);
        Ok(())
    }

    fn bind_states(&mut self, scan: &OpenScan, node: impl Fn(&OpenState) -> Node) {
        for state in &scan.states {
            let table =
                if self.model.graph.axis(node(state)) == Axis::SCALAR { self.star().observed } else { scan.table };
            self.names.insert(state.key.clone(), Binding::Value(Value::number(node(state), [table])));
        }
    }

    /// The later steps of a running scan do not exist yet.
    pub(super) fn refuse_open_state(&self, value: &Value, what: &str, span: Span) -> Checked<()> {
        let graph = &self.model.graph;
        if graph.needed(&[value.node]).into_iter().all(|node| graph.definition(node) != Definition::Placeholder) {
            return Ok(());
        }
        Err(Diagnostic::new(span, format!("inside a scan, {what} cannot read the scan's state"))
            .help("record the value as a column, and aggregate that after the scan")
            .into())
    }

    pub(super) fn cumsum(&mut self, call: &'a Call, span: Span) -> Checked<Value> {
        expect_arguments(call, &["x"], span)?;
        let value = self.number(&call.arguments[0])?;
        let value = self.spread(value)?;
        let axis = self.axis(&value);
        if axis == Axis::SCALAR {
            return Err(Diagnostic::new(span, "this sums a single value of each observation")
                .help("`cumsum` stays within one observation; across observations, use a window in an `sql` table")
                .into());
        }
        self.refuse_open_state(&value, "`cumsum`", span)?;
        self.note_direct_read(Some(value.node), axis, Axis::SCALAR)?;
        let counted = self.counted(&value);
        let graph = self.graph();
        let (term, before) = (graph.mask(counted, value.node, 0.0), graph.placeholder(axis));
        let (start, next) = (graph.constant(0.0, Axis::SCALAR), graph.binary(Binary::Add, before, term));
        graph.tie(before, Recurrence { direction: Direction::Ascending, start, next });
        Ok(Value::number(next, value.tables))
    }
}
