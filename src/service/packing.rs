//! How many ranks a job gets, and which.
//!
//! The groups are all ranks, and the aligned blocks of each smaller power of two. They nest, so jobs that are placed
//! in decreasing size leave no gaps. On 6 ranks:
//!
//! ```text
//! [0 1 2 3 4 5]
//! [0 1 2 3]
//! [0 1][2 3][4 5]
//! [0][1][2][3][4][5]
//! ```

use std::cmp::Reverse;
use std::ops::Range;

use super::backlog::JobId;
use crate::error::Result;
use crate::job::{Mode, Outline};

/// A job that plans more than this on each rank is worth spreading further, even if it would fit.
const SMALL_BYTES: usize = 256 << 20;
const SMALL_VALUES: usize = SMALL_BYTES / 16;

/// The sizes of the groups, smallest first.
pub fn group_sizes(ranks: usize) -> impl Iterator<Item = usize> {
    (0..usize::BITS).map(|power| 1 << power).take_while(move |&size| size < ranks).chain([ranks])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    pub ranks: usize,
    pub bytes_per_rank: usize,
}

impl Need {
    /// The smallest of these groups on which the job is small, or else the largest that can run it.
    /// `plan` plans it for a number of ranks, and `memory` is what each has.
    pub fn of(sizes: &[usize], memory: usize, plan: impl Fn(usize) -> Result<Outline>) -> Result<Self> {
        let mut largest = None;
        for &size in sizes {
            match plan(size) {
                Ok(Outline { report, input_values, .. }) => {
                    let need = Self { ranks: size, bytes_per_rank: report.planned_bytes_per_rank };
                    // A conversion is streamed however small it is, and a long recording has a small spectrum.
                    let values = report.shape.iter().product::<usize>().max(input_values);
                    let is_short = report.mode == Mode::Streamed && values <= SMALL_VALUES;
                    if (report.mode == Mode::InMemory || is_short) && need.bytes_per_rank <= SMALL_BYTES.min(memory) {
                        return Ok(need);
                    }
                    largest = Some(Ok(need));
                }
                Err(error) if !matches!(largest, Some(Ok(_))) => largest = Some(Err(error)),
                Err(_) => {}
            }
        }
        largest.expect("there is a group of all ranks")
    }
}

/// A job that waits only for ranks.
#[derive(Clone, Copy, Debug)]
pub struct ReadyJob {
    pub id: JobId,
    /// Jobs that became ready together share a batch. EarlierFiles batches go first.
    pub batch: u64,
    pub need: Need,
}

/// First fit, decreasing by planned memory within each batch. `busy` has an pending for each rank.
///
/// The first job that finds no free group reserves the one with the fewest busy ranks. Those can only become fewer,
/// so no job starves. Groups are tried from the top, since rank 0 dispatches sooner when it has no job.
pub fn place(candidates: &mut [ReadyJob], mut busy: Vec<bool>) -> Vec<(JobId, Range<usize>)> {
    candidates.sort_by_key(|job| (job.batch, Reverse((job.need.ranks, job.need.bytes_per_rank)), job.id));
    let mut placed = Vec::new();
    // Once a size has found no group, no larger one will.
    let mut too_large = usize::MAX;
    for &ReadyJob { id, need: Need { ranks: size, .. }, .. } in &*candidates {
        if size >= too_large {
            continue;
        }
        let groups = (0..busy.len() / size).rev().map(|index| index * size..(index + 1) * size);
        let load = |group: &Range<usize>| busy[group.clone()].iter().filter(|&&busy| busy).count();
        let group = groups.min_by_key(load).expect("no job needs more ranks than there are");
        let is_free = load(&group) == 0;
        if is_free || too_large == usize::MAX {
            busy[group.clone()].fill(true);
        }
        if is_free {
            placed.push((id, group));
        } else {
            too_large = size;
        }
    }
    placed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidate(id: JobId, batch: u64, ranks: usize, bytes_per_rank: usize) -> ReadyJob {
        ReadyJob { id, batch, need: Need { ranks, bytes_per_rank } }
    }

    #[test]
    fn the_largest_jobs_are_placed_first_and_leave_no_gap() {
        let mut jobs = [candidate(1, 0, 1, 5), candidate(2, 0, 1, 9), candidate(3, 0, 4, 1), candidate(4, 0, 1, 7)];
        assert_eq!(place(&mut jobs, vec![false; 6]), [(3, 0..4), (2, 5..6), (4, 4..5)]);
    }

    #[test]
    fn later_jobs_use_only_ranks_that_the_first_waiting_one_cannot() {
        let mut jobs = [candidate(1, 0, 4, 1), candidate(2, 1, 1, 1), candidate(3, 1, 1, 1)];
        assert_eq!(place(&mut jobs, vec![false, true, false, false, true, false]), [(2, 5..6)]);
    }

    #[test]
    fn no_job_starves_under_an_endless_stream_of_others() {
        let mut random = fastrand::Rng::with_seed(8);
        for ranks in 1..=13 {
            let sizes: Vec<_> = group_sizes(ranks).collect();
            let (mut waiting, mut free_at) = (Vec::new(), vec![0; ranks]);
            // A job lasts up to 5 ticks, and two come in each. At worst they run one after another.
            for tick in 0..5 * 60 {
                for id in [2 * tick, 2 * tick + 1] {
                    let size = if random.u8(..4) == 0 { sizes[random.usize(..sizes.len())] } else { 1 };
                    waiting.push(candidate(id, tick, size, random.usize(..9)));
                }
                for (id, group) in place(&mut waiting, free_at.iter().map(|&end| end > tick).collect()) {
                    assert!(free_at[group.clone()].iter().all(|&end| end <= tick), "a rank has two jobs");
                    free_at[group].fill(tick + random.u64(1..=5));
                    waiting.retain(|job| job.id != id);
                }
            }
            assert!(waiting.iter().all(|job| job.id >= 58), "{ranks} ranks");
        }
    }
}
