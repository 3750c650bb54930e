//! A loader whose batches are transferred ahead of the loop.

use std::iter;
use std::sync::mpsc::sync_channel;
use std::thread::{self, JoinHandle};

use feedline_core::{Error, Result, State};
use feedline_loader::{Arrays, Batches, Description, Probe};

use crate::{Client, GlobalBatch, Placement, Runtime};

/// A batch, and the loader's state right after it.
type Placed<R> = Result<(GlobalBatch<R>, State)>;

/// An iterator of batches as global arrays, in order. It ends after an error.
///
/// [`Placement::start_global`] makes one. Dropping it waits for the batch that is being made.
#[derive(derive_more::Debug)]
#[debug("GlobalLoader {{ step: {}, .. }}", state.step())]
pub struct GlobalLoader<R: Runtime = Client> {
    placed: Box<dyn Iterator<Item = Placed<R>> + Send>,
    /// The thread that transfers batches ahead of the loop, if there is one.
    thread: Option<JoinHandle<()>>,
    ended: bool,
    state: State,
    description: Description,
    probe: Probe,
}

impl<R: Runtime> Placement<R> {
    /// Starts a loader of this host's rows. Loading and the first transfers begin at once, in the
    /// background, so they overlap with compiling the program.
    pub fn start_global(&self, batches: &Batches<Arrays>) -> Result<GlobalLoader<R>> {
        let mut loader = batches.start(self.world(batches.batch())?)?;
        let mut placement = self.clone();
        let (state, description, probe) = (loader.state(), loader.describe(), loader.probe());
        let mut placed: Box<dyn Iterator<Item = _> + Send> = Box::new(iter::from_fn(move || {
            let batch = loader.next()?.and_then(|batch| placement.place(batch));
            Some(batch.map(|batch| (batch, loader.state())))
        }));
        let mut thread = None;
        // The thread holds one more batch than the channel, while it waits to send it.
        if let Some((sender, receiver)) = self.prefetch.checked_sub(1).map(sync_channel) {
            let mut ahead = std::mem::replace(&mut placed, Box::new(receiver.into_iter()));
            let send = move || _ = ahead.try_for_each(|one| sender.send(one).map_err(drop));
            let builder = thread::Builder::new().name("feedline-transfer".into());
            thread = Some(builder.spawn(send).map_err(Error::other)?);
        }
        Ok(GlobalLoader { placed, thread, ended: false, state, description, probe })
    }
}

impl<R: Runtime> GlobalLoader<R> {
    /// The step of the next batch, which is also the number of finished steps.
    pub fn step(&self) -> u64 {
        self.state.step()
    }

    /// This host's state after the batches delivered so far, whatever has been transferred ahead.
    pub fn state(&self) -> State {
        self.state.clone()
    }

    /// What this run does.
    pub fn describe(&self) -> Description {
        self.description.clone()
    }

    /// A handle on the loader's counters. They count a batch, and the wait for it, at its transfer.
    /// So a monitor's share of time spent waiting for data can be more than the loop's own.
    pub fn probe(&self) -> Probe {
        self.probe.clone()
    }

    fn end(&mut self) -> Result<()> {
        // Dropping the channel's receiver ends the thread.
        (self.placed, self.ended) = (Box::new(iter::empty()), true);
        let joined = self.thread.take().map_or(Ok(()), JoinHandle::join);
        joined.map_err(|_| Error::new("the thread that transfers batches panicked"))
    }
}

impl<R: Runtime> Iterator for GlobalLoader<R> {
    type Item = Result<GlobalBatch<R>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let placed = self.placed.next();
        if let Some(Ok((batch, state))) = placed {
            self.state = state;
            return Some(Ok(batch));
        }
        let ended = self.end();
        // With no error, only a `Stop` ends a loader before its last step.
        let early = self.description.end.is_none_or(|end| self.step() < end)
            && !self.probe.stats().finished();
        if early && placed.is_none() && ended.is_ok() {
            self.state = self.state.clone().stopped();
        }
        placed.and_then(Result::err).or(ended.err()).map(Err)
    }
}

impl<R: Runtime> Drop for GlobalLoader<R> {
    fn drop(&mut self) {
        _ = self.end();
    }
}
