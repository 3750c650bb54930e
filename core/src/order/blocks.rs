//! The units that the `window` shuffle permutes.

use alloc::vec::Vec;

use crate::{Error, Result};

/// The blocks in a window.
pub(super) const BLOCKS: u64 = 8;
const MAX_BLOCK_SAMPLES: u64 = 1 << 24;

/// Runs of adjacent samples: of one size, or whole files.
#[derive(Clone, Debug)]
pub(super) struct Blocks {
    pub(super) samples: u64,
    /// Where files are permuted in place of blocks: each one's first sample, then the total.
    pub(super) files: Option<Vec<u64>>,
}

impl Blocks {
    pub(super) fn equal(samples: u64) -> Result<Self> {
        if !(1..=MAX_BLOCK_SAMPLES).contains(&samples) {
            return Err(Error::new(format_args!(
                "a block must have from 1 to {MAX_BLOCK_SAMPLES} samples, not {samples}"
            )));
        }
        Ok(Self { samples, files: None })
    }

    pub(super) fn files(sizes: &[u64], total: u64, block: u64) -> Result<Self> {
        let mut starts = alloc::vec![0u64];
        for (file, size) in sizes.iter().enumerate() {
            starts.push(starts[file].saturating_add(*size));
        }
        if starts[sizes.len()] != total {
            return Err(Error::new(format_args!("the files do not add up to {total} samples")));
        }
        Ok(Self { files: Some(starts), ..Self::equal(block)? })
    }

    /// The samples in the largest block or file.
    pub(super) fn largest(&self) -> u64 {
        let sizes = self.files.iter().flat_map(|starts| starts.windows(2));
        sizes.map(|file| file[1] - file[0]).max().unwrap_or(self.samples)
    }

    pub(super) fn file_count(&self) -> Option<usize> {
        self.files.as_ref().map(|starts| starts.len() - 1)
    }

    /// The blocks of `total` samples as whole files, whose windows may start anywhere.
    pub(super) fn into_files(self, total: u64) -> Self {
        let starts = || (0..total).step_by(self.samples as usize).chain([total]).collect();
        Self { files: Some(self.files.unwrap_or_else(starts)), ..self }
    }
}
