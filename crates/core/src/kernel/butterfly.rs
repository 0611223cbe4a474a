//! Forward DFTs of a few values, in registers.
//!
//! Each value is loaded just before its first use and stored once it is final, so that few have to leave the registers.
//! All are loaded before any is stored.

use std::f64::consts::FRAC_1_SQRT_2;

use crate::simd::{Pair, Vector, unrolled};

/// Cosine and sine of 2πk/p, for k from 1 to p/2.
const THIRDS: [(f64, f64); 1] = [(-0.5, 0.8660254037844386)];
const FIFTHS: [(f64, f64); 2] = [(0.30901699437494745, 0.9510565162951535), (-0.8090169943749475, 0.5877852522924731)];
const SEVENTHS: [(f64, f64); 3] = [
    (0.6234898018587335, 0.7818314824680298),
    (-0.2225209339563144, 0.9749279121818236),
    (-0.9009688679024191, 0.4338837391175581),
];
const NINTHS: [(f64, f64); 4] = [
    (0.766044443118978, 0.6427876096865394),
    (0.17364817766693036, 0.984807753012208),
    (-0.5, 0.8660254037844386),
    (-0.9396926207859084, 0.3420201433256687),
];
const ELEVENTHS: [(f64, f64); 5] = [
    (0.8412535328311812, 0.5406408174555976),
    (0.41541501300188644, 0.9096319953545183),
    (-0.14231483827328514, 0.9898214418809327),
    (-0.6548607339452851, 0.7557495743542583),
    (-0.9594929736144974, 0.28173255684142967),
];
const THIRTEENTHS: [(f64, f64); 6] = [
    (0.8854560256532099, 0.46472317204376856),
    (0.5680647467311558, 0.8229838658936564),
    (0.12053668025532305, 0.992708874098054),
    (-0.3546048870425356, 0.9350162426854148),
    (-0.7485107481711011, 0.6631226582407952),
    (-0.970941817426052, 0.23931566428755777),
];
const SIXTEENTH: (f64, f64) = (0.9238795325112867, 0.3826834323650898);

/// The values of one butterfly, wherever they lie.
pub trait ButterflyInput<V> {
    fn get(&self, index: usize) -> Pair<V>;
}

pub trait ButterflyOutput<V> {
    fn set(&mut self, index: usize, value: Pair<V>);
}

impl<V: Vector, const N: usize> ButterflyInput<V> for [Pair<V>; N] {
    #[inline(always)]
    fn get(&self, index: usize) -> Pair<V> {
        self[index]
    }
}

impl<V: Vector, const N: usize> ButterflyOutput<V> for [Pair<V>; N] {
    #[inline(always)]
    fn set(&mut self, index: usize, value: Pair<V>) {
        self[index] = value;
    }
}

#[inline(always)]
pub fn butterfly<V: Vector, const R: usize>(x: &impl ButterflyInput<V>, y: &mut impl ButterflyOutput<V>) {
    if const { R == 1 } {
        y.set(0, x.get(0));
    } else if const { R == 2 } {
        let (a, b) = (x.get(0), x.get(1));
        set_all(y, [0, 1], [a + b, a - b]);
    } else if const { R == 4 } {
        set_all(y, [0, 1, 2, 3], four_of(x, [0, 1, 2, 3]));
    } else if const { R == 6 } {
        twice_odd::<V, 3>(x, y);
    } else if const { R == 8 } {
        eight(x, y);
    } else if const { R == 10 } {
        twice_odd::<V, 5>(x, y);
    } else if const { R == 12 } {
        twelve(x, y);
    } else if const { R == 16 } {
        sixteen(x, y);
    } else {
        odd::<V, R>(x, y);
    }
}

#[inline(always)]
fn set_all<V: Vector, const N: usize>(y: &mut impl ButterflyOutput<V>, indices: [usize; N], values: [Pair<V>; N]) {
    unrolled!(i in 0..N, { y.set(indices[i], values[i]) });
}

#[inline(always)]
fn four<V: Vector>(a: Pair<V>, b: Pair<V>, c: Pair<V>, d: Pair<V>) -> [Pair<V>; 4] {
    let (even, near, odd, far) = (a + c, a - c, b + d, b - d);
    [even + odd, near.sub_turned(far), even - odd, near.add_turned(far)]
}

#[inline(always)]
fn four_of<V: Vector>(x: &impl ButterflyInput<V>, [a, b, c, d]: [usize; 4]) -> [Pair<V>; 4] {
    four(x.get(a), x.get(b), x.get(c), x.get(d))
}

#[inline(always)]
fn eight<V: Vector>(x: &impl ButterflyInput<V>, y: &mut impl ButterflyOutput<V>) {
    let (even, odd) = (four_of(x, [0, 2, 4, 6]), four_of(x, [1, 3, 5, 7]));
    set_all(y, [0, 4], [even[0] + odd[0], even[0] - odd[0]]);
    set_all(y, [2, 6], [even[2].sub_turned(odd[2]), even[2].add_turned(odd[2])]);
    let root = even[0].constant(FRAC_1_SQRT_2);
    let (first, third) = (odd[1].sub_turned(odd[1]), odd[3].add_turned(odd[3]));
    set_all(y, [1, 5], [even[1].add_scaled(first, root), even[1].sub_scaled(first, root)]);
    set_all(y, [3, 7], [even[3].sub_scaled(third, root), even[3].add_scaled(third, root)]);
}

