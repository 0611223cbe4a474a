//! Rounds of messages, a few of which travel while a client packs, computes or unpacks another.
//!
//! ```text
//! round 0   pack ~~~~~~ relay ~~~~~~ unpack
//! round 1        pack ~~~~~~~ relay ~~~~~~~ unpack          ~ its messages travel
//! round 2              pack ~~~~~~~~ relay ~~~~~~~~ unpack
//! ```
//!
//! Two ranks' messages are matched in the order in which they were posted. So each pair must agree on that order, but
//! need not agree on which of their messages make up a round.

use std::cell::RefCell;
use std::sync::atomic::{Ordering, fence};

use bytemuck::Pod;

use crate::comm::{CHANNELS, Comm};
use crate::plan::{MOST_OPEN_STEPS, Subgroup};
use crate::stopwatch;

/// One that has data to move. It has a *slot* of its buffer for each round that is open.
pub trait Client {
    type Round;

    /// Whether a round's messages are followed by a second set, as in a round trip.
    fn relays(&self) -> bool {
        false
    }

    /// Fills the slot, and posts the round's sends and receives.
    fn pack(&mut self, round: &Self::Round, slot: usize, channel: &Channel<'_>);
    /// Works on what has arrived, and posts the second set.
    fn relay(&mut self, _round: &Self::Round, _slot: usize, _channel: &Channel<'_>) {}
    /// Empties the slot, once all of the round's transfers have ended. Posts nothing.
    fn unpack(&mut self, round: &Self::Round, slot: usize, channel: &Channel<'_>);
}

/// One message each way, each with its peer.
pub struct MessagePair<'a, T> {
    pub send: Option<(usize, &'a [T])>,
    pub receive: Option<(usize, &'a mut [T])>,
}

/// A subgroup whose rounds go through `MPI_Alltoallv`. All its ranks make the same rounds.
pub struct Collective {
    comm: Comm,
    pub group: Subgroup,
    /// A round's sends and receives, by place.
    runs: RefCell<[Vec<*mut [u8]>; 2]>,
}

impl Collective {
    /// Collective over all of `comm`, of which each rank gives its own subgroup.
    pub fn new(comm: &Comm, group: Subgroup) -> Self {
        let nothing = std::ptr::slice_from_raw_parts_mut(std::ptr::dangling_mut(), 0);
        Self { comm: comm.split(group.rank(0)), group, runs: RefCell::new([0, 1].map(|_| vec![nothing; group.size])) }
    }

    /// # Safety
    /// As [`Comm::all_to_all`].
    unsafe fn exchange<'a, T: Pod>(&self, steps: impl Iterator<Item = MessagePair<'a, T>>) {
        let [sends, receives] = &mut *self.runs.borrow_mut();
        for MessagePair { send, receive } in steps {
            if let Some((peer, values)) = send {
                sends[self.group.place(peer)] = std::ptr::from_ref(bytemuck::cast_slice(values)).cast_mut();
            }
            if let Some((peer, values)) = receive {
                receives[self.group.place(peer)] = bytemuck::cast_slice_mut(values);
            }
        }
        // SAFETY: the caller's promise.
        stopwatch::waiting(|| unsafe { self.comm.all_to_all(sends, receives) });
        sends.iter_mut().chain(receives).for_each(|run| *run = std::ptr::slice_from_raw_parts_mut(run.cast(), 0));
    }
}

/// The transfers of one round, which are awaited together.
pub struct Channel<'a> {
    comm: &'a Comm,
    number: usize,
    collective: Option<&'a Collective>,
}

impl<'a> Channel<'a> {
    pub(super) fn new(comm: &'a Comm, number: usize) -> Self {
        Self { comm, number, collective: None }
    }

    /// Whether all that a round sends must lie in one buffer, and all that it receives too.
    pub fn needs_one_buffer(&self) -> bool {
        self.collective.is_some()
    }

    /// Starts a round's transfers. Where there are very many steps, it waits for the earlier ones, so each message
    /// must have the same step's number at both its ends.
    ///
    /// # Safety
    /// As [`send`](Self::send) and [`receive`](Self::receive), and see [`needs_one_buffer`](Self::needs_one_buffer).
    pub unsafe fn post<'b, T: Pod>(&self, steps: impl Iterator<Item = MessagePair<'b, T>>) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(collective) = self.collective {
                return collective.exchange(steps);
            }
            for (number, MessagePair { send, receive }) in steps.enumerate() {
                if number > 0 && number % MOST_OPEN_STEPS == 0 {
                    self.wait();
                }
                receive.into_iter().for_each(|(peer, values)| self.receive(peer, values));
                send.into_iter().for_each(|(peer, values)| self.send(peer, values));
            }
        }
    }

    /// Starts sending. The peer receives exactly as many values; none at all need no message.
    ///
    /// # Safety
    /// `values` stays alive and unchanged until the channel has been awaited: before the client's next call on it.
    pub unsafe fn send<T: Pod>(&self, peer: usize, values: &[T]) {
        // SAFETY: the caller's promise.
        unsafe { self.comm.post_send(self.number, peer, bytemuck::cast_slice(values)) }
    }

    /// Starts receiving.
    ///
    /// # Safety
    /// As [`send`](Self::send), and `values` is not read until then either.
    pub unsafe fn receive<T: Pod>(&self, peer: usize, values: &mut [T]) {
        // SAFETY: the caller's promise.
        unsafe { self.comm.post_receive(self.number, peer, bytemuck::cast_slice_mut(values)) }
    }

    /// Tells each of these places that this rank has come so far, with all that it has written to a window, and
    /// starts to wait for the same of them. Each must have the same number in the list at both ends.
    pub fn signal(&self, group: Subgroup, places: impl Iterator<Item = usize>) {
        fence(Ordering::Release);
        for (number, place) in places.enumerate() {
            if number > 0 && number % MOST_OPEN_STEPS == 0 {
                self.wait();
            }
            if place != group.me {
                self.comm.post_signal(self.number, group.rank(place));
            }
        }
    }

    /// Lets the transfers of all channels move on, which under MPI they do not by themselves.
    pub fn poll(&self) {
        self.comm.poll_transfers();
    }

    pub(super) fn is_done(&self) -> bool {
        self.comm.test_transfers(self.number)
    }

    pub(super) fn wait(&self) {
        stopwatch::waiting(|| self.comm.await_transfers(self.number));
        fence(Ordering::Acquire);
    }
}

