//! The built-in functions, in terms of primitives. None needs a derivative of its own.

use chrono::NaiveDate;

use super::aggregate::Aggregate;
use super::expression::expect_arguments;
use super::value::Value;
use super::{Checked, Checker};
use crate::ir::Binary::{self, Add, Div, Max, Mul, Scale, Sub};
use crate::ir::Unary::{self, Lgamma, Log};
use crate::ir::{Domain, Graph, Node, Op, Ternary};
use crate::suggest;
use crate::syntax::ast::{Call, ExprKind};
use crate::syntax::{Diagnostic, Span};

const UNARY: [(&str, Unary); 15] = [
    ("exp", Unary::Exp),
    ("log", Unary::Log),
    ("log1p", Unary::Log1p),
    ("expm1", Unary::Expm1),
    ("sqrt", Unary::Sqrt),
    ("sin", Unary::Sin),
    ("cos", Unary::Cos),
    ("tanh", Unary::Tanh),
    ("sigmoid", Unary::Sigmoid),
    ("softplus", Unary::Softplus),
    ("abs", Unary::Abs),
    ("lgamma", Unary::Lgamma),
    ("floor", Unary::Floor),
    ("ceil", Unary::Ceil),
    ("round", Unary::Round),
];

/// The functions that the `match` in [`Checker::builtin`] defines, for suggestions.
const OTHERS: [&str; 16] = [
    "derivative",
    "at",
    "svd",
    "random.normal",
    "random.uniform",
    "relu",
    "cumsum",
    "date",
    "pinball",
    "loglik.normal",
    "loglik.poisson",
    "loglik.negbin",
    "loglik.bernoulli",
    "quantile.normal",
    "quantile.poisson",
    "quantile.negbin",
];

/// What other languages call a function, and how to write it here.
const FOREIGN: [(&str, &str); 8] = [
    ("mean", "avg(x)"),
    ("average", "avg(x)"),
    ("ln", "log(x)"),
    ("pow", "a^b"),
    ("power", "a^b"),
    ("coalesce", "a ?? b"),
    ("greatest", "max(a, b)"),
    ("least", "min(a, b)"),
];

