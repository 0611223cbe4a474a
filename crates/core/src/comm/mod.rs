//! The only MPI: messages, agreement and a shared file, each also over threads.
//!
//! Ranks as threads serve the tests, and a process that no launcher started.

mod agree;
mod file;
pub mod guest;
mod launch;
mod launcher;
mod mailbox;
mod over_mpi;
mod over_threads;

use std::path::Path;
use std::rc::Rc;

use bytemuck::Pod;

pub use agree::fingerprint;
pub use file::SharedFile;
pub use launch::{World, mpi_version};
pub use launcher::{launcher_has_terminal, speak_for_all, srun_plugin};
pub use mailbox::Mailbox;
pub use mpi;
pub use mpi::traits::Communicator;
pub use over_threads::on_threads;

use crate::error::Result;

/// Transfers are posted on a channel and awaited by channel. On one channel, two ranks' messages arrive in order.
pub const CHANNELS: usize = 8;

/// No call of MPI moves more than this, since its counts are 32-bit.
const LARGEST_MESSAGE: usize = 1 << 30;

enum Transfer {
    Send(*const u8),
    Receive(*mut u8),
}

/// What differs between MPI and threads.
trait Transport {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    fn largest_message(&self) -> usize;
    /// Makes room for this many open transfers on each channel.
    fn reserve(&self, transfers: usize);
    /// # Safety
    /// As [`Comm::send`] and [`Comm::receive`]; `bytes` is at most the largest message.
    unsafe fn post(&self, channel: usize, peer: usize, transfer: Transfer, bytes: usize);
    fn poll(&self);
    fn wait(&self, channel: usize);
    /// Whether `wait` would return at once.
    fn is_done(&self, channel: usize) -> bool;
    /// The sender and the size of a message to this rank for which no receive is posted.
    fn arrival(&self, channel: usize) -> Option<(usize, usize)>;
    fn max(&self, values: &mut [u64]);
    fn sum(&self, values: &mut [f64]);
    fn broadcast(&self, root: usize, bytes: &mut [u8]);
    fn split(&self, colour: usize) -> Comm;
    fn node(&self) -> Comm;
    fn open(&self, path: &Path, expected_bytes: usize) -> Result<Box<dyn file::Handle>>;
}

/// A group of ranks. Clones are the same group. Methods are collective unless they name a peer.
#[derive(Clone)]
#[doc(hidden)]
pub struct Comm(Rc<dyn Transport>);

impl Comm {
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// Lets messages of `bytes` to and from `peers` peers be open on each channel without allocating. Local.
    pub fn reserve(&self, peers: usize, bytes: usize) {
        self.0.reserve(2 * peers * bytes.div_ceil(self.0.largest_message()));
    }

    /// Starts sending. The peer receives exactly as many values; none at all need no message.
    ///
    /// # Safety
    /// `values` stays alive and unchanged until [`wait`](Self::wait) on this channel returns.
    pub unsafe fn send<T: Pod>(&self, channel: usize, peer: usize, values: &[T]) {
        for piece in bytemuck::cast_slice::<T, u8>(values).chunks(self.0.largest_message()) {
            // SAFETY: the caller's promise.
            unsafe { self.0.post(channel, peer, Transfer::Send(piece.as_ptr()), piece.len()) };
        }
    }

    /// Starts receiving.
    ///
    /// # Safety
    /// `values` stays alive, and is neither read nor written, until [`wait`](Self::wait) on this channel returns.
    pub unsafe fn receive<T: Pod>(&self, channel: usize, peer: usize, values: &mut [T]) {
        for piece in bytemuck::cast_slice_mut::<T, u8>(values).chunks_mut(self.0.largest_message()) {
            // SAFETY: the caller's promise.
            unsafe { self.0.post(channel, peer, Transfer::Receive(piece.as_mut_ptr()), piece.len()) };
        }
    }

    /// Lets open transfers move on, which under MPI they do not by themselves. Local.
    pub fn poll(&self) {
        self.0.poll();
    }

    /// Polls, and says whether all of a channel's transfers have ended.
    pub fn is_done(&self, channel: usize) -> bool {
        self.0.is_done(channel)
    }

    /// Returns when all that this rank posted on the channel is done.
    pub fn wait(&self, channel: usize) {
        self.0.wait(channel);
    }

    /// Sends to one peer while receiving from another. Either may be this rank, if both are.
    pub fn send_receive<T: Pod>(&self, to: usize, outgoing: &[T], from: usize, incoming: &mut [T]) {
        // SAFETY: both slices stay borrowed until the wait has returned.
        unsafe {
            self.receive(CHANNELS - 1, from, incoming);
            self.send(CHANNELS - 1, to, outgoing);
        }
        self.wait(CHANNELS - 1);
    }

    /// Replaces each value by its largest over the ranks.
    pub fn max(&self, values: &mut [u64]) {
        values.chunks_mut(LARGEST_MESSAGE / 8).for_each(|piece| self.0.max(piece));
    }

    /// The largest of the ranks' values.
    pub fn largest(&self, value: usize) -> usize {
        let mut values = [value as u64];
        self.max(&mut values);
        values[0] as usize
    }

    /// The smallest of the ranks' values.
    pub fn smallest(&self, value: usize) -> usize {
        !self.largest(!value)
    }

    /// Replaces each value by its sum over the ranks.
    pub fn sum(&self, values: &mut [f64]) {
        values.chunks_mut(LARGEST_MESSAGE / 8).for_each(|piece| self.0.sum(piece));
    }

    pub fn barrier(&self) {
        self.max(&mut [0]);
    }

    /// Gives every rank the root's values.
    pub fn broadcast<T: Pod>(&self, root: usize, values: &mut [T]) {
        bytemuck::cast_slice_mut::<T, u8>(values)
            .chunks_mut(LARGEST_MESSAGE)
            .for_each(|piece| self.0.broadcast(root, piece));
    }

    /// The ranks that give the same colour, in their present order.
    pub fn split(&self, colour: usize) -> Self {
        self.0.split(colour)
    }

    /// The ranks that share this one's memory.
    pub fn node(&self) -> Self {
        self.0.node()
    }
}
