//! The only MPI: messages and agreement, each also over threads; and memory that a node's ranks share.
//!
//! Ranks as threads serve the tests, and a process that no launcher started.

mod agree;
pub mod guest;
mod launch;
mod launcher;
mod nodes;
mod other_mpi;
mod over_mpi;
mod over_threads;
mod roll;
mod shared;

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use bytemuck::Pod;

pub use agree::fingerprint;
pub use launch::World;
pub use launcher::{
    is_launched_after_first, is_launchers_child, launcher_has_terminal, mpi_version, ranks_on_node, speak_for_all,
    srun_plugin,
};
pub use mpi;
pub use mpi::traits::Communicator;
pub use other_mpi::{check_same_mpi, exit_if_mpi_is_displaced};
pub use over_threads::on_threads;
pub use roll::{Attendance, Roll};
pub use shared::{BufferName, SharedBuffers};

/// Transfers are posted on a channel and awaited by channel. Two ranks' messages arrive in order, whatever the channels.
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
    /// As [`Comm::post_send`] and [`Comm::post_receive`]; `bytes` is at most the largest message.
    unsafe fn post(&self, channel: usize, peer: usize, transfer: Transfer, bytes: usize);
    fn poll(&self);
    fn wait(&self, channel: usize);
    /// Whether `wait` would return at once.
    fn is_done(&self, channel: usize) -> bool;
    fn arrival(&self) -> Option<(usize, usize)>;
    /// # Safety
    /// As [`Comm::all_to_all`].
    unsafe fn all_to_all(&self, sends: &[*mut [u8]], receives: &[*mut [u8]]) {
        for (peer, (&send, &receive)) in sends.iter().zip(receives).enumerate() {
            // SAFETY: the caller's promise, which holds until the wait has returned.
            unsafe {
                self.post(0, peer, Transfer::Receive(receive.cast()), receive.len());
                self.post(0, peer, Transfer::Send(send.cast()), send.len());
            }
        }
        self.wait(0);
    }
    fn max(&self, values: &mut [u64]);
    fn sum(&self, values: &mut [f64]);
    fn broadcast(&self, root: usize, bytes: &mut [u8]);
    /// Ranks are ordered by their keys, and then as they are now.
    fn split(&self, colour: usize, key: usize) -> Comm;
    fn node(&self) -> Comm;
}

/// A group of ranks. Clones are the same group. Methods are collective unless they name a peer.
#[derive(Clone)]
#[doc(hidden)]
pub struct Comm {
    transport: Rc<dyn Transport>,
    shared: Rc<RefCell<Weak<SharedBuffers>>>,
}

impl Comm {
    fn new(transport: impl Transport + 'static) -> Self {
        Self { transport: Rc::new(transport), shared: Rc::default() }
    }

    pub fn rank(&self) -> usize {
        self.transport.rank()
    }

    pub fn size(&self) -> usize {
        self.transport.size()
    }

    /// Lets messages of `bytes` to and from `peers` peers be open on each channel without allocating. Local.
    pub fn reserve(&self, peers: usize, bytes: usize) {
        self.transport.reserve(2 * peers * bytes.div_ceil(self.transport.largest_message()));
    }

    /// # Safety
    /// `bytes` stays alive and unchanged until the channel's transfers have been awaited.
    pub(crate) unsafe fn post_send(&self, channel: usize, peer: usize, bytes: &[u8]) {
        for piece in bytes.chunks(self.transport.largest_message()) {
            // SAFETY: the caller's promise.
            unsafe { self.transport.post(channel, peer, Transfer::Send(piece.as_ptr()), piece.len()) };
        }
    }

    /// # Safety
    /// `bytes` stays alive, and is neither read nor written, until the channel's transfers have been awaited.
    pub(crate) unsafe fn post_receive(&self, channel: usize, peer: usize, bytes: &mut [u8]) {
        for piece in bytes.chunks_mut(self.transport.largest_message()) {
            // SAFETY: the caller's promise.
            unsafe { self.transport.post(channel, peer, Transfer::Receive(piece.as_mut_ptr()), piece.len()) };
        }
    }

