//! Forward DFTs of a few values, in registers.

use std::f64::consts::FRAC_1_SQRT_2;

use crate::simd::{Pair, Vector};

/// Cosine and sine of 2πk/p, for k from 1 to p/2.
const THIRDS: [(f64, f64); 1] = [(-0.5, 0.8660254037844386)];
const FIFTHS: [(f64, f64); 2] = [(0.30901699437494745, 0.9510565162951535), (-0.8090169943749475, 0.5877852522924731)];
const SEVENTHS: [(f64, f64); 3] = [
    (0.6234898018587335, 0.7818314824680298),
    (-0.2225209339563144, 0.9749279121818236),
    (-0.9009688679024191, 0.4338837391175581),
];
const SIXTEENTH: (f64, f64) = (0.9238795325112867, 0.3826834323650898);

#[inline(always)]
pub fn butterfly<V: Vector, const R: usize>(x: &mut [Pair<V>; R]) {
    let x = &mut x[..];
    if const { R == 2 } {
        (x[0], x[1]) = (x[0] + x[1], x[0] - x[1]);
    } else if const { R == 4 } {
        [x[0], x[1], x[2], x[3]] = four(x[0], x[1], x[2], x[3]);
    } else if const { R == 8 } {
        eight(x);
    } else if const { R == 16 } {
        sixteen(x);
    } else if const { R == 6 } {
        twice_odd::<V, 3>(x);
    } else if const { R == 10 } {
        twice_odd::<V, 5>(x);
    } else if const { R > 1 } {
        odd::<V, R>(x);
    }
}

#[inline(always)]
fn four<V: Vector>(a: Pair<V>, b: Pair<V>, c: Pair<V>, d: Pair<V>) -> [Pair<V>; 4] {
    let (even, odd, near, far) = (a + c, b + d, a - c, b - d);
    [even + odd, near.sub_turned(far), even - odd, near.add_turned(far)]
}

#[inline(always)]
fn eight<V: Vector>(x: &mut [Pair<V>]) {
    let (even, odd) = (four(x[0], x[2], x[4], x[6]), four(x[1], x[3], x[5], x[7]));
    let root = x[0].constant(FRAC_1_SQRT_2);
    let (first, third) = (odd[1].sub_turned(odd[1]), odd[3].add_turned(odd[3]));
    (x[0], x[4]) = (even[0] + odd[0], even[0] - odd[0]);
    (x[1], x[5]) = (even[1].add_scaled(first, root), even[1].sub_scaled(first, root));
    (x[2], x[6]) = (even[2].sub_turned(odd[2]), even[2].add_turned(odd[2]));
    (x[3], x[7]) = (even[3].sub_scaled(third, root), even[3].add_scaled(third, root));
}

#[inline(always)]
fn sixteen<V: Vector>(x: &mut [Pair<V>]) {
    let (a, b) = (four(x[0], x[4], x[8], x[12]), four(x[1], x[5], x[9], x[13]));
    let (c, d) = (four(x[2], x[6], x[10], x[14]), four(x[3], x[7], x[11], x[15]));
    let ((cos, sin), any) = (SIXTEENTH, x[0]);
    let (root, minus_root) = (any.constant(FRAC_1_SQRT_2), any.constant(-FRAC_1_SQRT_2));
    let once = Pair { re: any.constant(cos), im: any.constant(-sin) };
    let thrice = Pair { re: any.constant(sin), im: any.constant(-cos) };
    let nine_times = Pair { re: any.constant(-cos), im: any.constant(sin) };
    [x[0], x[4], x[8], x[12]] = four(a[0], b[0], c[0], d[0]);
    [x[1], x[5], x[9], x[13]] = four(a[1], b[1] * once, c[1].sub_turned(c[1]).scaled(root), d[1] * thrice);
    let (first, third) = (b[2].sub_turned(b[2]).scaled(root), d[2].add_turned(d[2]).scaled(minus_root));
    let (even, odd, near, far) = (a[2].sub_turned(c[2]), first + third, a[2].add_turned(c[2]), first - third);
    [x[2], x[6], x[10], x[14]] = [even + odd, near.sub_turned(far), even - odd, near.add_turned(far)];
    [x[3], x[7], x[11], x[15]] = four(a[3], b[3] * thrice, c[3].add_turned(c[3]).scaled(minus_root), d[3] * nine_times);
}

/// Sums of mirror images meet the cosines, and their differences the sines.
#[inline(always)]
fn odd<V: Vector, const P: usize>(x: &mut [Pair<V>]) {
    let circle: &[_] = match P {
        3 => &THIRDS,
        5 => &FIFTHS,
        _ => &SEVENTHS,
    };
    let first = x[0];
    let (mut sums, mut differences) = ([first; 3], [first; 3]);
    for j in 0..P / 2 {
        (sums[j], differences[j]) = (x[j + 1] + x[P - 1 - j], x[j + 1] - x[P - 1 - j]);
        x[0] = x[0] + sums[j];
    }
    for k in 0..P / 2 {
        let mut even = first.add_scaled(sums[0], first.constant(circle[k].0));
        let mut odd = differences[0].scaled(first.constant(circle[k].1));
        for j in 1..P / 2 {
            let turn = (j + 1) * (k + 1) % P;
            let (cos, sin) = circle[if 2 * turn < P { turn } else { P - turn } - 1];
            even = even.add_scaled(sums[j], first.constant(cos));
            odd = odd.add_scaled(differences[j], first.constant(if 2 * turn < P { sin } else { -sin }));
        }
        (x[k + 1], x[P - 1 - k]) = (even.sub_turned(odd), even.add_turned(odd));
    }
}

/// The factors 2 and P are coprime, so no twiddles stand between them.
#[inline(always)]
fn twice_odd<V: Vector, const P: usize>(x: &mut [Pair<V>]) {
    let (mut sums, mut differences) = ([x[0]; P], [x[0]; P]);
    for j in 0..P {
        let (a, b) = (x[2 * j], x[(2 * j + P) % (2 * P)]);
        (sums[j], differences[j]) = (a + b, a - b);
    }
    odd::<V, P>(&mut sums);
    odd::<V, P>(&mut differences);
    for k in 0..2 * P {
        x[k] = if k % 2 == 0 { sums[k % P] } else { differences[k % P] };
    }
}
