use serde::{Deserialize, Serialize};

/// One delivery of one sample: which it is, and in which pass over its source.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct SampleId {
    /// The source's place among the pipeline's sources, from 0.
    pub source: u32,
    /// The pass over that source, from 0.
    pub epoch: u64,
    /// The sample's place in its source's storage order, from 0.
    pub index: u64,
}
