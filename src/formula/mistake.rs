//! Showing where in a formula an error is.

use std::ops::Range;

use crate::error::{Error, steers_terminal};

/// Bytes of a formula's text.
pub type Span = Range<usize>;

/// The characters that are shown on either side of the place.
const CONTEXT: usize = 60;

/// The error, with the text under its message and a mark under the place.
pub fn marked(error: Error, text: &str, span: &Span) -> Error {
    let shown = |part: &str| -> Vec<char> {
        part.chars()
            .map(|letter| if letter.is_whitespace() || steers_terminal(letter) { ' ' } else { letter })
            .collect()
    };
    let (before, rest) = (shown(&text[..span.start]), shown(&text[span.start..]));
    let width = text[span.clone()].chars().count().clamp(1, CONTEXT);
    let (skipped, kept) = (before.len().saturating_sub(CONTEXT), rest.len().min(width + CONTEXT));
    let gap = |is_cut: bool| if is_cut { "..." } else { "" };
    let before = format!("{}{}", gap(skipped > 0), String::from_iter(&before[skipped..]));
    let line = format!("{before}{}{}", String::from_iter(&rest[..kept]), gap(kept < rest.len()));
    error.with_details(vec![line, " ".repeat(before.chars().count()) + &"^".repeat(width)])
}

pub fn mistake(message: impl Into<String>, text: &str, span: &Span) -> Error {
    marked(Error::invalid(message), text, span)
}
