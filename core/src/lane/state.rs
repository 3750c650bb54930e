//! What a checkpoint holds of a lane.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::SampleId;

/// A document that a lane has drawn, and has not delivered whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    /// Which sample it is.
    pub id: SampleId,
    /// The number of its tokens that earlier rows hold.
    pub offset: u64,
}

/// All that a lane needs to go on. It holds no sample data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneState {
    pub(crate) lane: usize,
    pub(crate) cursors: Vec<u64>,
    pub(crate) kept: Vec<u64>,
    pub(crate) waiting: Vec<Waiting>,
    /// How many of the last of `waiting` are in no pool, but wait for their sources' next turns.
    pub(crate) held: usize,
    /// What the mixes have counted since the weights last changed. Empty if that is `kept`.
    pub(crate) counts: Vec<u64>,
}

impl LaneState {
    /// A lane of one source that has delivered `count` samples and skipped none.
    #[doc(hidden)] // For tests.
    pub fn unskipped(lane: usize, count: u64) -> Self {
        Self { lane, cursors: alloc::vec![count], kept: alloc::vec![count], ..Self::default() }
    }

    /// The lane's number.
    pub fn lane(&self) -> usize {
        self.lane
    }

    /// The next position of the lane's stream of each source that has had a weight.
    pub fn cursors(&self) -> &[u64] {
        &self.cursors
    }

    /// The documents that the lane has drawn, and has not delivered whole.
    pub fn waiting(&self) -> &[Waiting] {
        &self.waiting
    }

    /// Whether the lane has dropped any sample of `source`.
    pub fn has_dropped(&self, source: usize) -> bool {
        self.cursors.get(source) != self.kept.get(source)
    }
}
