//! The words of a formula.

use super::mistake::{Span, mistake};
use crate::error::Result;
use crate::length::Length;

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Real(Length),
    Imaginary(f64),
    Name(&'a str),
    Quoted(String),
    /// In its usual spelling.
    Sign(&'static str),
    End,
}

/// How each sign may be written. The longer of two that begin alike comes first.
const SIGNS: [(&str, &str); 17] = [
    ("**", "^"),
    ("<=", "<="),
    (">=", ">="),
    ("≤", "<="),
    ("≥", ">="),
    ("−", "-"),
    ("×", "*"),
    ("+", "+"),
    ("-", "-"),
    ("*", "*"),
    ("/", "/"),
    ("^", "^"),
    ("<", "<"),
    (">", ">"),
    ("(", "("),
    (")", ")"),
    (",", ","),
];

/// A name as a formula writes it. A quote within it is doubled.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The last one is `End`.
pub fn tokens(text: &str) -> Result<Vec<(Token<'_>, Span)>> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = text[at..].chars().next() {
        if first.is_whitespace() {
            at += first.len_utf8();
            continue;
        }
        let (token, end) = token(text, at, first)?;
        tokens.push((token, at..end));
        at = end;
    }
    tokens.push((Token::End, at..at));
    Ok(tokens)
}

/// Where the characters from `start` on stop being of a kind.
fn end_of(text: &str, start: usize, is_kind: fn(char) -> bool) -> usize {
    text[start..].find(|letter| !is_kind(letter)).map_or(text.len(), |len| start + len)
}

fn is_of_name(letter: char) -> bool {
    letter.is_alphabetic() || letter.is_ascii_digit() || letter == '_'
}

/// The token that begins with `first` at `start`, and its end.
fn token(text: &str, start: usize, first: char) -> Result<(Token<'_>, usize)> {
    let rest = &text[start..];
    if let Some((written, sign)) = SIGNS.iter().find(|sign| rest.starts_with(sign.0)) {
        return Ok((Token::Sign(sign), start + written.len()));
    }
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(|letter: char| letter.is_ascii_digit()) {
        return number(text, start);
    }
    if is_of_name(first) {
        let end = end_of(text, start, is_of_name);
        return Ok((Token::Name(&text[start..end]), end));
    }
    let help = match first {
        '"' | '\'' => return name_of_file(text, start, first),
        '=' | '!' => "the comparisons are <, <=, > and >=",
        '“' | '”' | '‘' | '’' => "use straight quotes",
        '[' | ']' | '{' | '}' => "use round brackets",
        '&' | '|' => "a comparison gives 0 or 1, so * is `and`, and max is `or`",
        '²' | '³' => "write a power with ^",
        '.' => "write a function by its name alone, as in exp(x0)",
        _ => "the operators are + - * / ^ < <= > >=",
    };
    let message = format!("a formula has no `{}`", first.escape_debug());
    Err(mistake(message, text, &(start..start + first.len_utf8())).with_help(help))
}

fn number(text: &str, start: usize) -> Result<(Token<'_>, usize)> {
    let mut end = end_of(text, start, |letter| letter.is_ascii_digit() || letter == '.');
    let exponent = text[end..].strip_prefix(['e', 'E']).map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
    if let Some(digits) = exponent.filter(|digits| digits.starts_with(|letter: char| letter.is_ascii_digit())) {
        end = end_of(text, text.len() - digits.len(), |letter| letter.is_ascii_digit());
    }
    let Ok(plain) = text[start..end].parse::<Length>() else {
        return Err(mistake(format!("`{}` is not a finite number", &text[start..end]), text, &(start..end)));
    };
    let word_start = end_of(text, end, char::is_whitespace);
    let word = word_start..end_of(text, word_start, is_of_name);
    let is_unit = !word.is_empty() && text[word.clone()].chars().all(char::is_alphabetic);
    match text[start..word.end].parse::<Length>() {
        Ok(length) if is_unit => Ok((Token::Real(length), word.end)),
        _ if word.start > end || word.is_empty() => Ok((Token::Real(plain), end)),
        _ if text[word.clone()].eq_ignore_ascii_case("j") => Ok((Token::Imaginary(plain.value), word.end)),
        _ => Err(mistake(format!("`{}` is no unit", &text[word.clone()]), text, &word)
            .with_help("the units are pm, nm, um, mm, cm, m and km; 2j is imaginary; and a product needs a *")),
    }
}

fn name_of_file(text: &str, start: usize, quote: char) -> Result<(Token<'_>, usize)> {
    let (mut name, mut at) = (String::new(), start + 1);
    while let Some(len) = text[at..].find(quote) {
        name += &text[at..at + len];
        at += len + 1;
        if !text[at..].starts_with(quote) {
            return Ok((Token::Quoted(name), at));
        }
        name.push(quote);
        at += 1;
    }
    Err(mistake("this quote is never closed", text, &(start..start + 1)))
}
