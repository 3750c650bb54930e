//! Makes the slices of one feed fail at the same step.
//!
//! burn's `DistributedDataParallel` iterates each slice on a thread of its own. A worker whose batch
//! is an error skips that step's all-reduce, in which the others then wait for ever. So no slice is
//! given a step until all have loaded it. The first to ask checks the others' loaders itself, and
//! never waits for their threads, so one thread can also iterate the slices in turn.

use std::sync::Weak;

use feedline_core::{Error, Result};

/// One device's share of each batch.
pub(super) trait Slice: Send + Sync {
    /// Starts its loader, unless that is running.
    fn ensure_running(&self) -> Result<()>;

    /// Fails if `step` is its next and cannot be loaded. It delivers nothing.
    fn peek(&self, step: u64) -> Result<()>;
}

/// What the slices of one feed share.
#[derive(Default)]
pub(super) struct Lockstep {
    slices: Vec<Weak<dyn Slice>>,
    /// The steps before this one have been checked.
    checked: u64,
    /// The first step that a slice could not load, and the cause.
    failure: Option<(u64, String)>,
}

impl Lockstep {
    pub(super) fn add(&mut self, slice: Weak<dyn Slice>) {
        self.slices.retain(|slice| slice.strong_count() > 0);
        self.slices.push(slice);
    }

    /// Gives every slice the same answer for `step`.
    pub(super) fn check(&mut self, step: u64) -> Result<()> {
        if step >= self.checked && self.failure.is_none() {
            self.checked = step + 1;
            if let Err(error) = self.load(step) {
                self.fail(step, &error);
            }
        }
        match &self.failure {
            Some((failed, cause)) if *failed <= step => Err(Error::new(cause)),
            _ => Ok(()),
        }
    }

    pub(super) fn fail(&mut self, step: u64, error: &Error) {
        self.failure.get_or_insert_with(|| (step, error.to_string()));
    }

    fn load(&self, step: u64) -> Result<()> {
        // Newest first, because a slice's `to_device` copy is the one that is iterated.
        let slices: Vec<_> = self.slices.iter().rev().filter_map(Weak::upgrade).collect();
        slices.iter().try_for_each(|slice| slice.ensure_running())?;
        slices.iter().try_for_each(|slice| slice.peek(step))
    }
}
