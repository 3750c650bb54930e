//! Values that a forked process must not take over, since threads of its parent serve them.

use parking_lot::Mutex;

/// A value that each process makes for itself, when it first needs it.
pub(super) struct PerProcess<T: 'static> {
    made: Mutex<Option<(u32, &'static T)>>,
    make: fn() -> T,
}

impl<T> PerProcess<T> {
    pub(super) const fn new(make: fn() -> T) -> Self {
        Self { made: Mutex::new(None), make }
    }

    pub(super) fn get(&self) -> &'static T {
        let (process, mut made) = (std::process::id(), self.made.lock());
        made.take_if(|(owner, _)| *owner != process);
        made.get_or_insert_with(|| (process, Box::leak(Box::new((self.make)())))).1
    }
}
