//! Failing together: ranks that disagree, or of which one has failed, all return the same error.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Comm;
use crate::error::{Error, Result};

/// A hash that is the same on all ranks of one build. It is not for storing.
pub fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Comm {
    /// Opens a collective call: one reduction of the operation, a fingerprint of its arguments and the status.
    ///
    /// Every rank gets the error of the lowest rank that has one; else an error if the ranks differ in the
    /// operation or the arguments; else its own value. Allocates only to fail.
    pub fn agree<V>(&self, operation: &str, arguments: u64, status: Result<V>) -> Result<V> {
        self.vote(operation, arguments, status, &mut false)
    }

    /// Ends a rank's work. Until all have ended, it answers the calls that the others still make with an error:
    /// its own, if it has one.
    pub fn finish<V>(&self, mut status: Result<V>) -> Result<V> {
        let mut is_unanimous = false;
        while !is_unanimous {
            status = self.vote("the end of the program", 0, status, &mut is_unanimous);
        }
        status
    }

    fn vote<V>(&self, operation: &str, arguments: u64, status: Result<V>, same_call: &mut bool) -> Result<V> {
        let name = fingerprint(&operation);
        let failure = if status.is_err() { (self.size() - self.rank()) as u64 } else { 0 };
        // The largest complement is the complement of the smallest.
        let mut votes = [name, !name, arguments, !arguments, failure];
        self.max(&mut votes);
        *same_call = votes[0] == !votes[1];
        if votes[4] > 0 {
            let first = self.size() - votes[4] as usize;
            return Err(self.share(first, status.err()));
        }
        if !*same_call {
            let first: String = self.share(0, Some(operation.to_owned()));
            return Err(Error::invalid(format!(
                "the ranks are not making the same call: rank 0 is in {first}, and another is not"
            ))
            .with_help("make collective calls in the same order on every rank"));
        }
        if votes[2] != !votes[3] {
            return Err(Error::invalid(format!("the ranks called {operation} with different arguments"))
                .with_help("give every rank the same shapes, types and options"));
        }
        status
    }

    /// Ends a piece of work that may have failed on some ranks: all get the lowest failed rank's error.
    pub fn together<V>(&self, status: Result<V>) -> Result<V> {
        self.agree("the end of a step", 0, status)
    }

    /// Gives every rank the value that `root` passes. What the others pass is ignored.
    pub fn share<V: Serialize + DeserializeOwned>(&self, root: usize, value: Option<V>) -> V {
        let value = if self.rank() == root { value } else { None };
        let mut text = value
            .as_ref()
            .map(|value| serde_json::to_vec(value).expect("shared values are plain data"))
            .unwrap_or_default();
        text.resize(self.largest(text.len()), 0);
        self.broadcast(root, &mut text);
        value.unwrap_or_else(|| serde_json::from_slice(&text).expect("the root passes a value of the same type"))
    }

    /// Runs `work` on rank 0 alone, and gives every rank its result.
    pub fn on_first<V: Serialize + DeserializeOwned>(&self, work: impl FnOnce() -> Result<V>) -> Result<V> {
        let value = self.together((self.rank() == 0).then(work).transpose())?;
        Ok(self.share(0, value))
    }
}
