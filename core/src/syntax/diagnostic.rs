//! Errors that point at the user's text.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A range of bytes in a [`Text`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Span {
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Span {
    pub(crate) fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    message: String,
    span: Option<Span>,
    help: Option<String>,
}

impl Diagnostic {
    pub fn new(span: impl Into<Option<Span>>, message: impl Into<String>) -> Self {
        Self { message: message.into(), span: span.into(), help: None }
    }

    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// The model file and the expressions of the job file, end to end, so that one [`Span`] can point into any.
#[derive(Clone, Debug, Default)]
pub struct Text {
    all: String,
    pieces: Vec<(String, Range<usize>)>,
}

impl Text {
    /// Appends a piece, and returns where it lies.
    pub(crate) fn add(&mut self, origin: &str, piece: &str) -> Span {
        let start = self.all.len();
        self.all.push_str(piece);
        let end = self.all.len();
        self.all.push('\n');
        self.pieces.push((origin.to_owned(), start..end));
        Span { start, end }
    }

    pub fn at(&self, span: Span) -> &str {
        &self.all[span.start..span.end]
    }

    /// The first few.
    pub(crate) fn render_all(&self, diagnostics: &[Diagnostic]) -> String {
        Vec::from_iter(diagnostics.iter().take(10).map(|diagnostic| self.render(diagnostic))).join("\n\n")
    }

    /// The message, the lines that it is about with carets under them, and the help.
    pub fn render(&self, diagnostic: &Diagnostic) -> String {
        let snippet = diagnostic.span.and_then(|span| {
            let (origin, piece) = self.pieces.iter().find(|(_, piece)| span.start <= piece.end)?;
            let marked = span.start - piece.start..span.end.min(piece.end) - piece.start;
            let source = Snippet::source(&self.all[piece.clone()]).path(origin.as_str());
            Some(source.annotation(AnnotationKind::Primary.span(marked)))
        });
        let help = diagnostic.help.as_deref().map(|help| Level::HELP.message(help));
        let group = Level::ERROR.no_name().primary_title(&diagnostic.message).elements(snippet).elements(help);
        Renderer::plain().render(&[group])
    }
}
