//! Writing through the caches or past them, and choosing between the two by the clock.
//!
//! To overwrite a line, a core takes it back from the one that read it last. Between cores that share a cache that is
//! quick. Between dies or sockets it is five to ten times slower than writing past the caches, which in run is twice
//! as slow between neighbours. Where ranks run is not known, and on a virtual machine it changes.

use std::time::Instant;

use crate::simd::{end_streaming, stream};

/// One run in this many tries the way that has been the slower.
const TRIAL_PERIOD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stores {
    Cached,
    Streaming,
}

impl Stores {
    /// # Safety
    /// As [`std::ptr::copy_nonoverlapping`]. [`settle`](Self::settle) comes before any other use of the target.
    #[inline]
    pub unsafe fn copy<T>(self, from: *const T, to: *mut T, count: usize) {
        if self == Self::Streaming && align_of::<T>() >= 4 {
            // SAFETY: the caller's promise; such values are whole, aligned words.
            return unsafe { stream(from.cast(), to.cast(), count * size_of::<T>() / 4) };
        }
        // SAFETY: the caller's promise.
        unsafe { std::ptr::copy_nonoverlapping(from, to, count) }
    }

    /// Puts this thread's copies in order with what follows them.
    #[inline]
    pub fn settle(self) {
        if self == Self::Streaming {
            end_streaming();
        }
    }
}

/// Times runs of like work with both kinds of stores, and keeps to the faster.
pub struct StoreRace {
    /// How many times as fast streaming must be.
    handicap: f64,
    runs: usize,
    /// Of each kind, the last two times. The shorter counts, so that one interruption decides nothing.
    seconds: [[f64; 2]; 2],
}

impl StoreRace {
    /// For values that a peer reads at once, and has to fetch from memory if they were streamed.
    pub fn for_a_peer() -> Self {
        Self { handicap: 2.0, ..Self::for_later() }
    }

    /// For values that nobody reads soon.
    pub fn for_later() -> Self {
        Self { handicap: 1.0, runs: 0, seconds: [[0.0; 2], [f64::INFINITY; 2]] }
    }

    pub fn run(&mut self, work: impl FnOnce(Stores)) {
        let (stores, began) = (self.next(), Instant::now());
        work(stores);
        self.enter(stores, began.elapsed().as_secs_f64());
    }

    fn next(&self) -> Stores {
        let [cached, streaming] = self.seconds.map(|[last, earlier]| last.min(earlier));
        let is_trial = self.runs % TRIAL_PERIOD == 3;
        if (cached > self.handicap * streaming) != is_trial { Stores::Streaming } else { Stores::Cached }
    }

    fn enter(&mut self, stores: Stores, seconds: f64) {
        let times = &mut self.seconds[stores as usize];
        (*times, self.runs) = ([seconds, times[0]], self.runs + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_streamed_copy_moves_its_values_and_no_others_at_any_alignment() {
        let source: Vec<f32> = (1..=40).map(|value| value as f32).collect();
        for (start, count) in (0..8).flat_map(|start| (0..24).map(move |count| (start, count))) {
            let (mut found, mut expected) = ([0f32; 40], [0f32; 40]);
            expected[start..][..count].copy_from_slice(&source[1..][..count]);
            // SAFETY: both hold `count` values from there on.
            unsafe { Stores::Streaming.copy(source[1..].as_ptr(), found[start..].as_mut_ptr(), count) };
            Stores::Streaming.settle();
            assert_eq!(found, expected);
        }
    }

    #[test]
    fn the_race_follows_a_rank_that_moves_away_and_back() {
        let mut race = StoreRace::for_a_peer();
        let mut streamed_runs = |cached_seconds: &dyn Fn(usize) -> f64| {
            let streams = |&run: &usize| {
                let stores = race.next();
                race.enter(stores, if stores == Stores::Cached { cached_seconds(run) } else { 15.0 });
                stores == Stores::Streaming
            };
            (0..320).filter(streams).count()
        };
        assert_eq!(streamed_runs(&|run| if run % 7 == 0 { 500.0 } else { 10.0 }), 10);
        assert!(streamed_runs(&|_| 80.0) > 300);
        assert!(streamed_runs(&|_| 10.0) < 20);
    }
}
