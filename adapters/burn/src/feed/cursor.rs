//! The state that a feed shares with its copies and iterators.

use std::sync::{Arc, Weak};
use std::time::Duration;

use burn::tensor::Device;
use feedline_core::State;
use feedline_monitor::{Input, Usage};
use parking_lot::Mutex;

use super::loader::Peekable;
use super::lockstep::Lockstep;

pub(super) type Running<O> = (Device, Arc<Mutex<Peekable<O>>>);

/// A feed's position. An iterator borrows the running loader, and writes back each step.
pub(super) struct FeedCursor<O> {
    pub(super) step: u64,
    pub(super) state: Option<State>,
    /// A loader at `step`, which goes on prefetching between epochs.
    pub(super) idle: Option<Running<O>>,
    /// The loader that gives `step`, whether it is idle or an iterator has it.
    pub(super) current: Weak<Mutex<Peekable<O>>>,
    /// The item at which the latest slice ended, and what a slice that starts there shares with it.
    pub(super) last_slice: Option<(usize, Weak<Mutex<Lockstep>>)>,
    /// Whether a seek set `step`, so that an evaluation continues there instead of restarting.
    pub(super) sought: bool,
    /// The latest loader's stages, and how long the loop has waited for it.
    pub(super) input: Option<Box<dyn Input>>,
    pub(super) waited: Duration,
}

impl<O> Default for FeedCursor<O> {
    fn default() -> Self {
        Self {
            step: 0,
            state: None,
            idle: None,
            current: Weak::new(),
            last_slice: None,
            sought: false,
            input: None,
            waited: Duration::ZERO,
        }
    }
}

impl<O: Send + 'static> FeedCursor<O> {
    pub(super) fn seek(&mut self, step: u64, state: Option<State>) {
        *self = Self { step, state, sought: true, ..Self::default() };
    }

    /// A cursor at the same position with no loader, for a feed of other rows.
    pub(super) fn fork(&self) -> Self {
        Self { step: self.step, state: self.state.clone(), sought: self.sought, ..Self::default() }
    }

    pub(super) fn usage(&self) -> Usage {
        self.input.as_ref().map(|input| input.usage().waited(self.waited)).unwrap_or_default()
    }
}
