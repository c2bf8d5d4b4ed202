//! The columns that a model forecasts with, as far as its text tells without any table.

use super::ast::{Path, Role, Statement, StatementKind};
use super::{Text, parse_model};

/// As the model writes it. A bare name has no table.
pub type ColumnName = (Option<String>, String);

/// Those of the `target` and of the `predict` statement. `origin` names the model in messages.
pub fn target_and_prediction(origin: &str, model: &str) -> Result<[Option<ColumnName>; 2], String> {
    let mut text = Text::default();
    let piece = text.add(origin, model);
    let statements = parse_model(&text, piece).map_err(|errors| text.render_all(&errors))?;
    let mut found = [None, None];
    find(&statements, &mut found);
    Ok(found.map(|path| path.map(|Path { table, name }| (table.clone().map(|it| it.text), name.text.clone()))))
}

fn find<'a>(statements: &'a [Statement], found: &mut [Option<&'a Path>; 2]) {
    for statement in statements {
        match &statement.kind {
            StatementKind::Target { column, .. } => found[0] = Some(column),
            StatementKind::Assign { role: Role::Predict, path, .. } => found[1] = Some(path),
            StatementKind::Scan { body, .. } => find(body, found),
            _ => {}
        }
    }
}
