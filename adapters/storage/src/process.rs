//! Globals that a forked process must not take over: its parent's threads serve them, or may have
//! held their locks at the fork.

use std::ops::Deref;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use once_cell::race::OnceBox;

/// A global like `LazyLock`, which each process makes for itself when it first needs it.
#[derive(Debug)]
pub struct PerProcess<T> {
    original: Slot<T>,
    make: fn() -> T,
}

/// One process's value. Reaching a child's takes no lock that its parent could have held.
#[derive(Debug)]
struct Slot<T> {
    value: OnceLock<T>,
    child: OnceBox<Self>,
}

impl<T> Slot<T> {
    const fn new() -> Self {
        Self { value: OnceLock::new(), child: OnceBox::new() }
    }

    fn child(&self) -> &Self {
        self.child.get_or_init(|| Box::new(Self::new()))
    }
}

impl<T> PerProcess<T> {
    /// A global whose value `make` gives.
    pub const fn new(make: fn() -> T) -> Self {
        Self { original: Slot::new(), make }
    }
}

impl<T> Deref for PerProcess<T> {
    type Target = T;

    fn deref(&self) -> &T {
        let slot = (0..fork_depth()).fold(&self.original, |slot, _| slot.child());
        slot.value.get_or_init(self.make)
    }
}

/// A number that is greater in a forked process than in its parent. It takes no system call.
#[allow(unsafe_code)]
fn fork_depth() -> usize {
    static DEPTH: AtomicUsize = AtomicUsize::new(0);
    static IS_COUNTING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        DEPTH.fetch_add(1, Ordering::Relaxed);
    }
    // Two threads may both register, and each fork then counts twice.
    if !IS_COUNTING.load(Ordering::Acquire) {
        // SAFETY: the handler only adds to an atomic, which is allowed after a fork.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_COUNTING.store(true, Ordering::Release);
    }
    DEPTH.load(Ordering::Relaxed)
}
