//! A feed as burn's `DataLoader`, which burn moves to a device and slices for several.

use std::ops::Range;
use std::sync::Arc;

use burn::data::dataloader::{DataLoader, DataLoaderIterator};
use burn::tensor::Device;
use feedline_core::{Error, Result};
use parking_lot::Mutex;

use super::lockstep::{Lockstep, Slice};
use super::steps::{early_end, no_sample};
use super::{Feed, StepOutput};

impl<O: Send + 'static> DataLoader<O> for Feed<O> {
    fn iter<'a>(&'a self) -> Box<dyn DataLoaderIterator<O> + 'a> {
        self.iter()
    }

    fn num_items(&self) -> usize {
        self.num_items()
    }

    fn to_device(&self, device: &Device) -> Arc<dyn DataLoader<O>> {
        // burn takes a loader off the autodiff device only to validate or test with it.
        let validates = !device.is_autodiff() && !self.sliced;
        if validates && self.epochs().is_ok_and(|all| !all.are_passes() && all.straddle()) {
            feedline_loader::warn(
                "a training loader is used without autodiff, and its epochs count some samples \
                 twice; to validate, build it without `shuffle`, or with `eval`",
            );
        }
        self.copy().on(device).into_loader()
    }

    fn slice(&self, start: usize, end: usize) -> Arc<dyn DataLoader<O>> {
        let lockstep = Some(self.lockstep_for(start..end));
        Self { lockstep, ..self.sliced(start..end) }.into_loader()
    }
}

impl<O: Send + 'static> Feed<O> {
    /// A slice that starts where the previous one ended belongs to the same split.
    fn lockstep_for(&self, items: Range<usize>) -> Arc<Mutex<Lockstep>> {
        let mut cursor = self.cursor.lock();
        let previous = cursor.last_slice.take().filter(|(end, _)| *end == items.start);
        let lockstep = previous.and_then(|(_, lockstep)| lockstep.upgrade()).unwrap_or_default();
        cursor.last_slice = Some((items.end, Arc::downgrade(&lockstep)));
        lockstep
    }

    /// This feed as burn holds it. The other slices check it for as long as burn does.
    fn into_loader(self) -> Arc<dyn DataLoader<O>> {
        let feed = Arc::new(self);
        if let Some(lockstep) = &feed.lockstep {
            lockstep.lock().add(Arc::<Self>::downgrade(&feed));
        }
        feed
    }
}

impl<O: Send + 'static> Slice for Feed<O> {
    fn ensure_running(&self) -> Result<()> {
        let mut cursor = self.cursor.lock();
        if cursor.current.strong_count() == 0 {
            let epochs = self.epochs()?;
            Self::next_epoch(&mut cursor, &epochs);
            cursor.idle = Some(self.take_loader(&mut cursor, &epochs)?);
        }
        Ok(())
    }

    fn peek(&self, step: u64) -> Result<()> {
        let cursor = self.cursor.lock();
        let Some(running) = cursor.current.upgrade().filter(|_| cursor.step == step) else {
            return Ok(());
        };
        drop(cursor);
        let mut running = running.lock();
        match running.peek() {
            Some(Ok(StepOutput { item: Some(_), .. })) => Ok(()),
            Some(Ok(_)) => Err(no_sample(step)),
            Some(Err(error)) => Err(Error::new(error)),
            None => Err(early_end(step, running.loader.has_run_out())),
        }
    }
}
