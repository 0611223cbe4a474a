//! Settings as people write them: a small text file, and counts, sizes and times.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::geometry::Bytes;

/// A value, or what was expected in its place.
pub type Parsed<V> = Result<V, &'static str>;

/// The cause, without its number.
pub fn plain_words(cause: &io::Error) -> String {
    let text = cause.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// A small file of settings, as people save it. `what` is its name in an error.
pub fn read_text(path: &Path, what: &str) -> Result<String> {
    const LARGEST_BYTES: usize = 1 << 20;
    let refusal = |why: &str| Error::invalid(format!("cannot read {what} {}: {why}", path.display()));
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|cause| refusal(&plain_words(&cause)))?;
    // A byte-order mark may choose UTF-16. Bytes that are not UTF-8 become U+FFFD, which is harmless in a comment
    // and refused in a name.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if bytes.len() > LARGEST_BYTES || text.contains('\0') {
        return Err(refusal("it is not text, or is over 1 MiB").with_help("name a TOML file, in UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn count(text: &str) -> Parsed<usize> {
    text.parse().ok().filter(|&count| count > 0).ok_or("expected a whole number of 1 or more")
}

pub fn size(text: &str) -> Parsed<usize> {
    text.parse().map(|Bytes(bytes)| bytes).or(Err("expected a size, such as \"4GiB\" or \"500MB\""))
}

/// A plain number is in seconds.
pub fn duration(text: &str) -> Parsed<Duration> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    duration.ok_or("expected a time, such as 60s, 10m or 2h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_a_unit_or_is_in_seconds() {
        for (text, milliseconds) in [("60s", 60_000), ("1.5", 1500), ("2M", 120_000), ("0.5 h", 1_800_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(milliseconds)), "{text}");
        }
        for text in ["", "s", "-1s", "nan", "inf", "1e99h", "3 ages"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
