//! Feeds [burn] from a feedline pipeline: the same order on every run, a resume at any step, and
//! errors that reach the training loop.
//!
//! [`DataLoaderBuilder`] takes the place of burn's own, with the same dataset and batcher:
//!
//! ```
//! use burn::data::dataloader::batcher::Batcher;
//! use burn::data::dataset::InMemDataset;
//! use burn::prelude::*;
//! use feedline_burn::DataLoaderBuilder;
//!
//! struct Stack;
//!
//! impl Batcher<f32, Tensor<1>> for Stack {
//!     fn batch(&self, items: Vec<f32>, device: &Device) -> Tensor<1> {
//!         Tensor::from_floats(&items[..], device)
//!     }
//! }
//!
//! let device = feedline_burn::device("flex")?.autodiff();
//! let build = |workers| {
//!     let builder = DataLoaderBuilder::new(Stack).batch_size(8).shuffle(7).num_workers(workers);
//!     builder.set_device(device.clone()).build(InMemDataset::new((0..80u8).map(f32::from).collect()))
//! };
//! let (first, second) = (build(1), build(4));
//! assert_eq!(first.iter().take(3).count(), 3);
//!
//! // Other threads, and a start in the middle of the epoch: the same batches.
//! second.resume(first.position()?)?;
//! for (one, other) in first.iter().zip(second.iter()) {
//!     assert_eq!(one?.into_data(), other?.into_data());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To do this | Start at |
//! | --- | --- |
//! | Feed any pipeline to your `Batcher` | [`Feed::batcher`], [`DatasetSource`] |
//! | Upload named arrays as tensors | [`Feed::arrays`], [`Upload`] |
//! | Count each sample of an evaluation once | [`Mask`] |
//! | Save and resume at any step | [`Resumable`] with burn's learner, [`Snapshot`] in your own loop |
//! | Choose a device, and time its work | [`device`], [`barrier`] |

mod batcher;
mod builder;
mod dataset;
mod device;
mod dtype;
mod feed;
mod grouped;
mod mask;
mod snapshot;
mod strategy;
mod upload;
mod uploader;

pub use builder::DataLoaderBuilder;
pub use dataset::DatasetSource;
pub use device::{barrier, device};
pub use feed::{Feed, Position, Steps};
pub use feedline_monitor::Schedule;
pub use mask::Mask;
pub use snapshot::{Snapshot, Snapshots};
pub use strategy::Resumable;
pub use upload::Upload;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/burn.md")]
struct Manual;
