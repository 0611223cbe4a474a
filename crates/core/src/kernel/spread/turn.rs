//! Angles as fractions of a turn, in 64-bit fixed point.
//!
//! They wrap by themselves, and their product with a grid's length or a mode's number is exact. So neither a
//! point far outside [−π, π) nor a long axis costs accuracy.

/// A point's angle on each of its axes, in units of 2⁻⁶⁴ turn. The axes that it lacks are 0.
pub type Turns = [u64; 3];

/// The binary digits of 1/2π, after two words of zeros.
#[rustfmt::skip]
const TURNS_PER_RADIAN: [u64; 20] = [
    0, 0, 0x28be60db9391054a, 0x7f09d5f47d4d3770, 0x36d8a5664f10e410,
    0x7f9458eaf7aef158, 0x6dc91b8e909374b8, 0x01924bba82746487, 0x3f877ac72c4a69cf, 0xba208d7d4baed121,
    0x3a671c09ad17df90, 0x4e64758e60d4ce7d, 0x272117e2ef7e4a0e, 0xc7fe25fff7816603, 0xfbcbc462d6829b47,
    0xdb4d9fb3c9f2c26d, 0xd3d18fd9a797fa8b, 0x5d49eeb1faf97c5e, 0xcf41ce7de294a4ba, 0x9afed7ec47e35742,
];

/// The fraction of a turn that a finite angle leaves, to its last bit.
#[inline]
pub fn turn_of(radians: f64) -> u64 {
    // The angle is mantissa × 2^exponent. The digits of 1/2π before place `exponent` give only whole turns.
    let bits = radians.to_bits();
    let (mantissa, exponent) = (bits & ((1 << 52) - 1) | 1 << 52, (bits >> 52 & 0x7ff) as isize - 1075);
    let Ok(place) = usize::try_from(exponent + 128) else { return 0 };
    let digits = |word: usize| {
        let pair = u128::from(TURNS_PER_RADIAN[word]) << 64 | u128::from(TURNS_PER_RADIAN[word + 1]);
        (pair << (place % 64) >> 64) as u64
    };
    let carry = (u128::from(mantissa) * u128::from(digits(place / 64 + 1))) >> 64;
    let turn = mantissa.wrapping_mul(digits(place / 64)).wrapping_add(carry as u64);
    let sign = (bits as i64 >> 63) as u64;
    (turn ^ sign).wrapping_sub(sign)
}
