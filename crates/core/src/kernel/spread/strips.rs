//! Loops over a few vectors at a time, whose number is a constant, so that they stay in registers.

/// Runs the body for each strip of `$len` vectors, with `$at` its first and the constant `$k` its length, at most
/// `$most`. The strips are as even as can be.
macro_rules! for_each_strip {
    ($len:expr, $most:expr, |$at:ident, $k:ident| $body:block) => {{
        let (len, mut $at): (usize, usize) = ($len, 0);
        while $at < len {
            let left = len - $at;
            let strip = if left <= $most { left } else { left.div_ceil(2).min($most) };
            for_each_strip!(@ strip, $most, $k, $body, 1 2 3 4 5 6 7 8);
            $at += strip;
        }
    }};
    (@ $strip:ident, $most:expr, $k:ident, $body:block, $($value:literal)*) => {$(
        if const { $value <= $most } && $strip == $value {
            const $k: usize = $value;
            $body
        }
    )*};
}

pub(super) use for_each_strip;
