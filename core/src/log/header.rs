use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;

use serde::{Deserialize, Serialize};

use super::details::{Details, PhaseInfo, Pieces};

/// The most bytes that a source spends on its parts. Every rank writes them, on every restart.
const MAX_PARTS_BYTES: usize = 256 << 10;

/// What a log says about the process that wrote it.
///
/// ```
/// use feedline_core::log::{Header, SourceInfo};
///
/// let shards = SourceInfo::new("", 1440).parts([("a.tar", 1000), ("b.tar", 440)]);
/// let run = Header::new(256).rank(1, 4).seed(7).shuffle("full").source(shards);
/// assert_eq!(run.sample_name(0, 1017), "b.tar, sample 17");
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub(crate) rank: u32,
    pub(crate) ranks: u32,
    pub(crate) batch: u64,
    /// Empty for the rank's equal share.
    pub(crate) rows: Vec<Range<u64>>,
    pub(crate) first_step: u64,
    pub(crate) seed: u64,
    pub(crate) shuffle: String,
    pub(crate) fingerprint: u64,
    pub(crate) training: bool,
    pub(crate) filtered: bool,
    pub(crate) sources: Vec<SourceInfo>,
    /// Stored apart, since version 1 lacks them.
    #[serde(skip)]
    pub(crate) details: Details,
}

impl Header {
    /// Rank 0 of 1 of a training run from step 0, whose global batch has `batch` rows at its first step.
    pub fn new(batch: u64) -> Self {
        Self {
            rank: 0,
            ranks: 1,
            batch,
            rows: Vec::new(),
            first_step: 0,
            seed: 0,
            shuffle: String::new(),
            fingerprint: 0,
            training: true,
            filtered: false,
            sources: Vec::new(),
            details: Details::default(),
        }
    }

    /// This process is number `rank` of `ranks`.
    #[must_use]
    pub fn rank(self, rank: u32, ranks: u32) -> Self {
        Self { rank, ranks, ..self }
    }

    /// The rows of the global batch that this host takes; by default its rank's equal share.
    /// Hosts that take the same rows are replicas, which the audit does not report as overlap.
    #[must_use]
    pub fn rows(self, rows: impl IntoIterator<Item = Range<u64>>) -> Self {
        Self { rows: rows.into_iter().collect(), ..self }
    }

    /// The step that the process began at, after a resume or a seek.
    #[must_use]
    pub fn first_step(self, first_step: u64) -> Self {
        Self { first_step, ..self }
    }

    /// The seed of the order.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The name of the shuffle: `full`, `window` or `none`.
    #[must_use]
    pub fn shuffle(self, name: impl ToString) -> Self {
        Self { shuffle: name.to_string(), ..self }
    }

    /// A hash of the pipeline and the data, equal on every rank and after every resume.
    /// Logs that differ in it are read as different loaders.
    #[must_use]
    pub fn fingerprint(self, fingerprint: u64) -> Self {
        Self { fingerprint, ..self }
    }

    /// Whether the run trains (the default) or evaluates.
    #[must_use]
    pub fn training(self, training: bool) -> Self {
        Self { training, ..self }
    }

    /// Whether samples may be left out on purpose, so that unseen ones are not `missing`.
    #[must_use]
    pub fn filtered(self, filtered: bool) -> Self {
        Self { filtered, ..self }
    }

    /// Whether documents may be split, so that a sample's id comes once for each of its pieces.
    #[must_use]
    pub fn pieces(mut self, pieces: Pieces) -> Self {
        self.details.pieces = pieces;
        self
    }

    /// What [`Header::pieces`] was given.
    pub fn has_pieces(&self) -> Pieces {
        self.details.pieces
    }

    /// All the phases of a run whose plan changes, in order from step 0.
    #[must_use]
    pub fn phases(mut self, phases: impl IntoIterator<Item = PhaseInfo>) -> Self {
        self.details.phases = phases.into_iter().collect();
        self
    }

