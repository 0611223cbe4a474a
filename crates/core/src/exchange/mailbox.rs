//! Short letters between ranks that are busy with other things: neither end waits for the other.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::pipeline::Channel;
use crate::comm::Comm;

/// One rank's letters to another arrive in order. Every letter must be collected: a drop waits for that.
pub struct Mailbox {
    comm: Comm,
    /// Letters that may still be on their way.
    sent: Vec<Vec<u8>>,
}

impl Mailbox {
    /// Collective. The letters go over a group of their own, and meet no other message.
    pub fn new(comm: &Comm) -> Self {
        Self { comm: comm.split(0), sent: Vec::new() }
    }

    fn channel(&self) -> Channel<'_> {
        Channel::new(&self.comm, 0)
    }

    pub fn send(&mut self, peer: usize, letter: &impl Serialize) {
        let bytes = serde_json::to_vec(letter).expect("letters are plain data");
        // SAFETY: `sent` keeps the bytes, unchanged, until the channel is done; the drop waits for it.
        unsafe { self.channel().send(peer, &bytes) };
        self.sent.push(bytes);
    }

    /// A letter that has come, with its sender. Also lets this rank's own letters move on.
    pub fn collect<V: DeserializeOwned>(&mut self) -> Option<(usize, V)> {
        if self.channel().is_done() {
            self.sent.clear();
        }
        let (peer, len) = self.comm.arrival()?;
        let mut bytes = vec![0u8; len];
        // SAFETY: the bytes are left alone until the receive is done.
        unsafe { self.channel().receive(peer, &mut bytes) };
        self.channel().wait();
        Some((peer, serde_json::from_slice(&bytes).expect("both ends use one type")))
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // The letters may never be collected, and may yet be read.
            return std::mem::forget(std::mem::take(&mut self.sent));
        }
        self.channel().wait();
    }
}