/// Runs the rounds in order, with at most `depth` of them open: 1 to [`CHANNELS`], and 2 or more if the client relays.
/// Allocates nothing, if [`Comm::reserve`] has made room.
pub fn run<C: Client>(
    comm: &Comm,
    collective: Option<&Collective>,
    client: &mut C,
    rounds: impl Iterator<Item = C::Round>,
    depth: usize,
) {
    // Round r has channel r mod depth, and is kept under that number with its slot.
    let mut open: [Option<(C::Round, usize)>; CHANNELS] = [const { None }; CHANNELS];
    let channel = |round: usize| Channel { comm, number: round % depth, collective };
    let (mut rounds, mut packed, mut relayed, mut unpacked) = (rounds.fuse(), 0, 0, 0);
    loop {
        let next = rounds.next();
        let is_draining = next.is_none();
        if let Some(round) = next {
            // Where messages are quick, the first two slots do, and stay in cache.
            let is_free = |slot: &usize| open.iter().flatten().all(|(_, taken)| taken != slot);
            let slot = (0..depth).find(is_free).expect("fewer rounds than the depth are open");
            client.pack(&round, slot, &channel(packed));
            open[packed % depth] = Some((round, slot));
            packed += 1;
        }
        // The newest round is left to travel. Ranks relay at the same moments, which keeps their messages in order.
        if !client.relays() {
            relayed = packed;
        } else if relayed + usize::from(!is_draining) < packed {
            let (round, slot) = open[relayed % depth].as_ref().expect("it was packed");
            channel(relayed).wait();
            client.relay(round, *slot, &channel(relayed));
            relayed += 1;
        }
        while unpacked < relayed {
            let is_needed = is_draining || unpacked + depth == packed;
            if !is_needed && (unpacked + 1 == relayed || !channel(unpacked).is_done()) {
                break;
            }
            let (round, slot) = open[unpacked % depth].take().expect("it was packed");
            channel(unpacked).wait();
            client.unpack(&round, slot, &channel(unpacked));
            unpacked += 1;
        }
        if is_draining {
            return;
        }
    }
}

/// Returns once all of a subgroup have called it.
pub fn meet(comm: &Comm, group: Subgroup) {
    let channel = Channel::new(comm, 0);
    channel.signal(group, group.partners());
    channel.wait();
}

/// A single round, for a client that has packed already: sends to one peer while receiving from another.
/// Either may be this rank, if both are.
pub fn swap<T: Pod>(comm: &Comm, to: usize, outgoing: &[T], from: usize, incoming: &mut [T]) {
    let channel = Channel::new(comm, 0);
    // SAFETY: both slices stay borrowed until the wait has returned.
    unsafe {
        channel.receive(from, incoming);
        channel.send(to, outgoing);
    }
    channel.wait();
}
