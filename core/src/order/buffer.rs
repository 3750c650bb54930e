//! A seeded shuffle for one pass over an iterator.

use alloc::vec::Vec;
use core::iter::Fuse;

use crate::SampleRng;
use crate::random::{Purpose, key};

/// Holds the next `size` items of an iterator and yields a random one of them each time.
///
/// The permutation depends only on the key, the size and the number of items.
#[derive(Clone, Debug)]
pub struct ShuffleBuffer<I: Iterator> {
    items: Fuse<I>,
    held: Vec<I::Item>,
    size: usize,
    rng: SampleRng,
}

impl<I: Iterator> ShuffleBuffer<I> {
    /// Shuffles `items`, which are `epoch` of source number `source`. A size of 1 keeps the order.
    pub fn new(items: I, size: usize, seed: u64, source: u32, epoch: u64) -> Self {
        let rng = SampleRng::keyed(key(seed, source, epoch, Purpose::Buffer));
        Self { items: items.fuse(), held: Vec::new(), size: size.max(1), rng }
    }
}

impl<I: Iterator> Iterator for ShuffleBuffer<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        let room = self.size - self.held.len();
        self.held.extend(self.items.by_ref().take(room));
        let pick = self.rng.below(self.held.len() as u64) as usize;
        (!self.held.is_empty()).then(|| self.held.swap_remove(pick))
    }
}
