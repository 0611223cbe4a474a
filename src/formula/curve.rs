//! A table of two columns as people save it, and linear interpolation in it.

use std::fs::File;
use std::io::Read;
use std::iter::zip;
use std::path::Path;

use crate::error::{Error, Result, Shown};
use crate::settings::plain_words;

/// Every rank reads the whole file.
const LARGEST_BYTES: usize = 16 << 20;
/// Each makes a comment of the line that it begins, and the first also of the rest of a line.
const COMMENT_MARKS: [&str; 4] = ["#", "%", "!", "//"];
/// What a spreadsheet writes where it has no number. They are no comments.
const CELL_ERRORS: [&str; 7] = ["#N/A", "#VALUE!", "#DIV/0!", "#REF!", "#NUM!", "#NAME?", "#NULL!"];

const SPELLING: &str =
    "write decimals after a point, no marks of thousands, and one kind of separator; a comment begins with #";

/// At least two points, whose abscissae rise.
#[derive(Debug, PartialEq)]
pub struct Curve {
    xs: Vec<f64>,
    ys: Vec<f64>,
}

#[derive(Clone, Copy)]
struct TableRow {
    x: f64,
    y: f64,
    line: usize,
}

impl Curve {
    pub fn read(path: &Path) -> Result<Self> {
        let curve = text_of(path).and_then(|text| Self::parse(&text));
        curve.map_err(|error| error.about(format_args!("the table {}", path.display())))
    }

    fn parse(text: &str) -> Result<Self> {
        let mut rows = rows(&text.replace("\r\n", "\n"))?;
        rows.sort_by(|first, second| first.x.total_cmp(&second.x));
        rows.dedup_by_key(|row| (row.x, row.y));
        if let Some([first, second]) = rows.windows(2).find(|pair| pair[0].x == pair[1].x) {
            let message = format!("lines {} and {} give different values at {}", first.line, second.line, first.x);
            return Err(Error::invalid(message).with_help("keep one; for a jump, move the other a little"));
        }
        if rows.len() < 2 {
            return Err(Error::invalid("it has fewer than two rows of numbers"));
        }
        let (xs, ys) = rows.iter().map(|row| (row.x, row.y)).unzip();
        Ok(Self { xs, ys })
    }

    /// Zero outside the points.
    pub fn interpolate(&self, arguments: &[f64], results: &mut [f64]) {
        let (Self { xs, ys }, last) = (self, self.xs.len() - 1);
        // Neighbours mostly lie in one interval, or in the next.
        let mut low = 0;
        for (result, &x) in zip(results, arguments) {
            if !(xs[0]..xs[last]).contains(&x) {
                let outside = if x.is_nan() { x } else { 0.0 };
                *result = if x == xs[last] { ys[last] } else { outside };
                continue;
            }
            if !(xs[low]..xs[low + 1]).contains(&x) {
                low = xs.partition_point(|&point| point <= x) - 1;
            }
            *result = ys[low] + (ys[low + 1] - ys[low]) * ((x - xs[low]) / (xs[low + 1] - xs[low]));
        }
    }
}

fn text_of(path: &Path) -> Result<String> {
    let unreadable = |cause| Error::invalid(format!("it cannot be read: {}", plain_words(&cause)));
    // A pipe would keep the ranks waiting, and give its text to only one.
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(Error::invalid("it is not a plain file"));
    }
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(unreadable)? > LARGEST_BYTES {
        return Err(Error::invalid(format!("it is over the limit of {} MiB", LARGEST_BYTES >> 20)));
    }
    // A byte-order mark may choose UTF-16. Bytes that are not UTF-8 do no harm in a header or a comment.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(Error::invalid("it is not text").with_help("save it as CSV, in UTF-8"));
    }
    Ok(text.into_owned())
}

fn without_comment(line: &str) -> &str {
    let line = line.trim_matches(['\u{feff}', '\u{1a}']);
    if CELL_ERRORS.iter().any(|error| line.trim_start().starts_with(error)) {
        line
    } else if COMMENT_MARKS.iter().any(|mark| line.trim_start().starts_with(mark)) {
        ""
    } else {
        line.split('#').next().unwrap_or(line)
    }
}

/// The fields of a line. Between semicolons a comma is a decimal point, as in much of the world's spreadsheets.
fn fields(line: &str) -> Vec<String> {
    let bare = |field: &str| field.trim().trim_matches(['"', '\'']).trim().to_owned();
    if line.contains(';') {
        line.split(';').map(|field| bare(field).replace(',', ".")).collect()
    } else if line.contains(',') {
        let mut is_quoted = false;
        let separates = |letter: char| {
            is_quoted ^= letter == '"';
            letter == ',' && !is_quoted
        };
        line.split(separates).map(bare).collect()
    } else if line.trim().contains("\t\t") && !line.contains(' ') {
        // An empty cell would otherwise let the next column take its place.
        line.trim().split('\t').map(bare).collect()
    } else {
        line.split_whitespace().map(bare).collect()
    }
}

/// Fortran writes its exponents with a D.
fn number(field: &str) -> Option<f64> {
    field.parse().or_else(|_| field.replace(['d', 'D'], "e").replace('−', "-").parse()).ok()
}

/// Lines before the first row are a header, unless they hold a number in either column.
fn rows(text: &str) -> Result<Vec<TableRow>> {
    let (mut rows, mut columns) = (Vec::new(), None);
    for (whole, line) in zip(text.split(['\n', '\r']), 1..) {
        let fields = fields(without_comment(whole));
        if fields.iter().all(String::is_empty) {
            continue;
        }
        let refusal = |why: &str| Error::invalid(format!("line {line}, `{}`, {why}", Shown(whole.trim())));
        let begins_as_number = fields[0].starts_with(|letter: char| letter.is_ascii_digit());
        match [0, 1].map(|column| number(fields.get(column)?)) {
            // A number that has fallen in two, or one that is missing, would shift the others.
            [Some(_), Some(_)] if *columns.get_or_insert(fields.len()) != fields.len() => {
                return Err(refusal("has another number of columns than the rows before it").with_help(SPELLING));
            }
            [Some(x), Some(y)] if x.is_finite() && y.is_finite() => rows.push(TableRow { x, y, line }),
            [Some(_), Some(_)] => return Err(refusal("has a number that is not finite")),
            _ if rows.is_empty() && fields[0].is_empty() && fields.len() > 2 => {
                return Err(refusal("gives the first column no name, so that may only number the rows")
                    .with_help("save the table without its index"));
            }
            [None, None] if rows.is_empty() && !begins_as_number => {}
            _ => return Err(refusal("does not begin with two numbers").with_help(SPELLING)),
        }
    }
    Ok(rows)
}