/// An argument's name, and the domain that it must lie in.
type Argument = (&'static str, Option<Domain>);

const X: Argument = ("x", None);
const MEAN: Argument = ("mean", None);
const SD: Argument = ("sd", Some(Domain::Positive));
const MEAN_COUNT: Argument = ("mean", Some(Domain::NotNegative));
const DISPERSION: Argument = ("dispersion", Some(Domain::AboveOne));
const COUNT: Argument = ("k", Some(Domain::Count));
const LEVEL: Argument = ("q", Some(Domain::Probability));

impl<'a> Checker<'a> {
    pub(super) fn builtin(&mut self, call: &'a Call, span: Span) -> Checked<Value> {
        let name = call.function.text.to_lowercase();
        if let Some(&(_, op)) = UNARY.iter().find(|(known, _)| *known == name) {
            return self.apply(call, span, [X], |graph, [x]| graph.unary(op, x));
        }
        match name.as_str() {
            "min" | "max" if call.arguments.len() != 1 => {
                let op = if name == "min" { Binary::Min } else { Max };
                self.apply(call, span, [("a", None), ("b", None)], |graph, [a, b]| graph.binary(op, a, b))
            }
            "relu" => self.apply(call, span, [X], |graph, [x]| {
                let zero = graph.constant(0.0, graph.axis(x));
                graph.binary(Max, zero, x)
            }),
            "cumsum" => self.cumsum(call, span),
            "derivative" => self.derivative(call, span),
            "at" => self.at(call, span),
            "svd" => self.svd(call, span),
            "random.normal" => self.random_normal(call, span),
            "random.uniform" => self.random_uniform(call, span),
            "date" => self.date(call, span),
            "pinball" => self.apply(call, span, [LEVEL, ("forecast", None), ("actual", None)], pinball),
            "loglik.normal" => self.apply(call, span, [MEAN, SD, X], normal),
            "loglik.poisson" => self.apply(call, span, [MEAN_COUNT, COUNT], poisson),
            "loglik.negbin" => self.apply(call, span, [MEAN_COUNT, DISPERSION, COUNT], negative_binomial),
            "loglik.bernoulli" => {
                self.apply(call, span, [("logit", None), ("y", Some(Domain::Probability))], bernoulli)
            }
            "quantile.normal" => self.apply(call, span, [MEAN, SD, LEVEL], normal_quantile),
            "quantile.negbin" => {
                self.apply(call, span, [MEAN_COUNT, ("dispersion", Some(Domain::AtLeastOne)), LEVEL], count_quantile)
            }
            "quantile.poisson" => self.apply(call, span, [MEAN_COUNT, LEVEL], |graph, [mean, level]| {
                let dispersion = graph.constant(1.0, graph.axis(mean));
                count_quantile(graph, [mean, dispersion, level])
            }),
            _ => match Aggregate::ALL.iter().find(|(known, _)| *known == name) {
                Some(&(_, aggregate)) => self.aggregate(aggregate, call, span),
                None => Err(self.unknown_function(call).into()),
            },
        }
    }

    fn apply<const N: usize>(
        &mut self,
        call: &'a Call,
        span: Span,
        signature: [Argument; N],
        build: impl FnOnce(&mut Graph, [Node; N]) -> Node,
    ) -> Checked<Value> {
        expect_arguments(call, &signature.map(|(name, _)| name), span)?;
        let mut arguments = Vec::new();
        for (expr, (name, domain)) in call.arguments.iter().zip(signature) {
            let mut value = self.number(expr)?;
            if let Some(domain) = domain.filter(|_| !self.model.is_learned(value.node)) {
                let outside = domain.excludes(self.graph(), value.node);
                if self.graph().as_constant(outside) == Some(1.0) {
                    return Err(Diagnostic::new(expr.span, format!("`{name}` must be {}", domain.describe())).into());
                }
                self.graph().current_span = Some(expr.span);
                value.node = self.graph().unary(Unary::Require(domain), value.node);
                self.graph().current_span = Some(span);
            }
            arguments.push(value);
        }
        let (arguments, result) = self.align(std::array::from_fn(|place| arguments[place].clone()), span)?;
        let node = build(self.graph(), arguments.clone().map(|argument| argument.node));
        if is_quantile(call) && self.model.is_learned(node) && arguments.iter().all(|argument| argument.node != node) {
            self.quantiles.push(node);
        }
        Ok(Value { node, ..result })
    }

    fn date(&mut self, call: &Call, span: Span) -> Checked<Value> {
        expect_arguments(call, &["\"2025-01-31\""], span)?;
        let date = match &call.arguments[0].kind {
            ExprKind::Text(text) => text.parse::<NaiveDate>().ok(),
            _ => None,
        };
        let error = || {
            Diagnostic::new(call.arguments[0].span, "this is not a date")
                .help("write year, month and day: date(\"2025-01-31\")")
        };
        Ok(self.integer((date.ok_or_else(error)? - NaiveDate::default()).num_days().into()))
    }

    fn unknown_function(&self, call: &Call) -> Diagnostic {
        let built_in = UNARY.iter().map(|(name, _)| *name).chain(Aggregate::ALL.map(|(name, _)| name)).chain(OTHERS);
        let known = self.functions.keys().map(String::as_str).chain(built_in.map(|name| name as &str));
        let name = &call.function.text;
        let help = match FOREIGN.iter().find(|(foreign, _)| foreign.eq_ignore_ascii_case(name)) {
            Some((_, ours)) => format!("write `{ours}`"),
            None => suggest::advice(name, known),
        };
        Diagnostic::new(call.function.span, format!("there is no function `{name}`")).help(help)
    }
}

pub(super) fn is_quantile(call: &Call) -> bool {
    call.function.text.to_lowercase().starts_with("quantile.")
}

/// max(q d, (q − 1) d), with d = actual − forecast
fn pinball(graph: &mut Graph, [level, forecast, actual]: [Node; 3]) -> Node {
    let shortfall = graph.binary(Sub, actual, forecast);
    let complement = graph.binary_with(Sub, level, 1.0);
    let [under, over] = [level, complement].map(|weight| graph.binary(Mul, weight, shortfall));
    graph.binary(Max, under, over)
}

/// −((x − mean) / sd)² / 2 − log sd − log √(2π)
fn normal(graph: &mut Graph, [mean, sd, x]: [Node; 3]) -> Node {
    let residual = graph.binary(Sub, x, mean);
    let standard = graph.binary(Div, residual, sd);
    let square = graph.binary(Mul, standard, standard);
    let exponent = graph.binary_with(Mul, square, -0.5);
    let log_sd = graph.unary(Log, sd);
    let normalizer = graph.binary_with(Add, log_sd, 0.5 * libm::log(std::f64::consts::TAU));
    graph.binary(Sub, exponent, normalizer)
}

/// k log mean − mean − log k!
fn poisson(graph: &mut Graph, [mean, k]: [Node; 2]) -> Node {
    let log_mean = graph.unary(Log, mean);
    let gain = graph.binary(Scale, k, log_mean);
    let kernel = graph.binary(Sub, gain, mean);
    minus_log_factorial(graph, kernel, k)
}

/// log Γ(k + r) − log Γ(r) − r log d + k log(1 − 1/d) − log k!, with r = mean / (d − 1)
fn negative_binomial(graph: &mut Graph, [mean, dispersion, k]: [Node; 3]) -> Node {
    let excess = graph.binary_with(Sub, dispersion, 1.0);
    let size = graph.binary(Div, mean, excess);
    let trials = graph.binary(Add, k, size);
    let [above, below] = [trials, size].map(|x| graph.unary(Lgamma, x));
    let ratio = graph.binary(Sub, above, below);
    // At k = 0 the ratio is 1, also for a mean of zero.
    let ways = graph.mask(k, ratio, 0.0);
    let [log_excess, log_dispersion] = [excess, dispersion].map(|x| graph.unary(Log, x));
    let log_failure = graph.binary(Sub, log_excess, log_dispersion);
    let (failures, successes) = (graph.binary(Mul, k, log_failure), graph.binary(Mul, size, log_dispersion));
    let chance = graph.binary(Sub, failures, successes);
    let kernel = graph.binary(Add, ways, chance);
    minus_log_factorial(graph, kernel, k)
}

fn minus_log_factorial(graph: &mut Graph, from: Node, k: Node) -> Node {
    let successor = graph.binary_with(Add, k, 1.0);
    let log_factorial = graph.unary(Lgamma, successor);
    graph.binary(Sub, from, log_factorial)
}

/// y logit − log(1 + exp logit)
fn bernoulli(graph: &mut Graph, [logit, y]: [Node; 2]) -> Node {
    let (gain, normalizer) = (graph.binary(Mul, y, logit), graph.unary(Unary::Softplus, logit));
    graph.binary(Sub, gain, normalizer)
}

fn normal_quantile(graph: &mut Graph, [mean, sd, level]: [Node; 3]) -> Node {
    let standard = graph.unary(Unary::Probit, level);
    let offset = graph.binary(Mul, sd, standard);
    graph.binary(Add, mean, offset)
}

fn count_quantile(graph: &mut Graph, [mean, dispersion, level]: [Node; 3]) -> Node {
    graph.add(Op::Ternary(Ternary::CountQuantile, mean, dispersion, level), graph.axis(mean))
}
