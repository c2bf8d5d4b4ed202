//! From a model's text to its graph.

use super::checker::{Checked, Checker, Holdout, Stop, find_table};
use super::marks;
use crate::model::Model;
use crate::settings::{Errors, Infer};
use crate::star::{Catalog, PolyStar};
use crate::syntax::ast::{Expr, Name, Statement, StatementKind};
use crate::syntax::{self, Diagnostic, Text};

/// Compiles the model `source`, read from the file `path`. An error is ready to print.
pub fn compile(path: &str, source: &str, catalog: &Catalog, holdout: Option<Holdout>) -> Result<Model, String> {
    compile_for_inference(path, source, catalog, holdout, None)
}

/// As [`compile`], for a job that may ask for standard errors.
pub fn compile_for_inference(
    path: &str,
    source: &str,
    catalog: &Catalog,
    holdout: Option<Holdout>,
    infer: Option<&Infer>,
) -> Result<Model, String> {
    let mut text = Text::default();
    let piece = text.add(path, source);
    let clock_piece =
        holdout.map(|h| text.add(if h.is_condition { "evaluate.holdout" } else { "evaluate.time" }, h.clock));
    let cluster_piece = infer.and_then(|infer| Some(text.add("infer.cluster", infer.cluster.as_ref()?)));
    let render =
        |errors: Vec<Diagnostic>| errors.iter().take(10).map(|e| text.render(e)).collect::<Vec<_>>().join("\n\n");
    let statements = syntax::parse_model(&text, piece).map_err(render)?;
    let parse = |piece| syntax::parse_expression(&text, piece).map_err(|error| text.render(&error));
    let (clock, cluster) = (clock_piece.map(parse).transpose()?, cluster_piece.map(parse).transpose()?);
    let inference = (infer.map(|infer| infer.errors), cluster.as_ref());
    check(&text, &statements, catalog, holdout.zip(clock.as_ref()), inference).map_err(|error| text.render(&error))
}

/// Compiles a model with every name and call marked, and without the masks of padding.
pub(crate) fn compile_outlined(path: &str, source: &str, catalog: &Catalog) -> Result<Model, String> {
    let star = compile(path, source, catalog, None)?.star;
    let mut text = Text::default();
    let piece = text.add(path, source);
    let statements = syntax::parse_model(&text, piece).expect("the model has compiled");
    let mut checker = Checker::new(text, star, &statements, None);
    checker.model.outline.is_complete = true;
    checker.run(None, None).map_err(|_| "the model cannot be put as formulas; see `explain --adsl`".to_owned())
}

fn check(
    text: &Text,
    statements: &[Statement],
    catalog: &Catalog,
    holdout: Option<(Holdout, &Expr)>,
    (errors, cluster): (Option<Errors>, Option<&Expr>),
) -> Result<Model, Diagnostic> {
    let mut named = Vec::new();
    statements.iter().for_each(|statement| statement.tables(&mut |name| named.push(name)));
    holdout.iter().map(|(_, clock)| clock).chain(&cluster).for_each(|expr| expr.tables(&mut |name| named.push(name)));
    let mut read = named.into_iter().map(|name| find_table(catalog, name)).collect::<Result<Vec<_>, _>>()?;
    read.sort_unstable();
    read.dedup();
    let observed = find_table(catalog, observed_name(statements)?)?;

    // A table's class depends on how the model reads it, which shows only while checking with some class.
    let mut whole = Vec::new();
    loop {
        let star = PolyStar::new(catalog.clone(), observed, &read, &whole)?;
        match Checker::new(text.clone(), star, statements, holdout).run(errors, cluster) {
            Ok(model) => return Ok(model),
            Err(Stop::Error(error)) => return Err(error),
            Err(Stop::ReadsWhole(table)) => whole.push(table),
            Err(Stop::Reads(table)) => read.push(table),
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
    fn run(mut self, errors: Option<Errors>, cluster: Option<&'a Expr>) -> Checked<Model> {
        self.variables = self.statements.iter().flat_map(marks::variables).collect();
        self.declare_functions()?;
        self.statements.iter().try_for_each(|statement| self.statement(statement))?;
        self.finish_target()?;
        self.finish_loss()?;
        self.finish_inference(errors, cluster)?;
        Ok(self.model)
    }
}
