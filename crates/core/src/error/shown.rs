//! Text that may hold names from files, made fit for a terminal: it stays on its line, moves no cursor, changes no
//! colour or direction of writing, and is short enough to read.

use std::fmt;

/// In characters. The middle of a longer name or line is left out, since both ends tell what it is.
const LONGEST_NAME: usize = 200;
const LONGEST_LINE: usize = 1000;

/// Prints a name from a file, or any other word that the program did not choose.
pub struct Shown<T>(pub T);

/// Prints one line of a message, in which any word may be such a name.
pub struct ShownLine<T>(pub T);

impl<T: fmt::Display> fmt::Display for Shown<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut escaped = String::new();
        for character in self.0.to_string().chars() {
            if steers_terminal(character) {
                escaped.extend(character.escape_default());
            } else {
                escaped.push(character);
            }
        }
        f.pad(&shortened(escaped, LONGEST_NAME))
    }
}

impl<T: fmt::Display> fmt::Display for ShownLine<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = self.0.to_string().split(' ').map(|word| Shown(word).to_string()).collect();
        f.write_str(&shortened(words.join(" "), LONGEST_LINE))
    }
}

/// Whether a terminal obeys a character in place of showing it: the C0 and C1 controls, Unicode's separators of lines
/// and paragraphs, and its marks, embeddings and isolates of direction.
pub fn steers_terminal(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn shortened(text: String, longest: usize) -> String {
    let (length, kept) = (text.chars().count(), (longest - 3) / 2);
    if length <= longest {
        return text;
    }
    text.chars().take(kept).chain("...".chars()).chain(text.chars().skip(length - kept)).collect()
}
