//! Runs a [`Reshape`], or its adjoint, on borrowed memory.

use std::sync::Arc;

use super::pipeline::{self, Channel, Client};
use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Real, Region, View};
use crate::memory::{Arena, Buffer, Pool, Stores, Strided};
use crate::plan::{Message, Reshape, ReshapeRound};

/// A reshape, or several that are its parts, with its buffer. Running it is collective, and allocates nothing.
pub struct Reshaper<T> {
    comm: Comm,
    pool: Arc<Pool>,
    parts: Vec<Reshape>,
    buffer: Buffer<T>,
}

/// One run, from `source` to `target`.
struct Moving<'a, T> {
    pool: &'a Pool,
    reshape: &'a Reshape,
    buffer: Arena<'a, T>,
    source: &'a Strided<'a, T>,
    target: &'a Strided<'a, T>,
    /// Holds what the target lacks of its box.
    rest: Option<&'a Strided<'a, T>>,
    is_adjoint: bool,
}

impl<T: Real> Reshaper<T> {
    /// Local.
    pub fn new(comm: &Comm, pool: &Arc<Pool>, reshape: Reshape) -> Result<Self> {
        Self::of_parts(comm, pool, vec![reshape])
    }

    pub fn of_parts(comm: &Comm, pool: &Arc<Pool>, parts: Vec<Reshape>) -> Result<Self> {
        parts.iter().for_each(|part| comm.reserve(part.most_messages(), part.slot_len * size_of::<T>()));
        let buffer = Buffer::zeroed(parts.iter().map(Reshape::buffer_len).max().unwrap_or(0))?;
        Ok(Self { comm: comm.clone(), pool: Arc::clone(pool), parts, buffer })
    }

    /// Fills this rank's wanted box from the boxes that the ranks hold.
    ///
    /// # Safety
    /// The arrays cover the planned boxes. They are apart, but for values that lie at the same address in both. Nothing
    /// else writes either, or reads the one that is written.
    pub unsafe fn copy(&mut self, held: &Strided<'_, T>, wanted: &Strided<'_, T>) {
        self.run(0, held, (wanted, None), false);
    }

    /// The same for one part. The wanted box may lie in two arrays.
    ///
    /// # Safety
    /// As [`copy`](Self::copy).
    pub unsafe fn copy_part(
        &mut self,
        part: usize,
        held: &Strided<'_, T>,
        wanted: &Strided<'_, T>,
        rest: Option<&Strided<'_, T>>,
    ) {
        self.run(part, held, (wanted, rest), false);
    }

    /// The adjoint: adds each value of the wanted boxes to the held one that it stands for.
    ///
    /// # Safety
    /// As [`copy`](Self::copy).
    pub unsafe fn add_back(&mut self, wanted: &Strided<'_, T>, held: &Strided<'_, T>) {
        self.run(0, wanted, (held, None), true);
    }

    fn run(
        &mut self,
        part: usize,
        source: &Strided<'_, T>,
        (target, rest): (&Strided<'_, T>, Option<&Strided<'_, T>>),
        is_adjoint: bool,
    ) {
        let (comm, pool, reshape, buffer) = (&self.comm, &self.pool, &self.parts[part], &mut self.buffer);
        let mut moving = Moving { pool, reshape, buffer: Arena::new(buffer), source, target, rest, is_adjoint };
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
        if array.domain == self.reshape.domain && array.region.contains(&message.region) {
            // SAFETY: the source is only read, and each value that is copied to the target is in one message alone.
            unsafe { array.part(&message.region).packed() }
        } else {
            None
        }
    }

    /// Where a message is received straight into the target.
    fn landing(&self, message: &Message) -> Option<&'a mut [T]> {
        if self.is_adjoint { None } else { self.in_place(self.target, message) }
    }

    fn deliver(&self, values: &Strided<'_, T>) {
        for target in [self.target].into_iter().chain(self.rest).map(|target| target.part(&values.region)) {
            if target.is(values) {
                continue;
            }
            // SAFETY: the promise of the run's caller. One delivery is made at a time, and its pieces are disjoint.
            target.for_each_piece(self.pool, |piece| unsafe {
                if self.is_adjoint { piece.add_from(values) } else { piece.copy_from(values, Stores::Cached) }
            });
        }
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
