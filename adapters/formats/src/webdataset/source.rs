//! Tar shards as a source.

use std::path::Path;

use feedline_core::Result;
use feedline_core::nemo::ShardSampler;
use feedline_loader::{Info, Request, Source};

use crate::{FileSet, Sample, Shards};

/// A [`FileSet`] of tar shards.
#[derive(Debug)]
pub struct WebDataset(FileSet);

impl WebDataset {
    /// Opens the shards of a file, a folder, a glob, a brace pattern or a URL. [`Shards`] has more
    /// options.
    pub fn open(shards: impl AsRef<Path>) -> Result<Self> {
        Shards::new([shards]).open().map(Self)
    }

    /// The number of shards.
    pub fn shards(&self) -> usize {
        self.0.shards()
    }

    /// See [`FileSet::in_nemo_order`].
    pub fn in_nemo_order(self, sampler: &ShardSampler, passes: u64) -> Result<Self> {
        self.0.in_nemo_order(sampler, passes).map(Self)
    }
}

impl Source for WebDataset {
    type Sample = Sample;

    fn info(&self) -> Info {
        self.0.info()
    }

    fn read(&self, request: &mut Request<'_>, out: &mut Vec<Sample>) -> Result<()> {
        self.0.read(request, out)
    }

    fn will_read(&self, indices: &[u64]) {
        self.0.will_read(indices);
    }

    fn key(&self, index: u64, sample: &Sample, out: &mut String) {
        self.0.key(index, sample, out);
    }

    fn find(&self, key: &str) -> Result<Vec<u64>> {
        self.0.find(key)
    }
}
