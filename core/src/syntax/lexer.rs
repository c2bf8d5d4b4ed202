//! Splits model text into tokens.

use logos::Logos;

use super::{Diagnostic, Span, Text};

/// Keywords are plain words: the parser knows where each can stand.
#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\u{a0}\u{feff}]+")]
#[logos(skip(r"#[^\n]*", allow_greedy = true))]
pub(super) enum Kind {
    #[regex(r"[\p{XID_Start}_]\p{XID_Continue}*")]
    Word,
    #[regex(r"\$[\p{XID_Start}_]\p{XID_Continue}*")]
    Variable,
    #[regex(r"`[^`\n]+`")]
    Quoted,
    #[regex(r"([0-9][0-9_]*(\.[0-9]+)?|\.[0-9]+)([eE][+-]?[0-9]+)?")]
    Number,
    #[regex(r#""([^"\\\n]|\\["\\])*""#)]
    Text,
    #[regex(r"\.\.|\?\?|[=!<>]=|[-+*/^=<>~.,()\[\]{}]")]
    Symbol,
    #[token("\n")]
    Newline,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Span,
}

/// The tokens of `piece`, ending with [`Kind::End`]. Line breaks inside `(` or `[` are left out.
pub(super) fn tokenize(text: &Text, piece: Span) -> Result<Vec<Token<'_>>, Diagnostic> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut open_brackets = 0_usize;
    for (kind, range) in Kind::lexer(text.at(piece)).spanned() {
        let span = Span { start: piece.start + range.start, end: piece.start + range.end };
        let text = text.at(span);
        let kind = kind.map_err(|()| stray(text, span))?;
        match text {
            "(" | "[" => open_brackets += 1,
            ")" | "]" => open_brackets = open_brackets.saturating_sub(1),
            _ => {}
        }
        match kind {
            Kind::Newline if open_brackets > 0 => {}
            Kind::Newline => tokens.push(Token { kind, text, span: Span { end: span.start, ..span } }),
            _ => tokens.push(Token { kind, text, span }),
        }
    }
    let end = tokens.iter().rfind(|token| token.kind != Kind::Newline).map_or(piece.start, |token| token.span.end);
    tokens.push(Token { kind: Kind::End, text: "", span: Span { start: end, end } });
    Ok(tokens)
}

/// The names that a model writes after `$`, outside its comments and texts.
pub fn variables(model: &str) -> impl Iterator<Item = &str> {
    Kind::lexer(model).spanned().filter(|(kind, _)| *kind == Ok(Kind::Variable)).map(|(_, span)| &model[span][1..])
}

fn stray(text: &str, span: Span) -> Diagnostic {
    let first = text.chars().next().unwrap_or_default();
    let help = match first {
        '"' => r#"close the text with `"` on the same line; inside it, write `\"` and `\\`"#,
        '`' => "close the name with a second backtick on the same line",
        '\'' | '“' | '”' => r#"text goes in double quotes: "like this""#,
        '&' | '|' | '!' => "write `and`, `or` and `not`",
        '%' => "for a remainder, write `a - b * floor(a / b)`",
        '$' => "a value from the job's [vars] is written `$name`",
        ';' => "a statement ends with its line",
        _ => "put a name with unusual characters in backticks: Sales.`unit price`",
    };
    let shown = if first.is_ascii_graphic() { first.to_string() } else { first.escape_debug().to_string() };
    Diagnostic::new(span, format!("unexpected `{shown}`")).help(help)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dollar_in_a_comment_or_a_text_names_no_variable() {
        assert!(variables("x = $größe * `$a` # was $old\nwarn y > $most \"over $limit\"").eq(["größe", "most"]));
    }
}
