//! Trains a small DLRM on Criteo rows, and reports its AUC.
//!
//! ```sh
//! cargo run --release -p feedline-burn --example burn_dlrm
//! cargo run --release -p feedline-burn --example burn_dlrm -- \
//!     --train prepared/train_data.bin --test prepared/test_data.bin --max-ind-range 10000
//! ```

mod common;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use burn::lr_scheduler::exponential::ExponentialLrSchedulerConfig;
use burn::module::Initializer;
use burn::nn::loss::BinaryCrossEntropyLossConfig;
use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::relu;
use clap::Parser;
use feedline::criteo::{CATEGORIES, Criteo, DENSE};
use feedline::{Arrays, Batch, Error, Pipeline, Result, SampleId, SampleRng};
use feedline_burn::{Feed, Mask, Upload};

const WIDTH: usize = 8;
/// A vector for each category, and one for the dense features.
const VECTORS: usize = CATEGORIES + 1;
const PAIRS: usize = VECTORS * (VECTORS - 1) / 2;

/// Trains a small DLRM on click logs, and prints its AUC as JSON.
#[derive(Parser)]
struct Flags {
    /// Criteo files. Without them, rows with a planted signal are generated
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "test")]
    train: Vec<PathBuf>,
    /// Criteo files to evaluate on
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "train")]
    test: Vec<PathBuf>,
    /// The rows of each embedding table, and the modulus of the categories
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    max_ind_range: u32,
    /// The rows of a batch
    #[arg(long, default_value_t = 256)]
    batch: usize,
    #[command(flatten)]
    run: common::Run,
}

/// Writes a `.bin` file in which a click depends on one count, one category, and whether two other
/// categories agree. Only the interaction of their embeddings can find the last.
fn generate(path: &Path, part: u32, rows: u64) -> Result<()> {
    let row = |index| {
        let mut rng = SampleRng::new(0, SampleId { source: part, epoch: 0, index }, 0);
        let dense: [i32; DENSE] = std::array::from_fn(|_| rng.below(100) as i32);
        let sparse: [i32; CATEGORIES] = std::array::from_fn(|_| rng.below(20) as i32);
        let sign = |holds: bool| if holds { 1.0 } else { -1.0 };
        let logit = 0.5 * (f64::from(dense[0]).ln_1p() - 4.5)
            + 0.5 * sign(sparse[0] < 10)
            + 2.0 * sign(sparse[1] % 2 == sparse[2] % 2);
        let click = rng.unit() < 1.0 / (1.0 + (-logit).exp());
        [i32::from(click)].into_iter().chain(dense).chain(sparse)
    };
    feedline::file::write(path, |out| {
        (0..rows).flat_map(row).try_for_each(|word| out.write_all(&word.to_le_bytes()))
    })
}

struct Clicks {
    dense: Tensor<2>,
    sparse: Tensor<2, Int>,
    labels: Tensor<2, Int>,
    mask: Mask,
    /// The AUC is worked out on the host, so it takes its labels from here.
    host: Arc<Batch<Arrays>>,
}

/// The array `offsets` is not asked for, and so is never uploaded.
fn upload(batch: &Upload) -> Result<Clicks> {
    Ok(Clicks {
        dense: batch.float("dense")?,
        sparse: batch.int("sparse")?,
        labels: batch.float("labels")?.int(),
        mask: batch.mask(),
        host: Arc::clone(batch.host()),
    })
}

#[derive(Module, Debug)]
struct Dlrm {
    bottom: Vec<Linear>,
    /// The 26 tables, one after the other.
    tables: Embedding,
    top: Vec<Linear>,
}

fn layers(widths: &[usize], device: &Device) -> Vec<Linear> {
    widths.windows(2).map(|pair| LinearConfig::new(pair[0], pair[1]).init(device)).collect()
}

fn perceptron(layers: &[Linear], input: Tensor<2>) -> Tensor<2> {
    layers[1..].iter().fold(layers[0].forward(input), |x, layer| layer.forward(relu(x)))
}

impl Dlrm {
    fn new(table_rows: usize, device: &Device) -> Self {
        let tables = EmbeddingConfig::new(CATEGORIES * table_rows, WIDTH)
            .with_initializer(Initializer::Normal { mean: 0.0, std: 0.1 });
        Self {
            bottom: layers(&[DENSE, 32, WIDTH], device),
            tables: tables.init(device),
            top: layers(&[WIDTH + PAIRS, 32, 1], device),
        }
    }

