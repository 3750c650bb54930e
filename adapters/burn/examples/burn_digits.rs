//! Trains a small network on images of digits in WebDataset shards, and evaluates it.
//!
//! ```sh
//! cargo run --release -p feedline-burn --example burn_digits -- \
//!     --train data/digits/train --test data/digits/test --steps 400
//! ```

mod common;

use std::process::ExitCode;

use burn::lr_scheduler::exponential::ExponentialLrSchedulerConfig;
use burn::nn::{Dropout, DropoutConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::relu;
use burn::train::ClassificationOutput;
use clap::Parser;
use feedline::image::Image;
use feedline::{Error, Example, Pipeline, Result, Sample, WebDataset, decode};
use feedline_burn::{Feed, Mask, Upload};

const BATCH: usize = 32;
const CLASSES: usize = 10;

/// Trains a small network on 8x8 images of digits, and prints its accuracy as JSON.
#[derive(Parser)]
struct Flags {
    /// Shards with the fields png and cls
    #[arg(long, value_name = "DIR")]
    train: String,
    /// Shards to evaluate on
    #[arg(long, value_name = "DIR")]
    test: String,
    #[command(flatten)]
    run: common::Run,
}

fn example(sample: &Sample) -> Result<Example> {
    let (image, label) =
        (Image::decode(sample.field("png")?)?, decode::class(sample.field("cls")?)?);
    if image.shape() != [8, 8, 1] || !(0..CLASSES as i64).contains(&label) {
        let found = format!("an image of {:?} with the class {label}", image.shape());
        return Err(Error::new(format!("{found} is not a grey digit of 8x8 pixels")));
    }
    Ok(Example::new().with("image", image.to_array()).with("label", label as i32))
}

struct Digits {
    images: Tensor<2>,
    labels: Tensor<1, Int>,
    mask: Mask,
}

/// Pixels travel as bytes, and become floats on the device.
fn upload(batch: &Upload) -> Result<Digits> {
    let images = batch.int::<4>("image")?.float().flatten(1, 3) / 255.0;
    Ok(Digits { images, labels: batch.int("label")?, mask: batch.mask() })
}

#[derive(Module, Debug)]
struct Network {
    hidden: Linear,
    dropout: Dropout,
    output: Linear,
}

impl Network {
    fn new(device: &Device) -> Self {
        Self {
            hidden: LinearConfig::new(64, 128).init(device),
            dropout: DropoutConfig::new(0.1).init(),
            output: LinearConfig::new(128, CLASSES).init(device),
        }
    }

    fn classify(&self, batch: Digits) -> ClassificationOutput {
        let hidden = self.dropout.forward(relu(self.hidden.forward(batch.images)));
        batch.mask.classification(self.output.forward(hidden), batch.labels)
    }
}

fn run(Flags { train, test, run }: Flags) -> Result<serde_json::Value> {
    let device = feedline_burn::device(&run.device)?;
    let open = |shards: &str| {
        let pipeline = Pipeline::new(WebDataset::open(shards)?).seed(run.seed).shuffle(run.shuffle);
        let pipeline = pipeline.try_map_as("decode", |sample, _| example(&sample));
        Ok::<_, Error>(pipeline.batch_arrays(BATCH))
    };
    let test = Feed::arrays(open(&test)?.eval(), upload).on(&device);
    let device = device.autodiff();
    let train = Feed::arrays(open(&train)?.steps(run.steps), upload).on(&device);

    let scheduler = ExponentialLrSchedulerConfig::new(0.01, 0.997).init().map_err(Error::new)?;
    let loss = |model: &Network, batch| model.classify(batch).loss.mean();
    let (model, loss) = common::train(&run, Network::new(&device), scheduler, &train, loss)?;

    let (mut samples, mut right) = (0, 0);
    for batch in test.steps() {
        let ClassificationOutput { output, targets, .. } = model.classify(batch?);
        samples += targets.dims()[0];
        let hits = output.argmax(1).squeeze_dim::<1>(1).equal(targets).int().sum();
        right += hits.try_into_scalar::<i64>().map_err(Error::other)?;
    }
    Ok(serde_json::json!({
        "step": train.step(),
        "loss": loss,
        "eval_samples": samples,
        "eval_accuracy": right as f64 / samples as f64,
    }))
}

fn main() -> ExitCode {
    common::finish(run(Flags::parse()))
}
