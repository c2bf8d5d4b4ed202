//! `svd(e by Other)`: the start values of one side of a product of two parameter tables.

use super::value::Value;
use super::{Checked, Checker, Context};
use crate::ir::Binary;
use crate::model::{Derived, Matrix, Source};
use crate::syntax::ast::Call;
use crate::syntax::{Diagnostic, Span};

impl<'a> Checker<'a> {
    pub(super) fn svd(&mut self, call: &'a Call, span: Span) -> Checked<Value> {
        let by = call.by.as_ref().map(|name| self.table(name)).transpose()?;
        let (table, argument, other) = match (self.context, call.arguments.as_slice(), by) {
            (Context::Start(Some(table)), [argument], Some(other)) if other != table => (table, argument, other),
            _ => {
                return Err(Diagnostic::new(
                    span,
                    "`svd` starts a parameter of one table from its product with another",
                )
                .help("write `param Store.factor = svd(Sales.units by Color)`")
                .into());
            }
        };
        let value = self.number(argument)?;
        // Both sides see the same matrix, and so agree on signs.
        let tables = [table.min(other), table.max(other)];
        let [rows, columns] = tables.map(|table| {
            let source = Source::Derived { table: Some(table), column: Derived::RowNumber };
            Value::number(self.model.data(source, self.star().axis(table)), [table])
        });
        let ([value, row, column], _) = self.align([value, rows, columns], span)?;
        let counted = self.counted(&value);
        let matrix = Matrix { tables, row: row.node, column: column.node, value: value.node, counted };
        let source = Source::Derived { table: Some(table), column: Derived::Factor(matrix) };
        let factor = self.model.data(source, self.star().axis(table));
        let known = self.graph().binary(Binary::Equal, factor, factor);
        Ok(Value { known: Some(known), ..Value::number(self.graph().mask(known, factor, 0.0), [table]) })
    }
}
