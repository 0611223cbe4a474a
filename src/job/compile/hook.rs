//! What a step does to the values between two transforms, and what a job writes in place of an array.

use std::any::Any;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::geometry::Precision;
use crate::memory::{Block, Real};
use crate::store::Source;

/// One call of a hook. Every value is shown once, in some block, on some rank.
pub struct Visit<'a, 'b, T> {
    pub thread: usize,
    /// Its indices are global. Its axes may nest in any order, and it may be complex where the array is real.
    pub block: &'a mut Block<'b, T>,
    /// The hook's second array, with its axes nested in any order. It covers the block on each axis where the two
    /// arrays are equally long, and is whole on the others.
    pub operand: Option<&'a Block<'a, T>>,
    /// To add to. The job sums them over threads, ranks and resumed runs.
    pub sums: &'a mut [f64],
}

/// A hook with its tables made.
pub type Apply<T> = Box<dyn Fn(Visit<'_, '_, T>) + Send + Sync>;

/// Work on each value where it lies: a multiplier, or a sum. Until it is prepared it holds no tables, so that a
/// dry run of any size is quick.
pub trait Hook: 'static {
    /// What it does, for a dry run: `multiply by the transfer function`.
    fn describe(&self) -> String;

    /// The most memory that it takes once prepared, beside its operand and its sums.
    fn bytes(&self, _precision: Precision, _threads: usize) -> usize {
        0
    }

    /// How many sums it keeps.
    fn sums(&self) -> usize {
        0
    }

    /// About the root mean square of what it multiplies by, if its operand's is 1. Earlier rounding grows by as much.
    fn gain(&self) -> f64 {
        1.0
    }

    /// The same from its sums, where only the work itself can tell.
    fn measured_gain(&self, _sums: &[f64]) -> Option<f64> {
        None
    }

    /// What has gone wrong on this rank, in the blocks that it has been shown so far.
    fn failure(&self) -> Option<Error> {
        None
    }

    /// Whether it works on whole lines of the transform that follows it, however little of them a block holds.
    fn needs_whole_lines(&self) -> bool {
        false
    }

    fn prepare<T: Real>(&self, threads: usize) -> Result<Apply<T>>;
}

/// A [`Hook`] of any type, in a job whose precision is not settled yet.
pub(in crate::job) trait AnyHook {
    fn describe(&self) -> String;
    fn bytes(&self, precision: Precision, threads: usize) -> usize;
    fn sums(&self) -> usize;
    fn measured_gain(&self, sums: &[f64]) -> Option<f64>;
    fn failure(&self) -> Option<Error>;
    fn prepare_in(&self, precision: Precision, threads: usize) -> Result<Box<dyn Any>>;
}

impl<H: Hook> AnyHook for H {
    fn describe(&self) -> String {
        Hook::describe(self)
    }

    fn bytes(&self, precision: Precision, threads: usize) -> usize {
        Hook::bytes(self, precision, threads)
    }

    fn sums(&self) -> usize {
        Hook::sums(self)
    }

    fn measured_gain(&self, sums: &[f64]) -> Option<f64> {
        Hook::measured_gain(self, sums)
    }

    fn failure(&self) -> Option<Error> {
        Hook::failure(self)
    }

    fn prepare_in(&self, precision: Precision, threads: usize) -> Result<Box<dyn Any>> {
        Ok(match precision {
            Precision::Single => Box::new(self.prepare::<f32>(threads)?),
            Precision::Double => Box::new(self.prepare::<f64>(threads)?),
        })
    }
}

impl dyn AnyHook {
    pub(in crate::job) fn prepare<T: Real>(&self, threads: usize) -> Result<Apply<T>> {
        Ok(*self.prepare_in(T::PRECISION, threads)?.downcast().expect("it was prepared in this precision"))
    }
}

/// One call for the contents of a summary's file, on rank 0.
pub struct Rendering<'a> {
    /// 0 for the job's output. The extra files follow.
    pub file: usize,
    /// Of the job's last hook.
    pub sums: &'a [f64],
    /// If the summary needs it.
    pub result: Option<&'a Source>,
    /// Adds to the file's end.
    pub append: &'a mut dyn FnMut(&[u8]) -> Result<()>,
}

pub type Render = Box<dyn Fn(Rendering<'_>) -> Result<()>>;

/// From the last hook's sums to the root mean square of the values that they cover, and of those behind the weakest entry.
pub type Measure = Box<dyn Fn(&[f64]) -> [Option<f64>; 2]>;

/// The shape of a table, for the report: the most that it can be, or else as the last hook's sums have it.
pub type TableShape = Box<dyn Fn(Option<&[f64]>) -> Vec<usize>>;

/// The output of a job that publishes no array.
pub struct Summary {
    pub shape: TableShape,
    /// Written beside the job's output and under the same rules, such as a plot.
    pub extra_files: Vec<PathBuf>,
    /// The sums are not enough, so the job's result is kept in a hidden file until the summary is written.
    pub needs_result: bool,
    /// The most memory that rendering takes. The array is gone by then.
    pub bytes: usize,
    /// About the disk space of its files, where that matters.
    pub file_bytes: usize,
    pub levels: Measure,
    pub render: Render,
}
