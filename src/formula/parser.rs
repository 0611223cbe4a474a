//! From tokens to items in postfix order. From the loosest to the tightest:
//!
//! ```text
//! comparison  sum [< sum]
//! sum         product {+ product}
//! product     signed {* signed}
//! signed      - signed | atom [^ signed]
//! atom        number | name | name(comparison, ..) | (comparison)
//! ```

use strum::{EnumString, VariantNames};

use super::mistake::{Span, mistake};
use super::tokens::{Token, tokens};
use crate::error::{Error, Result};
use crate::length::Length;

/// Of brackets, calls, signs and powers, one within another.
const DEEPEST_NESTING: usize = 64;
const COMPARISONS: [&str; 4] = ["<", "<=", ">", ">="];

/// What an axis holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Realm {
    Space,
    Frequency,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Builtin {
    Exp,
    Log,
    Sqrt,
    Sin,
    Cos,
    Tan,
    Sinc,
    Tanh,
    Abs,
    Atan2,
    Min,
    Max,
    Where,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ItemKind {
    Real(Length),
    Imaginary(f64),
    Coordinate(Realm, usize),
    Norm(Realm),
    Negation,
    /// Its sign.
    Operator(&'static str),
    Call(Builtin),
    /// Its file. The item's span is the quoted name.
    Table(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub kind: ItemKind,
    pub span: Span,
}

impl Builtin {
    pub fn arguments(self) -> usize {
        match self {
            Self::Where => 3,
            Self::Atan2 | Self::Min | Self::Max => 2,
            _ => 1,
        }
    }
}

struct Reading<'a> {
    text: &'a str,
    /// Those that are left, the next one last.
    tokens: Vec<(Token<'a>, Span)>,
    items: Vec<Item>,
    depth: usize,
}

pub fn parse(text: &str) -> Result<Vec<Item>> {
    let tokens = tokens(text)?.into_iter().rev().collect();
    let mut reading = Reading { text, tokens, items: Vec::new(), depth: 0 };
    reading.comparison()?;
    match reading.next() {
        (Token::End, _) => Ok(reading.items),
        (Token::Sign(")"), span) => Err(mistake("this bracket closes none", text, &span)),
        (_, span) => Err(reading.no_operator(&span)),
    }
}

/// As in `x0` and `k12`.
fn coordinate(name: &str) -> Option<ItemKind> {
    let (letter, axis) = name.split_at_checked(1)?;
    let realm = [("x", Realm::Space), ("k", Realm::Frequency)].into_iter().find(|realm| realm.0 == letter)?.1;
    Some(ItemKind::Coordinate(realm, axis.parse().ok()?))
}

impl<'a> Reading<'a> {
    fn next(&mut self) -> (Token<'a>, Span) {
        self.tokens.pop().unwrap_or((Token::End, self.text.len()..self.text.len()))
    }

    /// The next token, if it is one of these signs.
    fn take(&mut self, signs: &[&str]) -> Option<(&'static str, Span)> {
        let &(Token::Sign(sign), _) = self.tokens.last()? else { return None };
        signs.contains(&sign).then(|| (sign, self.next().1))
    }

    fn push(&mut self, kind: ItemKind, span: Span) -> Result<()> {
        self.items.push(Item { kind, span });
        Ok(())
    }

    /// Reads a part that lies within what begins at `opening`.
    fn nested(&mut self, opening: &Span, part: fn(&mut Self) -> Result<()>) -> Result<()> {
        if self.depth == DEEPEST_NESTING {
            let message = format!("the formula nests deeper than the limit of {DEEPEST_NESTING} levels");
            return Err(mistake(message, self.text, opening));
        }
        self.depth += 1;
        part(self)?;
        self.depth -= 1;
        Ok(())
    }

    fn comparison(&mut self) -> Result<()> {
        self.sum()?;
        let Some((sign, span)) = self.take(&COMPARISONS) else { return Ok(()) };
        self.sum()?;
        if let Some((_, second)) = self.take(&COMPARISONS) {
            return Err(mistake("comparisons cannot be chained", self.text, &second)
                .with_help("multiply them, as in (1 < r) * (r < 2)"));
        }
        self.push(ItemKind::Operator(sign), span)
    }

    fn sum(&mut self) -> Result<()> {
        self.series(&["+", "-"], |reading| reading.series(&["*", "/"], Self::signed))
    }

    /// Operands with these signs between them, which act from the left.
    fn series(&mut self, signs: &[&str], operand: fn(&mut Self) -> Result<()>) -> Result<()> {
        operand(self)?;
        while let Some((sign, span)) = self.take(signs) {
            operand(self)?;
            self.push(ItemKind::Operator(sign), span)?;
        }
        Ok(())
    }

    fn signed(&mut self) -> Result<()> {
        if let Some((sign, span)) = self.take(&["+", "-"]) {
            self.nested(&span, Self::signed)?;
            return if sign == "-" { self.push(ItemKind::Negation, span) } else { Ok(()) };
        }
        self.atom()?;
        let Some((sign, span)) = self.take(&["^"]) else { return Ok(()) };
        self.nested(&span, Self::signed)?;
        self.push(ItemKind::Operator(sign), span)
    }

    fn atom(&mut self) -> Result<()> {
        let (token, span) = self.next();
        let message = match token {
            Token::Real(number) => return self.push(ItemKind::Real(number), span),
            Token::Imaginary(number) => return self.push(ItemKind::Imaginary(number), span),
            Token::Name(name) => return self.named(name, span),
            Token::Sign("(") => return self.nested(&span, Self::comparison).and_then(|()| self.close(&span)),
            Token::Sign(_) => "a value is missing before this",
            Token::Quoted(_) => "only a table's file stands between quotes",
            Token::End if self.text.is_empty() => return Err(Error::invalid("the formula is empty")),
            Token::End => "the formula ends where a value should follow",
        };
        Err(mistake(message, self.text, &span))
    }

    fn named(&mut self, name: &str, span: Span) -> Result<()> {
        let kind = match name {
            "pi" | "π" => ItemKind::Real(Length { value: std::f64::consts::PI, has_unit: false }),
            "r" => ItemKind::Norm(Realm::Space),
            "k" => ItemKind::Norm(Realm::Frequency),
            "table" => return self.table(&span),
            _ => match name.parse() {
                Ok(function) => return self.call(function, span),
                Err(_) => coordinate(name).ok_or_else(|| self.unknown(name, &span))?,
            },
        };
        self.push(kind, span)
    }

    fn call(&mut self, function: Builtin, span: Span) -> Result<()> {
        let (opening, mut given) = (self.open(&span)?, 0);
        while given == 0 || self.take(&[","]).is_some() {
            self.nested(&opening, Self::comparison)?;
            given += 1;
        }
        self.close(&opening)?;
        if given != function.arguments() {
            let (name, wanted) = (&self.text[span.clone()], function.arguments());
            let plural = if wanted > 1 { "s" } else { "" };
            return Err(mistake(format!("`{name}` takes {wanted} argument{plural}, not {given}"), self.text, &span));
        }
        self.push(ItemKind::Call(function), span)
    }

    fn table(&mut self, span: &Span) -> Result<()> {
        let opening = self.open(span)?;
        let (file, comma) = (self.next(), self.take(&[","]));
        let ((Token::Quoted(name), span), Some(_)) = (file.clone(), comma) else {
            return Err(mistake("`table` takes a file's name between quotes, and a value", self.text, &file.1)
                .with_help("write it as table('pk.csv', k)"));
        };
        if name.is_empty() || name.contains(char::is_control) {
            return Err(mistake("this names no file", self.text, &span).with_help("write paths with /"));
        }
        self.nested(&opening, Self::comparison)?;
        self.close(&opening)?;
        self.push(ItemKind::Table(name), span)
    }

    /// The bracket after a function's name.
    fn open(&mut self, function: &Span) -> Result<Span> {
        let message = format!("`{}` needs its arguments in brackets", &self.text[function.clone()]);
        Ok(self.take(&["("]).ok_or_else(|| mistake(message, self.text, function))?.1)
    }

    fn close(&mut self, opening: &Span) -> Result<()> {
        match self.next() {
            (Token::Sign(")"), _) => Ok(()),
            (Token::End, _) => Err(mistake("this bracket is never closed", self.text, opening)),
            (_, span) => Err(self.no_operator(&span)),
        }
    }

    fn no_operator(&self, span: &Span) -> Error {
        if &self.text[span.clone()] == "," {
            return mistake("this comma separates no arguments", self.text, span).with_help("decimals follow a point");
        }
        mistake("an operator is missing before this", self.text, span).with_help("a product needs a *")
    }

    fn unknown(&self, name: &str, span: &Span) -> Error {
        let functions = [Builtin::VARIANTS, &["table"]].concat();
        let lower = name.to_lowercase();
        let is_near = |known: &&&str| strsim::damerau_levenshtein(&lower, known) <= known.len() / 3;
        let nearest = functions.iter().chain(&["pi", "r", "k", "x0", "x1", "k0", "k1"]).find(is_near);
        let question = nearest.map_or(String::new(), |nearest| format!("did you mean `{nearest}`? "));
        let names = format!("x0, x1, .., r, k0, k1, .., k and pi, and the functions {}", functions.join(", "));
        mistake(format!("unknown name `{name}`"), self.text, span).with_help(format!("{question}A formula has {names}"))
    }
}
