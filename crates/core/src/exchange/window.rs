//! The exchange buffers of a subgroup that lies in one node, each seen by all of it.
//!
//! A message would be copied three times: packed, moved by MPI, and unpacked. Here one rank packs where the other
//! unpacks, and MPI carries only a signal that tells when.

use std::rc::Rc;

use bytemuck::Pod;

use super::pipeline::{Channel, MessagePair};
use crate::comm::{BufferName, Comm, SharedBuffers};
use crate::memory::Arena;
use crate::plan::Subgroup;

const REFUSAL: BufferName = [0; 3];

/// One stage's use of the buffers.
pub struct Window {
    comm: Comm,
    buffers: Rc<SharedBuffers>,
    group: Subgroup,
    bytes: usize,
    /// Unknown until the stage first runs.
    is_shared: Option<bool>,
    /// By place: what each rank has last said, and where its buffer starts.
    answers: Vec<BufferName>,
    addresses: Vec<usize>,
}

/// The window of a running stage, for any of the rank's threads.
#[derive(Clone, Copy)]
pub struct OpenWindow<'a> {
    addresses: &'a [usize],
    bytes: usize,
}

impl Window {
    /// Local.
    pub fn new(comm: &Comm, group: Subgroup, bytes: usize) -> Self {
        comm.reserve(group.size, size_of::<BufferName>());
        let (answers, addresses) = (vec![REFUSAL; group.size], vec![0; group.size]);
        Self { comm: comm.clone(), buffers: comm.shared_buffers(), group, bytes, is_shared: None, answers, addresses }
    }

    /// Collective over the subgroup. None on all of it, if one rank cannot share its memory or see another's.
    pub fn open(&mut self) -> Option<OpenWindow<'_>> {
        if self.is_shared.is_none() {
            self.is_shared = Some(self.attach());
        }
        if self.is_shared == Some(false) {
            return None;
        }
        // Another stage may have lengthened the mappings, and so moved them.
        for (place, address) in self.addresses.iter_mut().enumerate() {
            *address = self.buffers.address(self.group.rank(place)).expose_provenance();
        }
        Some(OpenWindow { addresses: &self.addresses, bytes: self.bytes })
    }

    fn attach(&mut self) -> bool {
        let name = self.buffers.offer(self.bytes).unwrap_or(REFUSAL);
        if !self.all_say(name) {
            return false;
        }
        let mut names = self.answers.iter().enumerate();
        let sees_all =
            names.all(|(place, &name)| self.buffers.attach(self.group.rank(place), name, self.bytes).is_some());
        self.all_say(if sees_all { name } else { REFUSAL })
    }

    /// Tells all ranks this one's answer, and whether none has refused.
    fn all_say(&mut self, mine: BufferName) -> bool {
        let (group, channel) = (self.group, Channel::new(&self.comm, 0));
        self.answers[group.me] = mine;
        let answers = Arena::new(self.answers.as_flattened_mut());
        let steps = group.partners().map(|place| {
            let peer = (place != group.me).then(|| group.rank(place));
            // SAFETY: each place comes up once.
            let answer = unsafe { answers.reals(place * mine.len(), mine.len()) };
            MessagePair { send: peer.map(|peer| (peer, &mine[..])), receive: peer.map(|peer| (peer, answer)) }
        });
        // SAFETY: the answers stay borrowed until the wait has returned.
        unsafe { channel.post(steps) };
        channel.wait();
        !self.answers.contains(&REFUSAL)
    }
}

impl<'a> OpenWindow<'a> {
    /// Where the buffer of the rank at this place starts.
    pub fn start(&self, place: usize) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.addresses[place])
    }

    /// The buffer of the rank at this place. Signals must order any two ranks' uses of the same values in it.
    pub fn of<T: Pod>(&self, place: usize) -> Arena<'a, T> {
        // SAFETY: that many bytes are mapped, from the start of a page, for as long as the window is open.
        unsafe { Arena::from_raw(self.start(place).cast(), self.bytes / size_of::<T>()) }
    }
}