    /// The logit of a click, for each row.
    fn forward(&self, batch: &Clicks) -> Tensor<2> {
        let ([rows, _], device) = (batch.dense.dims(), batch.dense.device());
        let table_rows = (self.tables.weight.dims()[0] / CATEGORIES) as i64;
        let starts = Tensor::arange(0..CATEGORIES as i64, &device) * table_rows;
        let indices = batch.sparse.clone().transpose() + starts.unsqueeze_dim(0);

        let dense = perceptron(&self.bottom, batch.dense.clone() / 4.0);
        let vectors = vec![dense.clone().unsqueeze_dim(1), self.tables.forward(indices)];
        let vectors = Tensor::cat(vectors, 1);
        let products = vectors.clone().matmul(vectors.transpose());
        let pairs = (0..VECTORS).flat_map(|a| (0..a).map(move |b| (a * VECTORS + b) as i32));
        let pairs = Tensor::from_data(TensorData::new(pairs.collect(), [PAIRS]), &device);
        let products = products.reshape([rows, VECTORS * VECTORS]).select(1, pairs);
        perceptron(&self.top, Tensor::cat(vec![dense, products], 1))
    }
}

/// The chance that a click scores above a row with none, a tie counting half. It needs both kinds.
fn auc(mut rows: Vec<(f32, bool)>) -> Option<f64> {
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut clicks, mut others, mut wins) = (0.0, 0.0, 0.0);
    for tied in rows.chunk_by(|a, b| a.0 == b.0) {
        let clicked = tied.iter().filter(|row| row.1).count() as f64;
        let rest = tied.len() as f64 - clicked;
        wins += clicked * (others + rest / 2.0);
        (clicks, others) = (clicks + clicked, others + rest);
    }
    (clicks * others > 0.0).then(|| wins / (clicks * others))
}

fn run(
    Flags { mut train, mut test, max_ind_range, batch, run }: Flags,
) -> Result<serde_json::Value> {
    let device = feedline_burn::device(&run.device)?;
    let scratch = tempfile::tempdir().map_err(Error::other)?;
    if train.is_empty() {
        train.push(scratch.path().join("train_data.bin"));
        test.push(scratch.path().join("test_data.bin"));
        generate(&train[0], 0, 100_000)?;
        generate(&test[0], 1, 10_000)?;
    }
    let open = |files: &[PathBuf]| {
        let source = Criteo::builder(files).max_ind_range(max_ind_range.into()).i32_categories();
        let pipeline = Pipeline::new(source.open()?).seed(run.seed).shuffle(run.shuffle);
        Ok::<_, Error>(pipeline.batch_arrays(batch))
    };
    let test = Feed::arrays(open(&test)?.eval(), upload).on(&device);
    let device = device.autodiff();
    let train = Feed::arrays(open(&train)?.steps(run.steps), upload).on(&device);

    let scheduler = ExponentialLrSchedulerConfig::new(0.01, 0.999).init().map_err(Error::new)?;
    let entropy = BinaryCrossEntropyLossConfig::new().with_logits(true).init(&device);
    let loss = |model: &Dlrm, batch: Clicks| entropy.forward(model.forward(&batch), batch.labels);
    let model = Dlrm::new(max_ind_range as usize, &device);
    let (model, loss) = common::train(&run, model, scheduler, &train, loss)?;

    let mut scored = Vec::new();
    for batch in test.steps() {
        let batch = batch?;
        let scores = batch.mask.apply(model.forward(&batch)).try_into_vec_as::<f32>();
        let labels = batch.host.array("labels")?.values::<f32>()?.iter().zip(batch.host.mask());
        let clicks = labels.filter(|row| row.1).map(|row| *row.0 > 0.0);
        scored.extend(scores.map_err(Error::other)?.into_iter().zip(clicks));
    }
    Ok(serde_json::json!({
        "step": train.step(),
        "loss": loss,
        "eval_samples": scored.len(),
        "eval_auc": auc(scored),
    }))
}

fn main() -> ExitCode {
    common::finish(run(Flags::parse()))
}

#[cfg(test)]
mod tests {
    use super::auc;

    #[test]
    fn the_auc_counts_ordered_pairs_and_half_of_the_ties() {
        assert_eq!(auc(vec![(0.8, true), (0.1, false), (0.4, false), (0.35, true)]), Some(0.75));
        assert_eq!(auc(vec![(1.0, true), (1.0, false), (0.0, false)]), Some(0.75));
        assert_eq!(auc(vec![(1.0, true)]), None);
    }
}
