//! The nested configuration on the first line of an Energon loader.
//!
//! A run counts as restored when its workers' first `worker_idx` add up to more than its first
//! `global_idx`. That sum is the step it resumed at.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::EnergonLoader;

/// Only these fields are kept: a real configuration lists every shard and slice.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    #[serde(rename = "type")]
    kind: String,
    size: Option<u64>,
    map_fn_config: Option<Factory>,
    dataset: Option<Box<Config>>,
    dataset_weights: Vec<(Config, IgnoredAny)>,
    datasets: Vec<Config>,
}

#[derive(Deserialize)]
struct Factory {
    training: Option<bool>,
    #[serde(rename = "_path")]
    path: Option<String>,
    #[serde(rename = "path")]
    path_in_version_5: Option<String>,
    #[serde(default)]
    shards: Vec<Shard>,
}

/// The shards of a joined dataset come in lists, which say nothing that is needed.
#[derive(Deserialize)]
#[serde(untagged)]
enum Shard {
    Counted { count: u64 },
    Other(IgnoredAny),
}

impl Config {
    pub(super) fn describe(self, loader: &mut EnergonLoader) {
        if self.kind == "ShuffleBufferDataset" {
            loader.buffer = loader.buffer.saturating_add(self.size.unwrap_or(0));
        }
        if let Some(factory) = self.map_fn_config.filter(|factory| factory.training.is_some()) {
            if loader.datasets == 0 {
                loader.training = factory.training;
                loader.path = factory.path.or(factory.path_in_version_5).unwrap_or_default();
            }
            loader.datasets += 1;
            for shard in factory.shards {
                if let Shard::Counted { count } = shard {
                    loader.samples = loader.samples.saturating_add(count);
                    loader.largest_shard = loader.largest_shard.max(count);
                }
            }
        }
        let blended = self.dataset_weights.into_iter().map(|(config, _)| config);
        for inner in
            self.dataset.map(|inner| *inner).into_iter().chain(blended).chain(self.datasets)
        {
            inner.describe(loader);
        }
    }
}
