use feedline_core::periodic::Usage;

/// A loader whose time can be diagnosed. A closure that returns a [`Usage`] is one.
pub trait Input: Send {
    /// Where the time went since the loader started.
    fn usage(&self) -> Usage;
}

impl<F: Fn() -> Usage + Send> Input for F {
    fn usage(&self) -> Usage {
        self()
    }
}
