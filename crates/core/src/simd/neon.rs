//! NEON, which every 64-bit Arm processor has.

use std::arch::aarch64::*;

use super::{Vector, vector};

vector! {
    NeonSingle(float32x4_t) = [f32; 4], "neon",
    splat: vdupq_n_f32,
    reversed(x) = vrev64q_f32(vextq_f32::<2>(x, x));,
    |a, b, c|
    add: vaddq_f32, sub: vsubq_f32, mul: vmulq_f32,
    add_product: vfmaq_f32(c, a, b), sub_product: vfmsq_f32(c, a, b),
    zip: (vzip1q_f32(a, b), vzip2q_f32(a, b)),
    unzip: (vuzp1q_f32(a, b), vuzp2q_f32(a, b)),
    {}
}

vector! {
    NeonDouble(float64x2_t) = [f64; 2], "neon",
    splat: vdupq_n_f64,
    reversed(x) = vextq_f64::<1>(x, x);,
    |a, b, c|
    add: vaddq_f64, sub: vsubq_f64, mul: vmulq_f64,
    add_product: vfmaq_f64(c, a, b), sub_product: vfmsq_f64(c, a, b),
    zip: (vzip1q_f64(a, b), vzip2q_f64(a, b)),
    unzip: (vuzp1q_f64(a, b), vuzp2q_f64(a, b)),
    {}
}
