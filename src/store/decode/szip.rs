//! HDF5's szip: the adaptive Rice coding of CCSDS 121.0-B, a scanline at a time.
//!
//! A scanline is padded to whole blocks. Each block opens with the number of its coding option. With prediction, the
//! first sample of a scanline stands as it is, and the others are folded differences from the one before.

/// The bits of HDF5's option mask.
const BIG_ENDIAN: u32 = 16;
const PREDICTED: u32 = 32;
const LARGEST_BLOCK: u32 = 64;
const LONGEST_SCANLINE: u32 = 1 << 16;
/// A run of zero blocks of this length stands for one to the end of the segment.
const TO_SEGMENT_END: usize = 5;
const SEGMENT_BLOCKS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Szip {
    options: u32,
    /// In samples, as is the next.
    block: usize,
    scanline: usize,
    sample_bits: u32,
    /// Values of 32 and 64 bits are shuffled into this many planes, whose samples are bytes.
    pub planes: usize,
}

struct Bits<'a> {
    bytes: &'a [u8],
    /// The next bits, from the highest down, and then zeros.
    window: u64,
    count: u32,
}

impl Bits<'_> {
    fn refill(&mut self) {
        while self.count <= 48
            && let Some(&byte) = self.bytes.split_off_first()
        {
            self.window |= u64::from(byte) << (56 - self.count);
            self.count += 8;
        }
    }

    /// Of up to 32 bits.
    fn number(&mut self, bits: u32) -> Option<u64> {
        self.refill();
        self.count = self.count.checked_sub(bits)?;
        let number = self.window.unbounded_shr(64 - bits);
        self.window <<= bits;
        Some(number)
    }

    /// The zeros before the next one.
    fn unary(&mut self) -> Option<u64> {
        let mut zeros = 0;
        while self.window == 0 {
            zeros += u64::from(std::mem::take(&mut self.count));
            self.bytes.first()?;
            self.refill();
        }
        let more = self.window.leading_zeros();
        self.window <<= more + 1;
        self.count -= more + 1;
        Some(zeros + u64::from(more))
    }
}

impl Szip {
    /// From the filter's parameters, if they are possible ones.
    pub fn new(parameters: &[u32]) -> Option<Self> {
        let &[options, block @ 2..=LARGEST_BLOCK, bits @ (1..=32 | 64), scanline @ 1..=LONGEST_SCANLINE] = parameters
        else {
            return None;
        };
        let (sample_bits, planes) = if bits >= 32 { (8, bits as usize / 8) } else { (bits, 1) };
        (block % 2 == 0).then_some(Self {
            options,
            block: block as usize,
            scanline: scanline as usize,
            sample_bits,
            planes,
        })
    }

    /// Gives the decoded length, or nothing if the data is corrupt.
    pub fn decode(&self, packed: &[u8], plain: &mut [u8]) -> Option<usize> {
        let (len, bytes) = packed.split_first_chunk()?;
        let plain = plain.get_mut(..u32::from_le_bytes(*len) as usize)?;
        let sample_bytes = self.sample_bits.div_ceil(8).next_power_of_two() as usize;
        if plain.len() % sample_bytes != 0 {
            return None;
        }
        let (mut bits, mut samples) = (Bits { bytes, window: 0, count: 0 }, Vec::new());
        for line in plain.chunks_mut(self.scanline * sample_bytes) {
            samples.clear();
            while samples.len() < line.len() / sample_bytes {
                self.read_block(&mut bits, &mut samples)?;
            }
            if samples.iter().any(|sample| sample >> self.sample_bits != 0) {
                return None;
            }
            if self.options & PREDICTED != 0 {
                self.unfold(&mut samples);
            }
            for (place, sample) in line.chunks_exact_mut(sample_bytes).zip(&samples) {
                place.iter_mut().zip(sample.to_le_bytes()).for_each(|(to, from)| *to = from);
                if self.options & BIG_ENDIAN != 0 {
                    place.reverse();
                }
            }
        }
        Some(plain.len())
    }

    /// Adds the next block of a scanline to its samples, or a run of zero blocks.
    fn read_block(&self, bits: &mut Bits<'_>, samples: &mut Vec<u64>) -> Option<()> {
        let option_bits = self.sample_bits.next_power_of_two().ilog2().max(3);
        let (option, done) = (bits.number(option_bits)? as u32, samples.len() / self.block);
        let is_paired = option == 0 && bits.number(1)? == 1;
        if done == 0 && self.options & PREDICTED != 0 {
            samples.push(bits.number(self.sample_bits)?);
        }
        let (first, end) = (samples.len(), (done + 1) * self.block);
        match option {
            // Each pair (a, b) is one number, (a + b)(a + b + 1) / 2 + b.
            0 if is_paired => {
                while samples.len() < end {
                    let number = bits.unary()?;
                    let sum = ((8 * number + 1).isqrt() - 1) / 2;
                    let second = number - sum * (sum + 1) / 2;
                    samples.extend_from_slice(&[sum - second, second][samples.len() % 2..]);
                }
            }
            0 => {
                let left = self.scanline.div_ceil(self.block) - done;
                let blocks = match bits.unary()? as usize + 1 {
                    TO_SEGMENT_END => left.min(SEGMENT_BLOCKS - done % SEGMENT_BLOCKS),
                    run => run - usize::from(run > TO_SEGMENT_END),
                };
                left.checked_sub(blocks)?;
                samples.resize((done + blocks) * self.block, 0);
            }
            uncoded if uncoded == (1 << option_bits) - 1 => {
                (first..end).try_for_each(|_| bits.number(self.sample_bits).map(|sample| samples.push(sample)))?;
            }
            // The high parts of all samples in unary, and then their low bits.
            _ => {
                let low_bits = option - 1;
                (first..end).try_for_each(|_| bits.unary().map(|high| samples.push(high << low_bits)))?;
                samples[first..].iter_mut().try_for_each(|sample| bits.number(low_bits).map(|low| *sample |= low))?;
            }
        }
        Some(())
    }

    /// Differences count 0, -1, 1, -2, ... while both signs stay in range, and then go on in the sign that does.
    fn unfold(&self, samples: &mut [u64]) {
        let (largest, mut last) = ((1 << self.sample_bits) - 1, samples[0]);
        for sample in &mut samples[1..] {
            let room = last.min(largest - last);
            last = match *sample {
                folded if folded > 2 * room && room == last => folded,
                folded if folded > 2 * room => largest - folded,
                folded if folded % 2 == 0 => last + folded / 2,
                folded => last - folded.div_ceil(2),
            };
            *sample = last;
        }
    }
}
