//! A recursive-descent parser. After an error it goes on at the next line, so that one run shows them all.

mod expression;
mod statement;

use super::ast::{Expr, Name, Path, Statement};
use super::lexer::{Kind, Token, tokenize};
use super::{Diagnostic, Span, Text};

type Parsed<T> = Result<T, Diagnostic>;

/// Far beyond any written model, and well within a thread's stack.
const DEEPEST_NESTING: usize = 64;

pub(crate) fn parse_model(text: &Text, piece: Span) -> Result<Vec<Statement>, Vec<Diagnostic>> {
    let mut parser = Parser::new(text, piece).map_err(|error| vec![error])?;
    let statements = parser.statements(false);
    if parser.errors.is_empty() { Ok(statements) } else { Err(parser.errors) }
}

pub(crate) fn parse_expression(text: &Text, piece: Span) -> Parsed<Expr> {
    let mut parser = Parser::new(text, piece)?;
    let expression = parser.expression()?;
    parser.skip_newlines();
    if parser.peek().kind == Kind::End { Ok(expression) } else { Err(parser.trailing()) }
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
    depth: usize,
    errors: Vec<Diagnostic>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a Text, piece: Span) -> Parsed<Self> {
        Ok(Self { tokens: tokenize(text, piece)?, position: 0, depth: 0, errors: Vec::new() })
    }

    fn peek(&self) -> Token<'a> {
        self.lookahead(0)
    }

    fn lookahead(&self, distance: usize) -> Token<'a> {
        self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.position += usize::from(token.kind != Kind::End);
        token
    }

    /// From `start` to the end of the last token taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.position - 1].span)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.position += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn close(&mut self, open: Token, closer: &str) -> Parsed<()> {
        if self.eat(closer) {
            return Ok(());
        }
        let skipped = &self.tokens[self.position..];
        let count = |text: &str| skipped.iter().filter(|token| token.text == text).count();
        if count(closer) > count(open.text) {
            return Err(self.expected(&format!("`{closer}`")));
        }
        Err(Diagnostic::new(open.span, format!("this `{}` is never closed", open.text)).help(format!("add `{closer}`")))
    }

    fn skip_newlines(&mut self) {
        while self.eat("\n") {}
    }

    fn expected(&self, wanted: &str) -> Diagnostic {
        let token = self.peek();
        let found = match token.kind {
            Kind::Newline | Kind::End => "the end of the line".to_owned(),
            _ => format!("`{}`", token.text),
        };
        let error = Diagnostic::new(token.span, format!("expected {wanted}, but found {found}"));
        if token.text == "=" { error.help("to compare, write `==`") } else { error }
    }

    fn trailing(&self) -> Diagnostic {
        self.expected("an operator or the end of the line")
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == DEEPEST_NESTING {
            let message = format!("this is nested more than {DEEPEST_NESTING} levels deep");
            return Err(Diagnostic::new(self.peek().span, message).help("give a part of it a name"));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn name(&mut self, wanted: &str) -> Parsed<Name> {
        let token = self.peek();
        if !matches!(token.kind, Kind::Word | Kind::Quoted) {
            return Err(self.expected(wanted));
        }
        self.advance();
        Ok(Name { text: token.text.trim_matches('`').trim().to_owned(), span: token.span })
    }

    fn path(&mut self) -> Parsed<Path> {
        let first = self.name("a name")?;
        Ok(if self.eat(".") {
            Path { table: Some(first), name: self.name("a column name")? }
        } else {
            Path { table: None, name: first }
        })
    }
}
