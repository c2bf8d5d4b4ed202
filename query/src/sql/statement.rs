//! One SQL statement that only reads, with its placeholders numbered.

use std::ops::ControlFlow;

use datafusion::sql::parser::{self, DFParserBuilder};
use datafusion::sql::sqlparser::ast::{self, Expr, Value, Visit, Visitor, visit_expressions, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::Failure;

/// These bound the stack and the time that planning takes, as it cannot be interrupted.
const MOST_BYTES: usize = 256 << 10;
const MOST_DEPTH: usize = 500;
const MOST_LINKS: usize = 2000;

#[derive(Clone, Debug)]
pub struct Statement {
    pub(super) syntax: parser::Statement,
    /// The placeholders are `$1` to `$parameters`.
    pub(super) parameters: usize,
}

impl Statement {
    pub fn parse(sql: &str) -> Result<Self, Failure> {
        if sql.len() > MOST_BYTES {
            return Err(Failure::Invalid(format!("the SQL is longer than the limit of {MOST_BYTES} bytes")));
        }
        let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().unwrap_or_default();
        if tokens.into_iter().filter(is_link).count() > MOST_LINKS {
            return Err(Failure::Invalid(format!("the SQL has more than {MOST_LINKS} unions, joins and brackets")));
        }
        let mut statements = DFParserBuilder::new(sql).build()?.parse_statements()?;
        let (Some(mut syntax), None) = (statements.pop_front(), statements.pop_front()) else {
            return Err(Failure::Invalid("give exactly one SQL statement".to_owned()));
        };
        let statement = reading(&mut syntax)?;
        if statement.visit(&mut Depth(0)).is_break() {
            return Err(Failure::Invalid(format!("an expression is more than {MOST_DEPTH} operators deep")));
        }
        let parameters = number_placeholders(statement)?;
        Ok(Self { syntax, parameters })
    }
}

/// Whether a token can add a level to a type or a plan. The parser sets no limit to chains of these.
fn is_link(token: &Token) -> bool {
    use Keyword::{EXCEPT, INTERSECT, JOIN, MINUS, UNION};
    match token {
        Token::Word(word) => matches!(word.keyword, UNION | INTERSECT | EXCEPT | MINUS | JOIN),
        other => matches!(other, Token::LBracket | Token::Lt),
    }
}

/// The statement under any EXPLAIN, if it is of a kind that reads.
fn reading(statement: &mut parser::Statement) -> Result<&mut ast::Statement, Failure> {
    use ast::Statement::*;
    match statement {
        parser::Statement::Explain(explain) => reading(&mut explain.statement),
        parser::Statement::Statement(statement) => match **statement {
            Query(_) | ExplainTable { .. } | ShowTables { .. } | ShowColumns { .. } | ShowFunctions { .. } => {
                Ok(statement)
            }
            _ => Err(Failure::ReadOnly),
        },
        _ => Err(Failure::ReadOnly),
    }
}

/// Breaks at an expression that is too deep. The parser limits nesting, but not a chain such as `a + b + …`.
struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 += 1;
        if self.0 > MOST_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}

/// Rewrites each `?`, which is what DB-API and JDBC clients write, as the `$n` of its place in the text.
fn number_placeholders(statement: &mut ast::Statement) -> Result<usize, Failure> {
    let (mut marks, mut names) = (Vec::new(), Vec::new());
    let _ = visit_expressions(statement, |expr| {
        if let Expr::Value(ast::ValueWithSpan { value: Value::Placeholder(name), span }) = expr {
            if name == "?" { marks.push(span.start) } else { names.push(name.clone()) }
        }
        ControlFlow::<()>::Continue(())
    });
    marks.sort();
    names.sort();
    names.dedup();
    let is_numbered = (1..=names.len()).all(|number| names.binary_search(&format!("${number}")).is_ok());
    if !is_numbered || !(marks.is_empty() || names.is_empty()) {
        return Err(Failure::Invalid("write every parameter as `?`, or number them all: `$1`, `$2`, …".to_owned()));
    }
    let _ = visit_expressions_mut(statement, |expr| {
        if let Expr::Value(ast::ValueWithSpan { value: Value::Placeholder(name), span }) = expr
            && let Ok(place) = marks.binary_search(&span.start)
        {
            *name = format!("${}", place + 1);
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(marks.len() + names.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_numbered_in_the_order_of_the_text() {
        let statement = Statement::parse("with t as (select ?) select '?', ? from t where a = ? limit ?").unwrap();
        assert_eq!(statement.syntax.to_string(), "WITH t AS (SELECT $1) SELECT '?', $2 FROM t WHERE a = $3 LIMIT $4");
        assert_eq!(statement.parameters, 4);
        assert_eq!(Statement::parse("select $2, $1, $2").unwrap().parameters, 2);
    }

    #[test]
    fn placeholders_whose_order_is_unclear_are_refused() {
        for sql in ["select ?, $1", "select $2", "select $name", "select $4000000000"] {
            assert!(matches!(Statement::parse(sql), Err(Failure::Invalid(_))), "{sql}");
        }
    }
}
