//! Orders alone, for PyTorch's own loaders.

use feedline::nemo::ShardSampler;
use feedline::{Error, Layout, Order, Remainder, Result, World};
use pyo3::prelude::*;

use crate::errors::OrRaise;

/// One rank's sample numbers at each step, and the steps of each epoch.
#[pyclass(frozen, module = "feedline._native")]
pub(crate) struct Epochs {
    order: Order,
    rows: std::ops::Range<usize>,
}

#[pymethods]
impl Epochs {
    #[new]
    fn new(
        py: Python<'_>,
        samples: u64,
        batch: usize,
        seed: u64,
        shuffle: &str,
        world: (usize, usize),
    ) -> PyResult<Self> {
        let new = || -> Result<Self> {
            if samples < batch as u64 {
                return Err(Error::new(format!(
                    "{samples} samples do not fill a batch of {batch}"
                )));
            }
            let layout = Layout::new(batch)?;
            let order =
                Order::builder(samples, layout).seed(seed).shuffle(shuffle.parse()?).build()?;
            Ok(Self { order, rows: World::new(world.0, world.1).rows(layout)?.remove(0) })
        };
        new().or_raise(py)
    }

    fn first_step(&self, epoch: u64) -> u64 {
        self.order.finite(epoch, Remainder::Pad).steps()
    }

    fn indices(&self, step: u64) -> Vec<u64> {
        let mut indices = vec![0; self.rows.len()];
        self.order.fill(step, self.rows.start, &mut indices);
        indices
    }
}

/// `feedline.torch.ShardSampler`.
#[derive(FromPyObject)]
pub(crate) struct ShardSettings {
    total_urls: usize,
    chunk_size: u64,
    consumed_samples: u64,
    data_parallel_rank: usize,
    data_parallel_size: usize,
    num_workers: usize,
    drop_last: bool,
    data_sharding: bool,
}

/// The order of NeMo's shard sampler.
#[pyclass(frozen, module = "feedline._native")]
pub(crate) struct ShardOrder(ShardSampler);

#[pymethods]
impl ShardOrder {
    #[new]
    fn new(py: Python<'_>, settings: ShardSettings) -> PyResult<Self> {
        let sampler = ShardSampler::builder(settings.total_urls, settings.chunk_size)
            .consumed_samples(settings.consumed_samples)
            .rank(settings.data_parallel_rank, settings.data_parallel_size)
            .workers(settings.num_workers)
            .drop_last(settings.drop_last)
            .data_sharding(settings.data_sharding);
        sampler.build().map(Self).or_raise(py)
    }

    fn shards_per_epoch(&self) -> usize {
        self.0.shards_per_epoch()
    }

    fn resume_warning(&self) -> Option<String> {
        self.0.resume_warning()
    }

    /// The rank's shards in pass `number`, of which the first is the rest of the job's epoch.
    fn shards(&self, number: u64) -> Vec<usize> {
        self.0.pass(number)
    }
}
