//! A checksum of some of a file's bytes that does not depend on the pieces, or the order, in which they come.
//!
//! So ranks and threads sum what they write while it is in cache, a few numbers stand for a file of any size, and a
//! later run may read it back in its own way. CRC-32 allows that, which a hash would not. As polynomials modulo its
//! generator, crc(A‖B) = crc(A)·x^(8|B|) + crc(B). So the sum of crc(piece)·x^(−8·end) over pieces that end at the
//! offsets `end` is the same wherever they are cut. Adding is XOR.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// Polynomials have x⁰ in the highest bit, as in CRC-32.
const GENERATOR: u32 = 0xedb8_8320;
const ONE: u32 = 1 << 31;
/// The generator is primitive, so x to this power is one.
const PERIOD: usize = u32::MAX as usize;
/// Files are read back in pieces of this size.
const READ_BYTES: usize = 256 << 10;

fn product(first: u32, mut second: u32) -> u32 {
    let mut sum = 0;
    for bit in (0..32).rev() {
        sum ^= (first >> bit & 1) * second;
        second = (second >> 1) ^ ((second & 1) * GENERATOR);
    }
    sum
}

/// x^(8·bytes).
fn shift(bytes: usize) -> u32 {
    let x_to_the_8 = ONE >> 8;
    (0..usize::BITS - bytes.leading_zeros()).rev().fold(ONE, |power, bit| {
        let square = product(power, power);
        if bytes >> bit & 1 == 1 { product(square, x_to_the_8) } else { square }
    })
}

#[derive(Default)]
pub struct Checksum {
    /// Times x^(8·end), so that a piece costs one product.
    sum: u32,
    end: usize,
    /// The last distance between two ends and its shift: the runs of a box are evenly spaced.
    step: Option<(usize, u32)>,
}

impl Checksum {
    /// Adds bytes that lie at this offset.
    pub fn add(&mut self, at: usize, bytes: &[u8]) {
        let end = (at + bytes.len()) % PERIOD;
        let distance = (end + PERIOD - self.end) % PERIOD;
        let factor = match self.step {
            Some((known, factor)) if known == distance => factor,
            _ => shift(distance),
        };
        let sum = product(self.sum, factor) ^ libdeflater::crc32(bytes);
        *self = Self { sum, end, step: Some((distance, factor)) };
    }

    /// Adds what a file holds in a range.
    pub fn read(&mut self, file: &File, range: Range<usize>) -> io::Result<()> {
        let mut buffer = vec![0; range.len().min(READ_BYTES)];
        for at in range.clone().step_by(READ_BYTES) {
            let piece = &mut buffer[..READ_BYTES.min(range.end - at)];
            file.read_exact_at(piece, at as u64)?;
            self.add(at, piece);
        }
        Ok(())
    }

    /// The sum of what was added since the last call.
    pub fn take(&mut self) -> u32 {
        product(std::mem::take(&mut self.sum), shift(PERIOD - self.end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(pieces: &[(usize, &[u8])]) -> u32 {
        let mut checksum = Checksum::default();
        pieces.iter().for_each(|(at, bytes)| checksum.add(*at, bytes));
        checksum.take()
    }

    #[test]
    fn the_place_of_each_byte_counts_and_the_cuts_do_not() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let bytes: Vec<u8> = (0..600).map(|_| random.u8(..)).collect();
            let (at, cut) = (random.usize(..1 << 50), random.usize(1..300));
            let (whole, (head, tail)) = (of(&[(at, &bytes)]), bytes.split_at(cut));
            let mut pieces: Vec<_> = (at..).step_by(cut).zip(bytes.chunks(cut)).collect();
            random.shuffle(&mut pieces);
            assert_eq!(of(&pieces), whole);
            assert_eq!(of(&[(at, head)]) ^ of(&[(at + cut, tail)]), whole);
            assert_ne!(of(&[(at, tail), (at + tail.len(), head)]), whole);
            assert_ne!(of(&[(at + 4096, &bytes)]), whole);
        }
    }
}
