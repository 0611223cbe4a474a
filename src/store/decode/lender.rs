//! A bounded set of costly things, which threads borrow in turn.

use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::error::Result;

pub struct Lender<V> {
    stock: Mutex<Stock<V>>,
    returned: Condvar,
}

struct Stock<V> {
    idle: Vec<V>,
    lent: usize,
}

/// Returns its item when dropped, also by a panic, so that no other thread waits for ever.
pub struct Loan<'a, V> {
    lender: &'a Lender<V>,
    item: Option<V>,
}

impl<V> Lender<V> {
    pub fn new() -> Self {
        Self { stock: Mutex::new(Stock { idle: Vec::new(), lent: 0 }), returned: Condvar::new() }
    }

    fn stock(&self) -> MutexGuard<'_, Stock<V>> {
        self.stock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until fewer than `most` are lent. Lends one that is warm, or else any, or else a new one.
    pub fn lend(
        &self,
        most: usize,
        is_warm: impl Fn(&V) -> bool,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<Loan<'_, V>> {
        let waited = self.returned.wait_while(self.stock(), |stock| stock.lent >= most);
        let mut stock = waited.unwrap_or_else(PoisonError::into_inner);
        let item = match stock.idle.iter().position(is_warm).or(stock.idle.len().checked_sub(1)) {
            Some(place) => stock.idle.swap_remove(place),
            None => make()?,
        };
        stock.lent += 1;
        Ok(Loan { lender: self, item: Some(item) })
    }

    /// Drops those that are not lent.
    pub fn clear(&self) {
        self.stock().idle.clear();
    }
}

impl<V> Deref for Loan<'_, V> {
    type Target = V;

    fn deref(&self) -> &V {
        self.item.as_ref().expect("present until dropped")
    }
}

impl<V> DerefMut for Loan<'_, V> {
    fn deref_mut(&mut self) -> &mut V {
        self.item.as_mut().expect("present until dropped")
    }
}

impl<V> Drop for Loan<'_, V> {
    fn drop(&mut self) {
        let mut stock = self.lender.stock();
        stock.idle.extend(self.item.take());
        stock.lent -= 1;
        self.lender.returned.notify_one();
    }
}
