//! Memory and traffic, told beforehand.

use std::fmt;

use super::Spec;
use crate::error::Result;
use crate::geometry::{Bytes, Domain, Precision};
use crate::machine::Machine;
use crate::memory::Real;
use crate::plan::Direction;

/// What a plan would take on a number of ranks of one thread each. It prints as the plan's steps with these figures.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The process grid: one number for slabs, two for pencils.
    pub grid: Vec<usize>,
    /// What each array takes on a rank.
    pub array_bytes_per_rank: usize,
    /// One array, and the tables and buffers for `forward` and `inverse`. The program and its MPI come on top.
    pub bytes_per_rank: usize,
    /// The all-to-all exchanges in one transform.
    pub exchanges: usize,
    /// What all ranks together send to other ranks in one transform.
    pub bytes_sent: usize,
    steps: String,
}

impl Spec {
    /// What `Context::plan` would take on `ranks` ranks. Needs no MPI, and hardly any memory.
    ///
    /// ```
    /// # mod vastfft { pub use vastfft_core::{error::Error, library::Spec}; }
    /// let estimate = vastfft::Spec::new(&[4096, 4096, 4096]).estimate::<f32>(512)?;
    /// assert!(estimate.bytes_per_rank < 1_200_000_000);
    /// println!("{estimate}");
    /// # Ok::<(), vastfft::Error>(())
    /// ```
    pub fn estimate<T: Real>(&self, ranks: usize) -> Result<Estimate> {
        self.estimate_for(Domain::Complex, T::PRECISION, ranks)
    }

    /// The same for `Context::plan_real`.
    pub fn estimate_real<T: Real>(&self, ranks: usize) -> Result<Estimate> {
        self.estimate_for(Domain::Real, T::PRECISION, ranks)
    }

    #[doc(hidden)]
    pub fn estimate_for(&self, domain: Domain, precision: Precision, ranks: usize) -> Result<Estimate> {
        let forward = self.schedule(domain, precision, Machine::new(ranks, 1))?;
        Ok(Estimate {
            grid: forward.grid(),
            array_bytes_per_rank: forward.array_bytes(),
            bytes_per_rank: forward.array_bytes() + forward.working_bytes_with(Direction::Inverse),
            exchanges: forward.exchanges(),
            bytes_sent: forward.bytes_sent(),
            steps: forward.to_string(),
        })
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [all, array, sent] = [self.bytes_per_rank, self.array_bytes_per_rank, self.bytes_sent].map(Bytes);
        write!(f, "{}\n{all} per rank, of which {array} is the array; {sent} sent by all ranks together", self.steps)
    }
}
