//! The rows of a padded batch that count.

use burn::tensor::activation::log_softmax;
use burn::tensor::kind::Basic;
use burn::tensor::{Device, Int, Tensor, TensorData};
use burn::train::ClassificationOutput;

/// The rows of a batch that count, from [`Upload::mask`](crate::Upload::mask).
///
/// Run the model on the whole padded batch, so that its shapes never change, and apply the mask to
/// what comes out. The host knows the rows, so nothing waits for the device.
///
/// ```
/// use burn::prelude::*;
/// use feedline::{Pipeline, WebDataset, decode};
/// use feedline_burn::Feed;
///
/// fn count(shards: &str, device: &Device) -> feedline::Result<usize> {
///     let batches = Pipeline::new(WebDataset::open(shards)?)
///         .try_map(|sample, _rng| decode::fields(&sample))
///         .batch_arrays(64)
///         .eval();
///     let feed = Feed::arrays(batches, |batch| {
///         let images: Tensor<4> = batch.int("png")?.float() / 255.0;
///         Ok((images, batch.mask()))
///     });
///
///     let mut samples = 0;
///     for batch in feed.on(device).steps() {
///         let (images, mask) = batch?; // always 64 rows
///         samples += mask.apply(images).dims()[0];
///     }
///     Ok(samples)
/// }
/// ```
///
/// [`Feed::iter`](crate::Feed::iter) skips a batch in which no row counts.
/// [`Feed::steps`](crate::Feed::steps) delivers it, so that all ranks take the same steps.
#[derive(Clone, Debug)]
pub struct Mask {
    rows: usize,
    count: usize,
    /// The rows that count, unless they are the first ones.
    scattered: Option<Tensor<1, Int>>,
}

impl Mask {
    pub(crate) fn new(counted: impl ExactSizeIterator<Item = bool>, device: &Device) -> Self {
        let rows = counted.len();
        let kept: Vec<i32> = (0..).zip(counted).filter_map(|(row, is)| is.then_some(row)).collect();
        let count = kept.len();
        let gaps = kept.last().is_some_and(|&last| last as usize >= count);
        let scattered = gaps.then(|| Tensor::from_data(TensorData::new(kept, [count]), device));
        Self { rows, count, scattered }
    }

    /// The number of rows that count, which may be 0.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The rows of `tensor` that count.
    ///
    /// # Panics
    ///
    /// If its first dimension is not the batch's rows.
    pub fn apply<const D: usize, K: Basic>(&self, tensor: Tensor<D, K>) -> Tensor<D, K> {
        assert_eq!(tensor.dims()[0], self.rows, "a masked tensor needs the rows of its batch");
        match &self.scattered {
            Some(rows) => tensor.select(0, rows.clone()),
            None if self.count == self.rows => tensor,
            None => tensor.slice_dim(0, 0..self.count),
        }
    }

    /// The output of a classifier for burn's metrics, with the cross entropy of each row that
    /// counts. burn weighs a batch's loss by its length, so each sample then counts once.
    pub fn classification(
        &self,
        logits: Tensor<2>,
        targets: Tensor<1, Int>,
    ) -> ClassificationOutput {
        // burn's metrics compare the targets with integers of the device's own type.
        let int = targets.device().settings().int_dtype;
        let (logits, targets) = (self.apply(logits), self.apply(targets.cast(int)));
        let losses = match self.count {
            0 => Tensor::zeros([0], &logits.device()),
            _ => {
                let rows = targets.clone().unsqueeze_dim(1);
                log_softmax(logits.clone(), 1).gather(1, rows).squeeze_dim(1).neg()
            }
        };
        ClassificationOutput::new(losses, logits, targets)
    }
}
