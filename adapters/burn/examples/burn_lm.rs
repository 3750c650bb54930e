//! Trains a small transformer on packed rows of text, in which documents do not see each other.
//!
//! ```sh
//! cargo run --release -p feedline-burn --example burn_lm -- data/text/pipeline.toml
//! ```

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use burn::lr_scheduler::exponential::ExponentialLrSchedulerConfig;
use burn::nn::attention::generate_autoregressive_mask;
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use clap::Parser;
use feedline::{Error, Result, World};
use feedline_burn::{Feed, Upload};

const WIDTH: usize = 32;

/// Trains a language model on a pipeline file's rows, and prints its loss on them as JSON.
#[derive(Parser)]
struct Flags {
    /// A pipeline file that packs the field `tokens`, or has chunks
    pipeline: PathBuf,
    /// The number of token ids
    #[arg(long, default_value_t = 512)]
    vocabulary: usize,
    #[command(flatten)]
    run: common::Run,
}

/// Each has the shape [rows, length].
struct Rows {
    tokens: Tensor<2, Int>,
    segments: Tensor<2, Int>,
    positions: Tensor<2, Int>,
}

fn upload(batch: &Upload, vocabulary: usize) -> Result<Rows> {
    let ids = batch.host().array("tokens")?.values::<i32>()?;
    if let Some(id) = ids.iter().find(|&&id| id as usize >= vocabulary) {
        return Err(Error::new(format!("there is a token {id}")).cure("raise --vocabulary"));
    }
    let (segments, positions) = (batch.int("tokens_seg")?, batch.int("tokens_pos")?);
    Ok(Rows { tokens: batch.int("tokens")?, segments, positions })
}

#[derive(Module, Debug)]
struct Model {
    tokens: Embedding,
    positions: Embedding,
    layers: TransformerEncoder,
    output: Linear,
}

impl Model {
    fn new(vocabulary: usize, length: usize, device: &Device) -> Self {
        let layers = TransformerEncoderConfig::new(WIDTH, 2 * WIDTH, 2, 1).with_dropout(0.0);
        Self {
            tokens: EmbeddingConfig::new(vocabulary, WIDTH).init(device),
            positions: EmbeddingConfig::new(length, WIDTH).init(device),
            layers: layers.init(device),
            output: LinearConfig::new(WIDTH, vocabulary).init(device),
        }
    }

    /// The logits of each token's successor. A token sees the earlier ones of its own segment.
    fn logits(&self, Rows { tokens, segments, positions }: &Rows) -> Tensor<3> {
        let [rows, length] = tokens.dims();
        let along =
            |axis: usize| segments.clone().unsqueeze_dim::<3>(axis).expand([rows, length, length]);
        let is_later = generate_autoregressive_mask(rows, length, &tokens.device());
        let is_hidden = along(1).not_equal(along(2)).bool_or(is_later);
        let input = self.tokens.forward(tokens.clone()) + self.positions.forward(positions.clone());
        self.output
            .forward(self.layers.forward(TransformerEncoderInput::new(input).mask_attn(is_hidden)))
    }

    /// The summed loss and the count of the tokens that follow another in their segment. Those are
    /// the ones with a position above 0, which padding never has.
    fn loss(&self, batch: Rows) -> (Tensor<1>, Tensor<1>) {
        let pairs = batch.tokens.dims()[1] - 1;
        let predicted = log_softmax(self.logits(&batch).narrow(1, 0, pairs), 2);
        let targets = batch.tokens.narrow(1, 1, pairs).unsqueeze_dim::<3>(2);
        let counts = batch.positions.narrow(1, 1, pairs).not_equal_scalar(0).float();
        let losses = -predicted.gather(2, targets).squeeze_dim::<2>(2);
        ((losses * counts.clone()).sum(), counts.sum())
    }
}

fn run(Flags { pipeline, vocabulary, run }: Flags) -> Result<serde_json::Value> {
    let device = feedline_burn::device(&run.device)?;
    let batches = feedline::Config::new([pipeline])?.seed(run.seed).shuffle(run.shuffle).open()?;
    let length = batches.describe(World::single())?.row_tokens.filter(|&length| length > 1);
    let length = length.ok_or_else(|| Error::new("the pipeline has no rows of several tokens"))?;
    let upload = move |batch: &Upload| upload(batch, vocabulary);
    let test = Feed::arrays(batches.clone().eval(), upload).on(&device);
    let device = device.autodiff();
    let train = Feed::arrays(batches.steps(run.steps), upload).on(&device);

    let scheduler = ExponentialLrSchedulerConfig::new(0.01, 0.997).init().map_err(Error::new)?;
    let mean_loss = |model: &Model, batch| {
        let (sum, count) = model.loss(batch);
        sum / count.clamp_min(1.0)
    };
    let model = Model::new(vocabulary, length as usize, &device);
    let (model, loss) = common::train(&run, model, scheduler, &train, mean_loss)?;

    let (mut sum, mut tokens) = (0.0, 0.0);
    for batch in test.steps() {
        let (own_sum, own_tokens) = model.loss(batch?);
        sum += own_sum.try_into_scalar::<f64>().map_err(Error::other)?;
        tokens += own_tokens.try_into_scalar::<f64>().map_err(Error::other)?;
    }
    Ok(serde_json::json!({
        "step": train.step(),
        "loss": loss,
        "eval_tokens": tokens,
        "eval_loss": sum / tokens,
        "gain_over_uniform": (vocabulary as f64).ln() - sum / tokens,
    }))
}

fn main() -> ExitCode {
    common::finish(run(Flags::parse()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_has_the_same_logits_wherever_it_is_packed() {
        let device = feedline_burn::device("flex").unwrap();
        let model = Model::new(16, 5, &device);
        let logits = |tokens: [i32; 5], segments: [i32; 5], positions: [i32; 5], first: usize| {
            let [tokens, segments, positions] =
                [tokens, segments, positions].map(|row| Tensor::from_ints([row], &device));
            model.logits(&Rows { tokens, segments, positions }).narrow(1, first, 3)
        };
        let alone = logits([7, 8, 9, 0, 0], [1, 1, 1, 0, 0], [0, 1, 2, 0, 0], 0);
        let distance = |other: Tensor<3>| {
            (other - alone.clone()).abs().max().try_into_scalar::<f32>().unwrap()
        };
        assert!(distance(logits([3, 4, 7, 8, 9], [1, 1, 2, 2, 2], [0, 1, 0, 1, 2], 2)) < 1e-4);
        assert!(distance(logits([3, 4, 7, 8, 9], [1; 5], [0, 1, 0, 1, 2], 2)) > 1e-3);
    }
}
