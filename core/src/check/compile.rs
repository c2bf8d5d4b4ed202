//! From a model's text to its graph.

use super::checker::{Checked, Checker, Stop, find_table};
use super::marks;
use super::settings::Settings;
use crate::model::Model;
use crate::star::{Catalog, PolyStar, Reading};
use crate::syntax::ast::{Expr, Name, Statement, StatementKind};
use crate::syntax::{self, Diagnostic, Text};

/// Compiles the model `source`, read from the file `path`. An error is ready to print.
pub fn compile(path: &str, source: &str, catalog: &Catalog, settings: &Settings) -> Result<Model, String> {
    let parsed = Parsed::new(path, source, settings)?;
    parsed.check(catalog).map_err(|error| parsed.text.render(&error))
}

/// Compiles a model with every name and call marked, and without the masks of padding.
pub(crate) fn compile_outlined(
    path: &str,
    source: &str,
    catalog: &Catalog,
    settings: &Settings,
) -> Result<Model, String> {
    let (star, parsed) = (compile(path, source, catalog, settings)?.star, Parsed::new(path, source, settings)?);
    let mut checker = parsed.checker(star);
    checker.model.outline.is_complete = true;
    checker.run(None).map_err(|_| "the model cannot be put as formulas; see `explain --adsl`".to_owned())
}

/// A model, and the expressions that its job gives.
struct Parsed<'a> {
    text: Text,
    settings: &'a Settings<'a>,
    statements: Vec<Statement>,
    clock: Option<Expr>,
    cluster: Option<Expr>,
}

impl<'a> Parsed<'a> {
    fn new(path: &str, source: &str, settings: &'a Settings<'a>) -> Result<Self, String> {
        let mut text = Text::default();
        let piece = text.add(path, source);
        let clock = settings.holdout.map(|holdout| {
            text.add(if holdout.is_condition() { "evaluate.holdout" } else { "evaluate.time" }, holdout.clock)
        });
        let cluster = settings.infer.and_then(|infer| Some(text.add("infer.cluster", infer.cluster.as_ref()?)));
        let statements = syntax::parse_model(&text, piece).map_err(|errors| text.render_all(&errors))?;
        let parse = |piece| syntax::parse_expression(&text, piece).map_err(|error| text.render(&error));
        let (clock, cluster) = (clock.map(parse).transpose()?, cluster.map(parse).transpose()?);
        Ok(Self { text, settings, statements, clock, cluster })
    }

    fn checker(&self, star: PolyStar) -> Checker<'_> {
        Checker::new(self.text.clone(), star, &self.statements, self.settings, self.clock.as_ref())
    }

    fn check(&self, catalog: &Catalog) -> Result<Model, Diagnostic> {
        let mut named = Vec::new();
        self.statements.iter().for_each(|statement| statement.tables(&mut |name| named.push(name)));
        self.clock.iter().chain(&self.cluster).for_each(|expr| expr.tables(&mut |name| named.push(name)));
        let mut read = named.into_iter().map(|name| find_table(catalog, name)).collect::<Result<Vec<_>, _>>()?;
        read.sort_unstable();
        read.dedup();
        let observed = find_table(catalog, observed_name(&self.statements)?)?;

        // A table's class depends on how the model reads it, which shows only while checking with some class.
        let mut reading = Reading { tables: read, ..Reading::default() };
        loop {
            match self.checker(PolyStar::new(catalog.clone(), observed, &reading)?).run(self.cluster.as_ref()) {
                Ok(model) => return Ok(model),
                Err(Stop::Error(error)) => return Err(error),
                Err(Stop::ReadsWhole(table)) => reading.whole.push(table),
                Err(Stop::Reads(table)) => reading.tables.push(table),
                Err(Stop::Belongs(table, owner)) => {
                    reading.members.push((table, owner));
                    reading.tables.extend(Some(table).filter(|table| !reading.tables.contains(table)));
                }
            }
        }
    }
}

fn observed_name(statements: &[Statement]) -> Result<&Name, Diagnostic> {
    let mut names =
        statements.iter().filter_map(|s| if let StatementKind::Observe(name) = &s.kind { Some(name) } else { None });
    match (names.next(), names.next()) {
        (Some(name), None) => Ok(name),
        (_, Some(second)) => Err(Diagnostic::new(second.span, "a model observes only one table")),
        (None, _) => Err(Diagnostic::new(None, "the model does not say what it observes")
            .help("start it with `observe Table`, naming the table whose rows are the units of training")),
    }
}

impl<'a> Checker<'a> {
    fn run(mut self, cluster: Option<&'a Expr>) -> Checked<Model> {
        self.variables = self.statements.iter().flat_map(marks::variables).collect();
        self.declare_functions()?;
        self.find_members()?;
        self.statements.iter().try_for_each(|statement| self.statement(statement))?;
        self.finish_target()?;
        self.finish_loss()?;
        self.finish_quantiles();
        self.finish_simulation()?;
        self.finish_inference(cluster)?;
        self.check_lookups()?;
        Ok(self.model)
    }
}
