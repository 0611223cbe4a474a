//! The Python literals that a .npy header is made of.

/// Deeper nesting is refused, so that no header can exhaust the stack.
const DEEPEST: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Text(String),
    /// Larger ones are held as `u128::MAX`.
    Count(u128),
    Truth(bool),
    /// A tuple or a list.
    Sequence(Vec<Literal>),
    Dictionary(Vec<(Literal, Literal)>),
}

/// The one literal in `text`, which spaces or NULs may follow.
pub fn parse(text: &[u8]) -> Option<Literal> {
    let mut rest = Rest(text);
    let literal = rest.literal(0)?;
    rest.0.iter().all(|&byte| byte == 0 || byte.is_ascii_whitespace()).then_some(literal)
}

struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    fn take(&mut self, wanted: u8) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.strip_prefix(&[wanted]).map(|rest| self.0 = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take_while(|byte| wanted(byte)).count());
        taken
    }

    fn items<I>(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Option<I>) -> Option<Vec<I>> {
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(item(self)?);
            if !self.take(b',') {
                return self.take(close).then_some(items);
            }
        }
        Some(items)
    }

    fn literal(&mut self, depth: usize) -> Option<Literal> {
        if depth > DEEPEST {
            return None;
        }
        if self.take(b'{') {
            let entry = |rest: &mut Self| {
                let key = rest.literal(depth + 1)?;
                rest.take(b':').then_some(key).zip(rest.literal(depth + 1))
            };
            return self.items(b'}', entry).map(Literal::Dictionary);
        }
        for (open, close) in [(b'(', b')'), (b'[', b']')] {
            if self.take(open) {
                return self.items(close, |rest| rest.literal(depth + 1)).map(Literal::Sequence);
            }
        }
        match self.take_while(u8::is_ascii_alphanumeric) {
            b"True" | b"true" => Some(Literal::Truth(true)),
            b"False" | b"false" => Some(Literal::Truth(false)),
            // Python 2 marks text with a `u`, and long integers with an `L`.
            b"" | b"u" | b"b" => self.text(),
            [digits @ .., b'L' | b'l'] | digits => {
                let push = |count: u128, digit: &u8| count.saturating_mul(10).saturating_add(u128::from(digit - b'0'));
                let is_count = !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
                is_count.then(|| Literal::Count(digits.iter().fold(0, push)))
            }
        }
    }

    /// Escapes are skipped over but not resolved: no name that has one means anything here.
    fn text(&mut self) -> Option<Literal> {
        let (&quote, text) = self.0.split_first().filter(|(quote, _)| b"'\"".contains(quote))?;
        let mut end = 0;
        while *text.get(end)? != quote {
            end += if text[end] == b'\\' { 2 } else { 1 };
        }
        self.0 = &text[end + 1..];
        Some(Literal::Text(String::from_utf8_lossy(&text[..end]).into_owned()))
    }
}
