//! Which stages a DFT of some length is made of.

use super::stages::LARGEST_PRIME;

/// The radices that any stage can have, each with about the instructions that one value takes through it.
const RADICES: [(usize, usize); 10] =
    [(12, 22), (10, 22), (9, 24), (8, 19), (7, 22), (6, 19), (5, 20), (4, 17), (3, 18), (2, 16)];
/// Only the first stage can have this one. A later one's rows would be too many for one set of the nearest cache.
const LARGEST: (usize, usize) = (16, 26);

/// Whether the length has no prime factor over [`LARGEST_PRIME`].
pub fn has_stages(len: usize) -> bool {
    let mut rest = len >> len.trailing_zeros();
    for odd in (3..=LARGEST_PRIME).step_by(2) {
        while rest >= odd && rest.is_multiple_of(odd) {
            rest /= odd;
        }
    }
    rest == 1
}

/// Whether the last stage can have this radix.
pub fn can_end(radix: usize) -> bool {
    RADICES.iter().any(|known| known.0 == radix)
}

/// The radices from the first stage to the last, for a length that [`has_stages`].
pub fn radices(len: usize) -> Vec<usize> {
    let (smooth, primes) = without_large_primes(len);
    // The first stage has no twiddles, which spares the largest radix the most.
    let mut chosen = vec![best_start(smooth).1];
    let mut rest = smooth / chosen[0];
    chosen.extend(primes);
    while rest > 1 {
        let (_, radix) = cheapest(rest, &RADICES).expect("the length has stages");
        chosen.push(radix);
        rest /= radix;
    }
    chosen
}

/// About the instructions that one value takes through those stages.
pub fn cost(len: usize) -> usize {
    let (smooth, primes) = without_large_primes(len);
    best_start(smooth).0 + primes.iter().map(|prime| 8 + 2 * prime).sum::<usize>()
}

/// The part of `len` that has no prime factor over 7, and its other prime factors.
fn without_large_primes(mut len: usize) -> (usize, Vec<usize>) {
    let mut primes = Vec::new();
    for prime in (11..=LARGEST_PRIME).step_by(2).filter(|odd| [3, 5, 7].iter().all(|small| odd % small != 0)) {
        while len.is_multiple_of(prime) {
            primes.push(prime);
            len /= prime;
        }
    }
    (len, primes)
}

/// The cost of the best stages for a length with no prime factor over 7, and the first one's radix.
fn best_start(len: usize) -> (usize, usize) {
    let best = |len: usize| cheapest(len, &RADICES).expect("the length has stages");
    let (radix, cost) = LARGEST;
    if len.is_multiple_of(radix) { best(len).min((cost + best(len / radix).0, radix)) } else { best(len) }
}

/// The same, in descending radices from those `allowed`.
fn cheapest(len: usize, allowed: &[(usize, usize)]) -> Option<(usize, usize)> {
    if len == 1 {
        return Some((0, 1));
    }
    let ways = allowed.iter().enumerate().filter(|(_, radix)| len.is_multiple_of(radix.0));
    ways.filter_map(|(index, &(radix, cost))| Some((cost + cheapest(len / radix, &allowed[index..])?.0, radix))).min()
}
