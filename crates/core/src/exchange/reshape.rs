//! Runs a [`Reshape`], or its adjoint, on borrowed memory.

use std::sync::Arc;

use super::pipeline::{self, Channel, Client};
use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Real, Region, View};
use crate::memory::{Arena, Buffer, Pool, Stores, Strided};
use crate::plan::{Message, Reshape, ReshapeRound};

/// A reshape with its buffer. Running it is collective, and allocates nothing.
pub struct Reshaper<T> {
    comm: Comm,
    pool: Arc<Pool>,
    reshape: Reshape,
    buffer: Buffer<T>,
}

/// One run, from `source` to `target`.
struct Moving<'a, T> {
    pool: &'a Pool,
    reshape: &'a Reshape,
    buffer: Arena<'a, T>,
    source: &'a Strided<'a, T>,
    target: &'a Strided<'a, T>,
    is_adjoint: bool,
}

impl<T: Real> Reshaper<T> {
    /// Local.
    pub fn new(comm: &Comm, pool: &Arc<Pool>, reshape: Reshape) -> Result<Self> {
        comm.reserve(reshape.most_messages(), reshape.slot_len * size_of::<T>());
        Ok(Self { comm: comm.clone(), pool: Arc::clone(pool), buffer: Buffer::zeroed(reshape.buffer_len())?, reshape })
    }

    /// Fills this rank's wanted box from the boxes that the ranks hold.
    ///
    /// # Safety
    /// The arrays cover the planned boxes and are apart. Nothing else writes either, or reads the one that is written.
    pub unsafe fn copy(&mut self, held: &Strided<'_, T>, wanted: &Strided<'_, T>) {
        self.run(held, wanted, false);
    }

    /// The adjoint: adds each value of the wanted boxes to the held one that it stands for.
    ///
    /// # Safety
    /// As [`copy`](Self::copy).
    pub unsafe fn add_back(&mut self, wanted: &Strided<'_, T>, held: &Strided<'_, T>) {
        self.run(wanted, held, true);
    }

    fn run(&mut self, source: &Strided<'_, T>, target: &Strided<'_, T>, is_adjoint: bool) {
        let Self { comm, pool, reshape, buffer } = self;
        let mut moving = Moving { pool, reshape, buffer: Arena::new(buffer), source, target, is_adjoint };
        for (piece, start) in &reshape.kept {
            if is_adjoint {
                let image = Region { start: *start, ..*piece };
                moving.deliver(&source.part(&image).moved(piece.start));
            } else {
                moving.deliver(&source.part(piece).moved(*start));
            }
        }
        pipeline::run(comm, None, &mut moving, reshape.rounds.iter(), Reshape::DEPTH);
    }
}

impl<'a, T: Real> Moving<'a, T> {
    /// What leaves this rank in a round, and what arrives.
    fn messages(&self, round: &'a ReshapeRound) -> (&'a [Message], &'a [Message]) {
        if self.is_adjoint { (&round.received, &round.sent) } else { (&round.sent, &round.received) }
    }

    fn staged(&self, message: &Message, slot: usize) -> Strided<'a, T> {
        let view = View::packed(&message.region, self.reshape.domain);
        // SAFETY: only its address is taken.
        unsafe { self.buffer.block(slot * self.reshape.slot_len + message.offset, view) }.strided()
    }

    /// A message's values in an array, if they lie there as they travel.
    fn in_place(&self, array: &Strided<'a, T>, message: &Message) -> Option<&'a mut [T]> {
        // SAFETY: the source is only read, and each value that is copied to the target is in one message alone.
        if array.domain == self.reshape.domain { unsafe { array.part(&message.region).packed() } } else { None }
    }

    /// Where a message is received straight into the target.
    fn landing(&self, message: &Message) -> Option<&'a mut [T]> {
        if self.is_adjoint { None } else { self.in_place(self.target, message) }
    }

    fn deliver(&self, values: &Strided<'_, T>) {
        // SAFETY: the promise of the run's caller. One delivery is made at a time, and its pieces are disjoint.
        self.target.part(&values.region).for_each_piece(self.pool, |piece| unsafe {
            if self.is_adjoint { piece.add_from(values) } else { piece.copy_from(values, Stores::Cached) }
        });
    }
}

impl<'a, T: Real> Client for Moving<'a, T> {
    type Round = &'a ReshapeRound;

    fn pack(&mut self, round: &Self::Round, slot: usize, channel: &Channel<'_>) {
        let (leaving, arriving) = self.messages(round);
        // SAFETY: each message has a room of its own in the slot, which is this round's until it is unpacked.
        unsafe {
            let room = |message: &Message| self.staged(message, slot).packed().expect("a message is packed");
            for message in arriving {
                channel.receive(message.peer, self.landing(message).unwrap_or_else(|| room(message)));
            }
            for message in leaving {
                let values = self.in_place(self.source, message).unwrap_or_else(|| {
                    let staged = self.staged(message, slot);
                    staged.for_each_piece(self.pool, |piece| piece.copy_from(self.source, Stores::Cached));
                    room(message)
                });
                channel.send(message.peer, values);
            }
        }
    }

    fn unpack(&mut self, round: &Self::Round, slot: usize, _: &Channel<'_>) {
        for message in self.messages(round).1.iter().filter(|message| self.landing(message).is_none()) {
            self.deliver(&self.staged(message, slot));
        }
    }
}
