//! Lowers a SQL expression to an Adsl graph.
//!
//! Arithmetic, known functions and branches become operations. Whatever else does not read a variable is an input,
//! which DataFusion computes.

use adsl_core::ir::{Axis, Binary, DataId, Graph, Input, Node, Unary};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Case, Cast, Expr, ExprSchemable, Operator, TryCast, lit};

use super::call::{Call, is_number};
use super::functions;
use super::partial::as_field;

pub(super) struct Lowering<'a> {
    schema: &'a DFSchema,
    pub graph: Graph,
    /// What each [`DataId`] stands for.
    pub inputs: Vec<Expr>,
    /// The expression is NULL exactly where one of these is.
    pub null_with: Vec<Expr>,
    /// The variables of every call that encloses what is being lowered.
    variables: Vec<&'a Column>,
    /// Where the branch that is being lowered is taken, if it is a branch.
    taken: Option<Expr>,
}

impl<'a> Lowering<'a> {
    pub fn new(schema: &'a DFSchema) -> Self {
        let (inputs, null_with, variables) = Default::default();
        Self { schema, graph: Graph::default(), inputs, null_with, variables, taken: None }
    }

    pub fn gradient(&mut self, body: &'a Expr, variables: &[&'a Column]) -> Result<Vec<Node>> {
        let enclosing = self.variables.len();
        self.variables.extend(variables);
        let body = self.lower(body)?;
        self.variables.truncate(enclosing);
        let variables: Vec<Node> = variables.iter().map(|&variable| self.input(variable.clone().into())).collect();
        Ok(self.graph.gradient(body, &variables))
    }

    fn lower(&mut self, expr: &'a Expr) -> Result<Node> {
        if let Some(node) = self.operation(expr)? {
            return Ok(node);
        }
        if !matches!(expr, Expr::Column(_)) && reads(expr, &self.variables) && !self.is_indicator(expr)? {
            return no_derivative(expr);
        }
        self.is_null_with(expr);
        Ok(self.input(expr.clone()))
    }

    /// The node of an expression that Adsl can express.
    fn operation(&mut self, expr: &'a Expr) -> Result<Option<Node>> {
        if let Some(call) = Call::of(expr)? {
            return self.nested(&call, 0).map(Some);
        }
        Ok(Some(match expr {
            Expr::Alias(alias) => self.lower(&alias.expr)?,
            Expr::Literal(value, _) => match value.cast_to(&DataType::Float64) {
                Ok(ScalarValue::Float64(Some(value))) => self.graph.constant(value, Axis::SCALAR),
                _ => return Ok(None),
            },
            Expr::Negative(operand) => {
                let operand = self.lower(operand)?;
                self.graph.unary(Unary::Neg, operand)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if self.are_numbers([&**left, &**right])? => {
                let op = match op {
                    Operator::Plus => Binary::Add,
                    Operator::Minus => Binary::Sub,
                    Operator::Multiply => Binary::Mul,
                    Operator::Divide => Binary::Div,
                    _ => return Ok(None),
                };
                let (left, right) = (self.lower(left)?, self.lower(right)?);
                self.graph.binary(op, left, right)
            }
            Expr::Cast(Cast { expr: operand, .. }) | Expr::TryCast(TryCast { expr: operand, .. }) => {
                let (from, to) = (operand.get_type(self.schema)?, expr.get_type(self.schema)?);
                if !keeps_value(&from, &to) {
                    return Ok(None);
                }
                self.lower(operand)?
            }
            Expr::Case(case) => {
                let numbered = case.when_then_expr.iter().zip(1..).map(|((when, _), n)| (when.clone(), lit(n).into()));
                let selector = Case::new(case.expr.clone(), numbered.collect(), Some(lit(0).into()));
                let branches = case.when_then_expr.iter().map(|(_, then)| &**then);
                self.choice(expr, selector, branches.collect(), case.else_expr.as_deref())?
            }
            Expr::ScalarFunction(call) => return self.function(expr, call),
            _ => return Ok(None),
        }))
    }

    fn function(&mut self, expr: &'a Expr, call: &'a ScalarFunction) -> Result<Option<Node>> {
        if let Some((gradient, name)) = as_field(expr)
            && let Some(gradient) = Call::of(gradient)?
            && let Some(place) = gradient.variables.iter().position(|variable| variable.name == name)
        {
            return self.nested(&gradient, place).map(Some);
        }
        if !self.are_numbers(&call.args)? {
            return Ok(None);
        }
        if let "coalesce" | "nvl" | "nullif" | "greatest" | "least" = call.name() {
            // Each of these is the first of its arguments that it equals.
            let numbered = call.args.iter().zip(1..).map(|(argument, n)| (argument.clone().into(), lit(n).into()));
            let selector = Case::new(Some(expr.clone().into()), numbered.collect(), Some(lit(0).into()));
            return self.choice(expr, selector, call.args.iter().collect(), None).map(Some);
        }
        let Some(definition) = functions::definition(call.name(), call.args.len()) else { return Ok(None) };
        let arguments = call.args.iter().map(|argument| self.lower(argument)).collect::<Result<Vec<_>>>()?;
        Ok(Some(definition(&mut self.graph, &arguments)))
    }

    /// One partial derivative of a call inside another.
    fn nested(&mut self, call: &Call<'a>, place: usize) -> Result<Node> {
        let variable = call.variables[place];
        self.is_null_with(&variable.clone().into());
        Ok(self.gradient(call.body, &[variable])?[0])
    }

    /// DataFusion decides which branch a row takes: `selector` gives its number, from 1, or 0 for `otherwise`.
    fn choice(
        &mut self,
        whole: &Expr,
        selector: Case,
        branches: Vec<&'a Expr>,
        otherwise: Option<&'a Expr>,
    ) -> Result<Node> {
        self.is_null_with(whole);
        let selector = self.guarded(Expr::Case(selector));
        let chosen = self.unguarded_input(selector.clone());
        let enclosing = self.taken.replace(selector.clone().eq(lit(0)));
        let mut value = match otherwise {
            Some(otherwise) => self.lower(otherwise)?,
            None => self.graph.constant(0.0, Axis::SCALAR),
        };
        for (branch, number) in branches.into_iter().zip(1..) {
            self.taken = Some(selector.clone().eq(lit(number)));
            let (branch, is_chosen) =
                (self.lower(branch)?, self.graph.binary_with(Binary::Equal, chosen, number.into()));
            value = self.graph.conditional(is_chosen, branch, value);
        }
        self.taken = enclosing;
        Ok(value)
    }

    fn input(&mut self, expr: Expr) -> Node {
        self.unguarded_input(self.guarded(expr))
    }

    fn unguarded_input(&mut self, expr: Expr) -> Node {
        let id = DataId::new(place_of(expr, &mut self.inputs));
        self.graph.input(Input::Data(id), Axis::SCALAR)
    }

    /// Every input is computed for every row, so one that could fail must keep to its branch.
    fn guarded(&self, expr: Expr) -> Expr {
        match (&self.taken, &expr) {
            (None, _) | (_, Expr::Column(_) | Expr::Literal(..)) => expr,
            (Some(taken), _) => Expr::Case(Case::new(None, vec![(taken.clone().into(), expr.into())], None)),
        }
    }

    /// Inside a branch there is nothing to note, as the whole choice has been.
    fn is_null_with(&mut self, expr: &Expr) {
        if self.taken.is_none() && expr.nullable(self.schema).unwrap_or(true) {
            self.null_with.push(expr.clone());
        }
    }

    /// A condition as 0 or 1, which is as flat as a CASE between two constants.
    fn is_indicator(&self, expr: &Expr) -> Result<bool> {
        let Expr::Cast(cast) = expr else { return Ok(false) };
        Ok(cast.expr.get_type(self.schema)? == DataType::Boolean)
    }

    fn are_numbers<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<bool> {
        exprs.into_iter().try_fold(true, |all, expr| Ok(all && is_number(&expr.get_type(self.schema)?)))
    }
}

