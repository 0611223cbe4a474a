//! Ranks as threads of one process.
//!
//! A send ends only when its receive is posted, so a deadlock that MPI's eager sends would hide shows here. A rank
//! that waits for one that has ended panics, and so does a message whose two ends differ in size.

use std::cell::Cell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::{CHANNELS, Comm, LARGEST_MESSAGE, Transfer, Transport};

/// The channel of the collectives, apart from all that callers use.
const COLLECTIVE: usize = CHANNELS;

/// Half of a message, waiting for the other half.
struct Posted {
    channel: usize,
    sender: usize,
    transfer: Transfer,
    bytes: usize,
}

// SAFETY: the poster keeps the memory alive and leaves it alone until the transfer is done.
unsafe impl Send for Posted {}

struct Inbox {
    /// What waits to be matched among the messages to this rank, oldest first.
    posted: Vec<Posted>,
    open: [usize; CHANNELS + 1],
    /// The group that a split made for this rank.
    invitation: Option<Arc<ThreadRanks>>,
}

struct ThreadRanks {
    inboxes: Mutex<Vec<Inbox>>,
    changed: Vec<Condvar>,
    largest_message: usize,
    /// Ranks that have ended, and whether one of them panicked.
    ended: Mutex<(usize, bool)>,
}

impl ThreadRanks {
    fn new(size: usize, largest_message: usize) -> Arc<Self> {
        let inbox = || Inbox { posted: Vec::with_capacity(2 * size), open: [0; CHANNELS + 1], invitation: None };
        Arc::new(Self {
            inboxes: Mutex::new(std::iter::repeat_with(inbox).take(size).collect()),
            changed: std::iter::repeat_with(Condvar::new).take(size).collect(),
            largest_message,
            ended: Mutex::default(),
        })
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Inbox>> {
        self.inboxes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct ThreadRank {
    group: Arc<ThreadRanks>,
    rank: usize,
    reserved: Cell<usize>,
}

/// Runs `work` on `ranks` threads, and returns their results in rank order.
/// Messages are cut at `largest_message` bytes, so that tests reach on small arrays what happens past 1 GiB.
pub fn on_threads<V: Send>(ranks: usize, largest_message: Option<usize>, work: impl Fn(Comm) -> V + Sync) -> Vec<V> {
    let group = ThreadRanks::new(ranks, largest_message.unwrap_or(LARGEST_MESSAGE));
    std::thread::scope(|scope| {
        let (group, work) = (&group, &work);
        let threads: Vec<_> = (0..ranks).map(|rank| scope.spawn(move || work(join(Arc::clone(group), rank)))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

fn join(group: Arc<ThreadRanks>, rank: usize) -> Comm {
    Comm::new(ThreadRank { group, rank, reserved: Cell::new(0) })
}

impl Comm {
    /// A group of this process alone, without MPI.
    pub fn alone() -> Self {
        join(ThreadRanks::new(1, LARGEST_MESSAGE), 0)
    }
}

impl ThreadRank {
    fn transfer(&self, peer: usize, transfer: Transfer, bytes: usize) {
        // SAFETY: the callers pass memory that they hold until this returns, after the wait.
        unsafe { self.post(COLLECTIVE, peer, transfer, bytes) };
        self.wait(COLLECTIVE);
    }

    /// Rank 0 folds in the others' values in rank order, so the result does not depend on timing.
    fn reduce<V: bytemuck::Pod>(&self, values: &mut [V], fold: fn(V, V) -> V) {
        let mut theirs = [V::zeroed(); 256];
        for piece in values.chunks_mut(theirs.len()) {
            if self.rank > 0 {
                self.transfer(0, Transfer::Send(piece.as_ptr().cast()), size_of_val(piece));
                continue;
            }
            for peer in 1..self.size() {
                self.transfer(peer, Transfer::Receive(theirs.as_mut_ptr().cast()), size_of_val(piece));
                piece.iter_mut().zip(theirs).for_each(|(value, other)| *value = fold(*value, other));
            }
        }
        self.broadcast(0, bytemuck::cast_slice_mut(values));
    }
}

impl Transport for ThreadRank {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.group.changed.len()
    }

    fn largest_message(&self) -> usize {
        self.group.largest_message
    }

    fn reserve(&self, transfers: usize) {
        if transfers > self.reserved.replace(self.reserved.get().max(transfers)) {
            self.group.lock()[self.rank].posted.reserve(CHANNELS * transfers + self.size());
        }
    }

    unsafe fn post(&self, channel: usize, peer: usize, transfer: Transfer, bytes: usize) {
        let sending = matches!(transfer, Transfer::Send(_));
        let (sender, receiver) = if sending { (self.rank, peer) } else { (peer, self.rank) };
        let mut inboxes = self.group.lock();
        assert!(!self.group.ended.lock().is_ok_and(|ended| ended.1), "another rank panicked");
        let posted = &mut inboxes[receiver].posted;
        let matching = |other: &Posted| {
            (other.channel == COLLECTIVE, other.sender) == (channel == COLLECTIVE, sender)
                && matches!(other.transfer, Transfer::Send(_)) != sending
        };
        let Some(place) = posted.iter().position(matching) else {
            posted.push(Posted { channel, sender, transfer, bytes });
            inboxes[self.rank].open[channel] += 1;
            return;
        };
        let other = posted.remove(place);
        assert_eq!(bytes, other.bytes, "the two ends of a message from rank {sender} to {receiver} differ in size");
        if let (Transfer::Send(from), Transfer::Receive(to)) | (Transfer::Receive(to), Transfer::Send(from)) =
            (transfer, other.transfer)
        {
            // SAFETY: both posters keep `bytes` bytes alive and to themselves until their waits return.
            unsafe { std::ptr::copy_nonoverlapping(from, to, bytes) };
        }
        inboxes[peer].open[other.channel] -= 1;
        if inboxes[peer].open[other.channel] == 0 {
            self.group.changed[peer].notify_one();
        }
    }

    fn poll(&self) {}

    fn wait(&self, channel: usize) {
        let mut inboxes = self.group.lock();
        while inboxes[self.rank].open[channel] > 0 {
            let (ended, panicked) = *self.group.ended.lock().unwrap_or_else(PoisonError::into_inner);
            assert!(!panicked, "another rank panicked");
            assert!(ended + 1 < self.size(), "rank {} waits for ranks that have ended", self.rank);
            inboxes = self.group.changed[self.rank].wait(inboxes).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn is_done(&self, channel: usize) -> bool {
        self.group.lock()[self.rank].open[channel] == 0
    }

    fn arrival(&self) -> Option<(usize, usize)> {
        let inboxes = self.group.lock();
        assert!(!self.group.ended.lock().is_ok_and(|ended| ended.1), "another rank panicked");
        let is_sent = |posted: &&Posted| posted.channel != COLLECTIVE && matches!(posted.transfer, Transfer::Send(_));
        inboxes[self.rank].posted.iter().find(is_sent).map(|posted| (posted.sender, posted.bytes))
    }

    fn max(&self, values: &mut [u64]) {
        self.reduce(values, u64::max);
    }

    fn sum(&self, values: &mut [f64]) {
        self.reduce(values, |sum, value| sum + value);
    }

    fn broadcast(&self, root: usize, bytes: &mut [u8]) {
        if self.rank != root {
            return self.transfer(root, Transfer::Receive(bytes.as_mut_ptr()), bytes.len());
        }
        for peer in (0..self.size()).filter(|&peer| peer != root) {
            // SAFETY: `bytes` stays borrowed until the wait below has returned.
            unsafe { self.post(COLLECTIVE, peer, Transfer::Send(bytes.as_ptr()), bytes.len()) };
        }
        self.wait(COLLECTIVE);
    }

    fn split(&self, colour: usize, key: usize) -> Comm {
        let mut all = vec![[0; 2]; self.size()];
        all[self.rank] = [colour as u64, key as u64];
        self.max(all.as_flattened_mut());
        let mut members: Vec<usize> = (0..self.size()).filter(|&rank| all[rank][0] == colour as u64).collect();
        members.sort_by_key(|&rank| all[rank][1]);
        if members[0] == self.rank {
            let group = ThreadRanks::new(members.len(), self.group.largest_message);
            let mut inboxes = self.group.lock();
            members.iter().for_each(|&member| inboxes[member].invitation = Some(Arc::clone(&group)));
        }
        self.max(&mut [0]);
        let group = self.group.lock()[self.rank].invitation.take().expect("the first member invited the others");
        join(group, members.iter().position(|&member| member == self.rank).expect("it has its own colour"))
    }

    fn node(&self) -> Comm {
        self.split(0, 0)
    }
}

impl Drop for ThreadRank {
    fn drop(&mut self) {
        let _inboxes = self.group.lock();
        let mut ended = self.group.ended.lock().unwrap_or_else(PoisonError::into_inner);
        *ended = (ended.0 + 1, ended.1 || std::thread::panicking());
        self.group.changed.iter().for_each(Condvar::notify_one);
    }
}
