//! A burn dataset as a feedline source.

use std::marker::PhantomData;

use burn::data::dataset::{Dataset, DatasetError};
use feedline_core::{Error, Fingerprint, Result};
use feedline_loader::{Info, Request, Source};

/// A burn [`Dataset`] as a feedline [`Source`]. An index must always give the same item.
///
/// ```
/// use burn::data::dataset::InMemDataset;
/// use feedline_burn::DatasetSource;
/// use feedline_loader::{Pipeline, World};
///
/// let source = DatasetSource::new(InMemDataset::new(vec![1, 2, 3]));
/// let batches = Pipeline::new(source).map(|item, _rng| item * 10).batch(4).eval();
/// assert_eq!(*batches.start(World::single())?.next().unwrap()?, [10, 20, 30]);
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("DatasetSource {{ .. }}")]
pub struct DatasetSource<D, I, E = DatasetError> {
    dataset: D,
    fingerprint: Fingerprint,
    items: PhantomData<fn() -> (I, E)>,
}

impl<D: Dataset<I, E>, I, E: std::error::Error + Send + Sync + 'static> DatasetSource<D, I, E> {
    /// A source of these items. A checkpoint checks only their count.
    pub fn new(dataset: D) -> Self {
        Self { dataset, fingerprint: Fingerprint::new(), items: PhantomData }
    }

    /// Describes the contents, so that a checkpoint is refused on other data of the same length.
    #[must_use]
    pub fn with_fingerprint(self, fingerprint: Fingerprint) -> Self {
        Self { fingerprint, ..self }
    }
}

impl<D, I, E> Source for DatasetSource<D, I, E>
where
    D: Dataset<I, E> + 'static,
    I: Send + 'static,
    E: std::error::Error + Send + Sync + 'static,
{
    type Sample = I;

    fn info(&self) -> Info {
        Info::new(self.dataset.len() as u64, self.fingerprint)
    }

    fn read(&self, request: &mut Request<'_>, out: &mut Vec<I>) -> Result<()> {
        let indices = request.indices().iter().map(|&index| index as usize).collect();
        out.append(&mut self.dataset.get_many(indices).map_err(Error::other)?);
        Ok(())
    }
}
