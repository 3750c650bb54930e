//! What version 2 of the log adds to a run's header: pieces of documents, and phases.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

/// How the ids of a log's documents come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Pieces {
    /// Once for each delivery.
    #[default]
    Whole,
    /// Once for each piece. All pieces but the last are in consecutive rows of their lane.
    Consecutive,
    /// Once for each piece, with any rows between them.
    Scattered,
}

/// What holds in a run from some step on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhaseInfo {
    /// Its first step.
    pub from_step: u64,
    /// The rows of the global batch.
    pub batch: u64,
    /// The steps whose data is passed over before its first.
    pub skip: u64,
    /// The number and the share of each source with a weight.
    pub shares: Vec<(u32, f64)>,
}

/// A log has version 1 if these are the defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Details {
    pub(crate) pieces: Pieces,
    pub(crate) phases: Vec<PhaseInfo>,
}
