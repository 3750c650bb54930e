//! An evaluation that is run many times.

use std::sync::Arc;

use feedline_core::Result;

use crate::{Batch, Batches, Footprint, World};

/// Passes over one evaluation set, keeping the first batches in memory up to a budget.
///
/// ```
/// use feedline_loader::{Evaluation, Memory, Pipeline, World};
///
/// let batches = Pipeline::new(Memory::new(vec![1.0f32; 21])).batch(8);
/// let mut evaluation = Evaluation::new(batches, World::single(), 1 << 30);
/// for _ in 0..3 {
///     let mut sum = 0.0;
///     for batch in evaluation.pass() {
///         sum += batch?.iter().sum::<f32>();
///     }
///     assert_eq!(sum, 21.0);
/// }
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Evaluation<B: Default> {
    batches: Batches<B>,
    world: World,
    kept: Vec<Arc<Batch<B>>>,
    room: usize,
}

impl<B: Default + Footprint + Send + 'static> Evaluation<B> {
    /// The batches of [`Batches::eval`], with a cache of `bytes` bytes.
    pub fn new(batches: Batches<B>, world: World, bytes: usize) -> Self {
        Self { batches: batches.eval(), world, kept: Vec::new(), room: bytes }
    }

    /// One pass: the batches that were kept, and then the rest from a loader that starts at once.
    pub fn pass(&mut self) -> impl Iterator<Item = Result<Arc<Batch<B>>>> {
        let kept = self.kept.clone();
        let (loader, failure) =
            match self.batches.clone().from_step(kept.len() as u64).start(self.world.clone()) {
                Ok(loader) => (Some(loader), None),
                Err(error) => (None, Some(Err(error))),
            };
        let fresh = loader.into_iter().flatten().chain(failure).map(|batch| {
            let batch = Arc::new(batch?);
            let size = B::footprint(&batch) + batch.buffers.contents.footprint();
            if batch.step() == self.kept.len() as u64 && size <= self.room {
                self.room -= size;
                self.kept.push(Arc::clone(&batch));
            }
            Ok(batch)
        });
        kept.into_iter().map(Ok).chain(fresh)
    }
}