/// Where `expr` is in `list`, at the end if it is new. Two calls of `random()` are not the same.
pub(super) fn place_of(expr: Expr, list: &mut Vec<Expr>) -> usize {
    list.iter().position(|known| *known == expr && !expr.is_volatile()).unwrap_or_else(|| {
        list.push(expr);
        list.len() - 1
    })
}

/// Whether an expression reads any of the columns, in a correlated subquery too.
pub(super) fn reads(expr: &Expr, columns: &[&Column]) -> bool {
    let is_read = |expr: &Expr| match expr {
        Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => columns.contains(&column),
        Expr::ScalarSubquery(subquery) => subquery.outer_ref_columns.iter().any(|outer| reads(outer, columns)),
        _ => false,
    };
    expr.exists(|expr| Ok(is_read(expr))).unwrap_or(true)
}

/// Whether a cast changes a number by no more than the precision that it is stored in.
fn keeps_value(from: &DataType, to: &DataType) -> bool {
    let scale = |data_type: &DataType| match *data_type {
        DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) => Some(scale),
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => Some(scale),
        _ => data_type.is_integer().then_some(0),
    };
    is_number(from) && (to.is_floating() || scale(from).zip(scale(to)).is_some_and(|(from, to)| from <= to))
}

fn no_derivative(expr: &Expr) -> Result<Node> {
    let culprit = match expr {
        Expr::ScalarFunction(call) => format!("the function `{}`", call.name()),
        Expr::BinaryExpr(BinaryExpr { op: Operator::BitwiseXor, .. }) => {
            "the operator `^` (XOR; for a power write power(a, b))".to_owned()
        }
        Expr::BinaryExpr(BinaryExpr { op, .. }) => format!("the operator `{op}`"),
        Expr::Cast(Cast { field, .. }) | Expr::TryCast(TryCast { field, .. }) => {
            format!("the cast to {}", field.data_type())
        }
        _ => format!("`{}`", expr.human_display()),
    };
    plan_err!("{culprit} has no derivative")
}