    /// The rows of the global batch at `step`.
    pub fn batch_at(&self, step: u64) -> u64 {
        let phases = &self.details.phases;
        let begun = phases.partition_point(|phase| phase.from_step <= step);
        phases[..begun].last().map_or(self.batch, |phase| phase.batch)
    }

    /// The first step at which this run and `other` have different phases, if there is one.
    pub fn diverges_from(&self, other: &Self) -> Option<u64> {
        let changes = |run: &'_ Self| -> Vec<PhaseInfo> {
            let phases = run.details.phases.iter();
            phases.filter(|phase| phase.from_step > 0 || phase.skip > 0).cloned().collect()
        };
        let (own, others) = (changes(self), changes(other));
        let same = own.iter().zip(&others).take_while(|(own, other)| own == other).count();
        [own.get(same), others.get(same)].into_iter().flatten().map(|it| it.from_step).min()
    }

    /// Adds the next source. [`SampleId::source`](crate::SampleId::source) counts these calls.
    #[must_use]
    pub fn source(mut self, source: SourceInfo) -> Self {
        self.sources.push(source);
        self
    }

    /// Which process wrote the log, and from which step.
    pub fn process(&self) -> Process {
        let mut rows = self.rows.clone();
        if rows.is_empty() {
            let edge =
                |rank: u128| (rank * u128::from(self.batch) / u128::from(self.ranks.max(1))) as u64;
            rows.push(edge(self.rank.into())..edge(u128::from(self.rank) + 1));
        }
        let Self { rank, ranks, batch, first_step, .. } = *self;
        Process { rank, ranks, batch, rows, first_step }
    }

    /// Whether the run trains rather than evaluates.
    pub fn is_training(&self) -> bool {
        self.training
    }

    /// A line that is the same for all the logs of one order, and differs between orders.
    pub fn describe(&self) -> String {
        let (Self { seed, shuffle, fingerprint, .. }, batch) = (self, self.batch_at(0));
        format!("feedline {fingerprint:016x}, batch {batch}, seed {seed}, shuffle {shuffle}")
    }

    /// How findings name the sample at `index` of the source numbered `source`.
    pub fn sample_name(&self, source: u32, mut index: u64) -> String {
        let Some(source) = self.sources.get(source as usize) else {
            return format!("source {source}, sample {index}");
        };
        let colon = if source.name.is_empty() { "" } else { ":" };
        for (part, samples) in &source.parts {
            if index < *samples {
                return format!("{}{colon}{part}, sample {index}", source.name);
            }
            index -= samples;
        }
        format!("{}{colon}sample {index}", source.name)
    }
}

/// A process's place in a [`Header`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Its rank.
    pub rank: u32,
    /// The world size.
    pub ranks: u32,
    /// The rows of the global batch at its first step.
    pub batch: u64,
    /// The rows that it takes.
    pub rows: Vec<Range<u64>>,
    /// The step that it began at.
    pub first_step: u64,
}

/// One source of a [`Header`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceInfo {
    pub(crate) name: String,
    pub(crate) samples: u64,
    pub(crate) weight: f64,
    pub(crate) parts: Vec<(String, u64)>,
}

impl SourceInfo {
    /// A source of weight 1. `name` may be empty, and `samples` is 0 if the size is unknown.
    pub fn new(name: impl Into<String>, samples: u64) -> Self {
        Self { name: name.into(), samples, weight: 1.0, parts: Vec::new() }
    }

    /// The source's weight in a mix.
    #[must_use]
    pub fn weight(self, weight: f64) -> Self {
        Self { weight, ..self }
    }

    /// The name and the sample count of each shard, in storage order. Past 256 KiB none is kept
    /// or read further, and samples are named by their number in the source.
    #[must_use]
    pub fn parts<S: Into<String>>(mut self, parts: impl IntoIterator<Item = (S, u64)>) -> Self {
        let mut bytes = 0;
        self.parts.clear();
        for (name, samples) in parts {
            let name = name.into();
            bytes += name.len() + 4;
            if bytes > MAX_PARTS_BYTES {
                self.parts = Vec::new();
                break;
            }
            self.parts.push((name, samples));
        }
        self
    }
}