    /// Starts sending a message of no bytes to a peer, and receiving one.
    pub(crate) fn post_signal(&self, channel: usize, peer: usize) {
        // SAFETY: no bytes are moved.
        unsafe {
            self.transport.post(channel, peer, Transfer::Receive(std::ptr::dangling_mut::<u64>().cast()), 0);
            self.transport.post(channel, peer, Transfer::Send(std::ptr::dangling::<u64>().cast()), 0);
        }
    }

    /// Sends to each rank and receives from each, and returns when that is done.
    ///
    /// # Safety
    /// All are live, disjoint runs of whole, aligned words. Those of either list that are not empty lie in one buffer.
    pub(crate) unsafe fn all_to_all(&self, sends: &[*mut [u8]], receives: &[*mut [u8]]) {
        // SAFETY: the caller's promise.
        unsafe { self.transport.all_to_all(sends, receives) }
    }

    pub(crate) fn poll_transfers(&self) {
        self.transport.poll();
    }

    /// Polls, and says whether all of a channel's transfers have ended.
    pub(crate) fn test_transfers(&self, channel: usize) -> bool {
        self.transport.is_done(channel)
    }

    pub(crate) fn await_transfers(&self, channel: usize) {
        self.transport.wait(channel);
    }

    /// The sender and the size of a message to this rank for which no receive is posted.
    pub(crate) fn arrival(&self) -> Option<(usize, usize)> {
        self.transport.arrival()
    }

    /// Replaces each value by its largest over the ranks.
    pub fn max(&self, values: &mut [u64]) {
        values.chunks_mut(LARGEST_MESSAGE / 8).for_each(|piece| self.transport.max(piece));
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
        values.chunks_mut(LARGEST_MESSAGE / 8).for_each(|piece| self.transport.sum(piece));
    }

    pub fn barrier(&self) {
        self.max(&mut [0]);
    }

    /// Gives every rank the root's values.
    pub fn broadcast<T: Pod>(&self, root: usize, values: &mut [T]) {
        bytemuck::cast_slice_mut::<T, u8>(values)
            .chunks_mut(LARGEST_MESSAGE)
            .for_each(|piece| self.transport.broadcast(root, piece));
    }

    /// The ranks that give the same colour, in their present order.
    pub fn split(&self, colour: usize) -> Self {
        self.transport.split(colour, 0)
    }

    /// The same ranks, each at its place in this list. Collective, unless they are there already.
    pub fn reordered(&self, places: &[usize]) -> Self {
        if places.is_sorted() { self.clone() } else { self.transport.split(0, places[self.rank()]) }
    }

    /// Each rank's values, one rank after another. All give as many.
    pub fn all_gathered(&self, values: &[u64]) -> Vec<u64> {
        let mut all = vec![0; self.size() * values.len()];
        all[self.rank() * values.len()..][..values.len()].copy_from_slice(values);
        self.max(&mut all);
        all
    }

    /// Replaces each number by its largest over the ranks, or by NaN if any is.
    pub fn max_of_numbers(&self, values: &mut [f64]) {
        const SIGN: u64 = 1 << 63;
        values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = value.abs());
        // As integers, the keys are in the order of the numbers.
        let keys: &mut [u64] = bytemuck::cast_slice_mut(values);
        keys.iter_mut().for_each(|bits| *bits = if *bits & SIGN == 0 { *bits | SIGN } else { !*bits });
        self.max(keys);
        keys.iter_mut().for_each(|key| *key = if *key & SIGN == 0 { !*key } else { *key & !SIGN });
    }

    /// The ranks that share this one's memory.
    pub fn node(&self) -> Self {
        self.transport.node()
    }
}
