//! Checks a syntax tree against the tables, and lowers it to the expression graph as it goes.

mod aggregate;
mod builtin;
mod derivative;
mod expression;
mod loss;
mod marks;
mod names;
mod position;
mod random;
mod scan;
mod statement;
mod svd;
mod target;
mod value;

use foldhash::{HashMap, HashSet};

use crate::ir::{Axis, Graph, Node};
use crate::model::Model;
use crate::star::{Catalog, PolyStar, TableId};
use crate::suggest;
use crate::syntax::ast::{Expr, Function, Name, Statement, StatementKind};
use crate::syntax::{self, Diagnostic, Text};
use names::{Binding, Key};
use target::TargetState;
use value::Value;

pub(crate) use marks::compile_outlined;
pub use value::text_digest;

/// The targets that a fit must not see.
#[derive(Clone, Copy, Debug)]
pub struct Holdout<'a> {
    /// A time, or a condition, which counts as 0 or 1.
    pub clock: &'a str,
    pub is_condition: bool,
    /// Targets whose clock is at least this are hidden. With `None`, none is.
    pub origin: Option<f64>,
}

/// Compiles the model `source`, read from the file `path`. An error is ready to print.
pub fn compile(path: &str, source: &str, catalog: &Catalog, holdout: Option<Holdout>) -> Result<Model, String> {
    let mut text = Text::default();
    let piece = text.add(path, source);
    let clock_piece =
        holdout.map(|h| text.add(if h.is_condition { "evaluate.holdout" } else { "evaluate.time" }, h.clock));
    let render =
        |errors: Vec<Diagnostic>| errors.iter().take(10).map(|e| text.render(e)).collect::<Vec<_>>().join("\n\n");
    let statements = syntax::parse_model(&text, piece).map_err(render)?;
    let clock =
        clock_piece.map(|piece| syntax::parse_expression(&text, piece)).transpose().map_err(|e| text.render(&e))?;
    check(&text, &statements, catalog, holdout.zip(clock.as_ref())).map_err(|error| text.render(&error))
}

fn check(
    text: &Text,
    statements: &[Statement],
    catalog: &Catalog,
    holdout: Option<(Holdout, &Expr)>,
) -> Result<Model, Diagnostic> {
    let mut named = Vec::new();
    statements.iter().for_each(|statement| statement.tables(&mut |name| named.push(name)));
    holdout.iter().for_each(|(_, clock)| clock.tables(&mut |name| named.push(name)));
    let mut read = named.into_iter().map(|name| find_table(catalog, name)).collect::<Result<Vec<_>, _>>()?;
    read.sort_unstable();
    read.dedup();
    let observed = find_table(catalog, observed_name(statements)?)?;

    // A table's class depends on how the model reads it, which shows only while checking with some class.
    let mut whole = Vec::new();
    loop {
        let star = PolyStar::new(catalog.clone(), observed, &read, &whole)?;
        match Checker::new(text.clone(), star, statements, holdout).run() {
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

fn find_table(catalog: &Catalog, name: &Name) -> Result<TableId, Diagnostic> {
    catalog.find(&name.text).ok_or_else(|| {
        Diagnostic::new(name.span, format!("the job has no table `{}`", name.text))
            .help(suggest::advice(&name.text, catalog.tables.iter().map(|table| table.name.as_str())))
    })
}

enum Stop {
    Error(Diagnostic),
    /// A table that was taken for a lookup is read directly, and so is full.
    ReadsWhole(TableId),
    /// Operands meet in a downstream table that the model does not name, whose rows may refer to further lookup rows.
    Reads(TableId),
}

impl From<Diagnostic> for Stop {
    fn from(error: Diagnostic) -> Self {
        Self::Error(error)
    }
}

type Checked<T> = Result<T, Stop>;

/// The kind of statement that an expression stands in, where that changes its meaning.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    Plain,
    /// The start value of a parameter of this table. Aggregates span all observations.
    Start(Option<TableId>),
    Penalty,
}

struct Checker<'a> {
    model: Model,
    statements: &'a [Statement],
    /// The names in which the model differentiates.
    variables: HashSet<String>,
    holdout: Option<(Holdout<'a>, &'a Expr)>,
    target: TargetState,
    names: HashMap<Key, Binding>,
    functions: HashMap<String, &'a Function>,
    /// The `def`s being expanded, with their arguments.
    calls: Vec<(&'a Function, Vec<Value>)>,
    /// The results of `quantile.*`, which a loss must not read.
    quantiles: Vec<Node>,
    draws: random::Draws,
    context: Context,
    depth: usize,
    expressions: usize,
}

impl<'a> Checker<'a> {
    fn new(text: Text, star: PolyStar, statements: &'a [Statement], holdout: Option<(Holdout<'a>, &'a Expr)>) -> Self {
        let mut graph = Graph::default();
        let [loss, trains] = [0.0, 1.0].map(|value| graph.constant(value, Axis::SCALAR));
        let (sources, parameters, outputs, outline) = Default::default();
        Self {
            model: Model { text, star, graph, sources, parameters, target: None, outputs, loss, trains, outline },
            statements,
            variables: statements.iter().flat_map(marks::variables).collect(),
            holdout,
            target: TargetState::Waiting,
            names: HashMap::default(),
            functions: HashMap::default(),
            calls: Vec::new(),
            quantiles: Vec::new(),
            draws: random::Draws::default(),
            context: Context::Plain,
            depth: 0,
            expressions: 0,
        }
    }

    fn run(mut self) -> Checked<Model> {
        self.declare_functions()?;
        self.statements.iter().try_for_each(|statement| self.statement(statement))?;
        self.finish_target()?;
        self.finish_loss()?;
        Ok(self.model)
    }

    fn graph(&mut self) -> &mut Graph {
        &mut self.model.graph
    }

    fn star(&self) -> &PolyStar {
        &self.model.star
    }

    fn table(&self, name: &Name) -> Checked<TableId> {
        Ok(find_table(self.star().catalog(), name)?)
    }

    fn table_name(&self, table: TableId) -> &str {
        &self.star().catalog()[table].name
    }

    fn within<T>(&mut self, context: Context, check: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let outer = std::mem::replace(&mut self.context, context);
        let checked = check(self);
        self.context = outer;
        checked
    }
}