#[inline(always)]
fn sixteen<V: Vector>(x: &impl ButterflyInput<V>, y: &mut impl ButterflyOutput<V>) {
    let (a, b) = (four_of(x, [0, 4, 8, 12]), four_of(x, [1, 5, 9, 13]));
    let (c, d) = (four_of(x, [2, 6, 10, 14]), four_of(x, [3, 7, 11, 15]));
    set_all(y, [0, 4, 8, 12], four(a[0], b[0], c[0], d[0]));

    let ((cos, sin), any) = (SIXTEENTH, a[0]);
    let root = any.constant(FRAC_1_SQRT_2);
    let (first, third) = (b[2].sub_turned(b[2]), d[2].add_turned(d[2]));
    let (even, near, odd, far) = (a[2].sub_turned(c[2]), a[2].add_turned(c[2]), first - third, first + third);
    set_all(y, [2, 10], [even.add_scaled(odd, root), even.sub_scaled(odd, root)]);
    let far = far.scaled(root);
    set_all(y, [6, 14], [near.sub_turned(far), near.add_turned(far)]);

    let once = Pair { re: any.constant(cos), im: any.constant(-sin) };
    let thrice = Pair { re: any.constant(sin), im: any.constant(-cos) };
    set_all(y, [1, 5, 9, 13], four(a[1], b[1] * once, c[1].sub_turned(c[1]).scaled(root), d[1] * thrice));
    // The last two twiddles are the negatives of these.
    let (b, c, d) = (b[3] * thrice, c[3].add_turned(c[3]).scaled(root), d[3] * once);
    let (even, near, odd, far) = (a[3] - c, a[3] + c, b - d, b + d);
    set_all(y, [3, 7, 11, 15], [even + odd, near.sub_turned(far), even - odd, near.add_turned(far)]);
}

/// Sums of mirror images meet the cosines, and their differences the sines.
#[inline(always)]
fn odd<V: Vector, const P: usize>(x: &impl ButterflyInput<V>, y: &mut impl ButterflyOutput<V>) {
    let first = x.get(0);
    let (mut total, mut sums, mut differences) = (first, [first; P], [first; P]);
    unrolled!(j in 0..P / 2, {
        let (a, b) = (x.get(j + 1), x.get(P - 1 - j));
        (sums[j], differences[j]) = (a + b, a - b);
        total = total + sums[j];
    });
    y.set(0, total);
    unrolled!(k in 0..P / 2, {
        let (cos, sin) = root(k + 1, P);
        let mut even = first.add_scaled(sums[0], first.constant(cos));
        let mut odd = differences[0].scaled(first.constant(sin));
        for j in 1..P / 2 {
            let (cos, sin) = root((j + 1) * (k + 1) % P, P);
            even = even.add_scaled(sums[j], first.constant(cos));
            odd = odd.add_scaled(differences[j], first.constant(sin));
        }
        set_all(y, [k + 1, P - 1 - k], [even.sub_turned(odd), even.add_turned(odd)]);
    });
}

/// Cosine and sine of 2πk/p, for k below p.
#[inline(always)]
fn root(k: usize, p: usize) -> (f64, f64) {
    let circle: &[_] = match p {
        3 => &THIRDS,
        5 => &FIFTHS,
        7 => &SEVENTHS,
        9 => &NINTHS,
        11 => &ELEVENTHS,
        _ => &THIRTEENTHS,
    };
    match k {
        0 => (1.0, 0.0),
        _ if 2 * k < p => circle[k - 1],
        _ => (circle[p - k - 1].0, -circle[p - k - 1].1),
    }
}

/// The factors 2 and P are coprime, so no twiddles stand between them.
#[inline(always)]
fn twice_odd<V: Vector, const P: usize>(x: &impl ButterflyInput<V>, y: &mut impl ButterflyOutput<V>) {
    let (mut sums, mut differences) = ([x.get(0); P], [x.get(0); P]);
    unrolled!(j in 0..P, {
        let (a, b) = (x.get(2 * j), x.get((2 * j + P) % (2 * P)));
        (sums[j], differences[j]) = (a + b, a - b);
    });
    let mut results = sums;
    odd::<V, P>(&sums, &mut results);
    unrolled!(k in 0..P, { y.set(k + k % 2 * P, results[k]) });
    odd::<V, P>(&differences, &mut results);
    unrolled!(k in 0..P, { y.set(k + (k + 1) % 2 * P, results[k]) });
}

/// So are 4 and 3.
#[inline(always)]
fn twelve<V: Vector>(x: &impl ButterflyInput<V>, y: &mut impl ButterflyOutput<V>) {
    let (a, b, c) = (four_of(x, [0, 3, 6, 9]), four_of(x, [4, 7, 10, 1]), four_of(x, [8, 11, 2, 5]));
    unrolled!(k in 0..4, {
        let mut results = [a[k]; 3];
        odd::<V, 3>(&[a[k], b[k], c[k]], &mut results);
        set_all(y, [9 * k % 12, (9 * k + 4) % 12, (9 * k + 8) % 12], results);
    });
}
