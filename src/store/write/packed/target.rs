//! All that packing asks of a format.

use std::io;

use crate::error::Result;
use crate::geometry::Region;

/// The hidden file or folder that will get the output's name.
pub const ROLE: &str = "packed";

/// A chunk is named by its box. What has not been published is cleared away when this is dropped.
pub trait ChunkTarget {
    /// Collective: the places of this rank's chunks in a step, given their stored lengths.
    fn place(&mut self, step: usize, lens: &[usize]) -> Result<Vec<usize>>;

    /// Local.
    fn write(&mut self, chunk: &Region, place: usize, bytes: &[u8]) -> io::Result<()>;

    /// Local: reads what an earlier run wrote, which will be synced as if this one had.
    fn read(&mut self, chunk: &Region, place: usize, bytes: &mut [u8]) -> io::Result<()>;

    /// Local.
    fn sync(&mut self) -> io::Result<()>;

    /// Leaves all that is written for a later run.
    fn suspend(&mut self) {}

    /// Collective, once all ranks have synced.
    fn publish(&mut self) -> Result<()>;
}
