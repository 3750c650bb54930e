//! The memory that a value holds.

/// A value that knows about how much memory a clone of it holds, so that a cache can keep a budget.
pub trait Footprint {
    /// The bytes held on the heap.
    fn footprint(&self) -> usize;
}

impl<T: Copy> Footprint for Vec<T> {
    fn footprint(&self) -> usize {
        size_of_val(self.as_slice())
    }
}

impl Footprint for String {
    fn footprint(&self) -> usize {
        self.len()
    }
}
