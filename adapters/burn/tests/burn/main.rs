//! The adapter as a burn user meets it. Tests over [`devices`] also run on wgpu with its feature.
#![cfg(feature = "flex")]

mod ddp;
mod learner;
mod loader;
mod model;
mod snapshots;
mod upload;

use std::sync::Arc;

use burn::data::dataloader::DataLoader;
use burn::data::dataloader::batcher::Batcher;
use burn::prelude::*;

/// A build with `wgpu` fails here if the machine has no adapter, and so cannot pass untested.
fn devices() -> Vec<Device> {
    let names = ["flex"].into_iter().chain(cfg!(feature = "wgpu").then_some("wgpu"));
    names.map(|name| feedline_burn::device(name).unwrap()).collect()
}

/// A batch is its items.
struct Plain;

impl Batcher<u64, Vec<u64>> for Plain {
    fn batch(&self, items: Vec<u64>, _: &Device) -> Vec<u64> {
        items
    }
}

fn epoch<O>(loader: &Arc<impl DataLoader<O> + ?Sized>) -> Vec<O> {
    loader.iter().map(Result::unwrap).collect()
}

#[track_caller]
fn assert_says(error: impl ToString, words: &str) {
    let message = error.to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

#[test]
fn a_device_that_is_not_there_is_refused_with_the_cure() {
    assert_says(feedline_burn::device("tpu").unwrap_err(), "give flex, wgpu or cuda");
    assert_says(feedline_burn::device("flex:x").unwrap_err(), "give flex, wgpu or cuda");
    assert_says(feedline_burn::device("flex:1").unwrap_err(), "flex finds 1");
    #[cfg(not(feature = "cuda"))]
    assert_says(feedline_burn::device("cuda:1").unwrap_err(), "the feature `cuda`");
}
