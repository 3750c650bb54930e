//! What the audit is given: the deliveries, and what else is known of the run.

use alloc::string::String;
use alloc::vec::Vec;

use crate::log::Header;

/// What one rank delivered in one step.
#[derive(Clone, Copy, Debug)]
pub struct Delivery<'a> {
    pub(super) step: u64,
    pub(super) rank: u32,
    pub(super) keys: &'a [u32],
    pub(super) epochs: &'a [u32],
}

impl<'a> Delivery<'a> {
    /// `keys` are numbers from [`Keys`](crate::log::Keys). Ranks count from 0, with no large gap.
    pub fn new(step: u64, rank: u32, keys: &'a [u32]) -> Self {
        Self { step, rank, keys, epochs: &[] }
    }

    /// Each key's pass over its own source, where the loader knows it. A key that comes twice in
    /// one pass is then counted exactly, and no other return is early.
    #[must_use]
    pub fn epochs(self, epochs: &'a [u32]) -> Self {
        Self { epochs, ..self }
    }
}

/// What is known of a run besides its deliveries. The default is a whole training run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Facts {
    /// The size of the data set.
    pub samples: Option<u64>,
    /// The header of a feedline log, which names the samples and gives their number.
    pub run: Option<Header>,
    /// What to call each rank, if not its number.
    pub rank_names: Vec<String>,
    /// The ranks that must end together, each with its last step. By default, all of them.
    pub ends: Option<Vec<(u32, u64)>>,
    /// The loader evaluates, so it need not shuffle.
    pub evaluation: bool,
    /// Some ranks' logs are absent.
    pub partial: bool,
    /// Different samples may have the same key.
    pub shared_keys: bool,
    /// The samples that all of the run's shuffle buffers hold together.
    pub buffered: u64,
}
