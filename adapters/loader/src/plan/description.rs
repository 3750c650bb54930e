//! What a run will do, for people and for logs.

use std::ops::Range;

use feedline_core::lane::Weigh;
use feedline_core::log::Pieces;
use feedline_core::{Finite, Layout, Shuffle, Timeline};

use super::{Forecast, Lengths, Plan};
use crate::{Info, World};

/// What a run will do. It displays as a table: each source's share, tokens and epochs in each phase.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The seed.
    pub seed: u64,
    /// The global batch at step 0, and its lanes.
    pub layout: Layout,
    /// The batch and the rows of each step.
    pub timeline: Timeline,
    /// This rank and the number of ranks.
    pub world: World,
    /// The rows that this rank takes at the first step. It takes the same part of every batch.
    pub rows: Vec<Range<usize>>,
    /// The first step.
    pub start: u64,
    /// The step before which the run ends, if that is known. A packed run by epochs may end sooner.
    pub end: Option<u64>,
    /// The passes over the data after which the run ends, if it does.
    pub epochs: Option<u64>,
    /// Whether the run is an evaluation.
    pub eval: bool,
    /// Whether a row holds several documents.
    pub packed: bool,
    /// Whether a document may come in several pieces.
    pub pieces: Pieces,
    /// The tokens that a row has room for, if rows are of tokens.
    pub row_tokens: Option<u64>,
    /// The rows of an evaluation, without its padding.
    pub eval_rows: Option<u64>,
    /// Whether reaching a step without a checkpoint means reading all the samples before it.
    pub replays: bool,
    /// A hash of the seed, the data, and the pipeline as it is at step 0.
    pub fingerprint: u64,
    /// The sources with a weight above 0 in any phase.
    pub sources: Vec<SourceDescription>,
    /// The phases, of which the first starts at step 0.
    pub phases: Vec<PhaseDescription>,
}

/// One source of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourceDescription {
    /// The number that its samples' ids carry.
    pub number: u32,
    /// Its name in a mix.
    pub name: Option<String>,
    /// Its size and its files.
    pub info: Info,
    /// Its share of the weights at the run's first step, from 0 to 1.
    pub share: f64,
    /// Its shuffle.
    pub shuffle: Shuffle,
    /// Whether some of its samples may be filtered out or skipped.
    pub selective: bool,
    /// Whether its samples are documents that are packed.
    pub packed: bool,
}

/// One phase of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PhaseDescription {
    /// Its first step.
    pub from_step: u64,
    /// The rows of the global batch.
    pub batch: usize,
    /// The steps whose data is passed over before its first.
    pub skip: u64,
    /// What it takes from each of [`Description::sources`].
    pub sources: Vec<Forecast>,
}

impl Plan {
    /// `lengths` has what is known of each slot's documents, or is empty.
    pub(crate) fn describe(&self, lengths: &[Option<Lengths>]) -> Description {
        let mut slots: Vec<usize> = (0..self.sources.len()).collect();
        slots.sort_by_key(|&slot| self.sources[slot].config.number);
        let phases = self.schedule.phases.iter().map(|phase| {
            let forecasts = self.forecast(phase, lengths);
            let sources = slots.iter().map(|&slot| forecasts[slot]).collect();
            PhaseDescription {
                from_step: phase.from_step,
                batch: phase.batch,
                skip: phase.skip,
                sources,
            }
        });
        let phases: Vec<PhaseDescription> = phases.collect();
        let first = &phases[self.schedule.number_at(self.settings.start)];
        let sources = slots.iter().zip(&first.sources).map(|(&slot, forecast)| {
            let source = &self.sources[slot];
            SourceDescription {
                number: source.config.number,
                name: source.config.name.clone(),
                info: source.config.info.clone(),
                share: forecast.share,
                shuffle: source.order.shuffle(),
                selective: source.config.selects(),
                packed: source.packer.is_some(),
            }
        });
        Description {
            seed: self.settings.seed,
            layout: self.timeline.layout(),
            timeline: self.timeline.clone(),
            world: self.world.clone(),
            rows: self.rows.clone(),
            start: self.settings.start,
            end: self.end,
            epochs: self.epochs(),
            eval: self.settings.eval,
            packed: self.packs(),
            pieces: self.pieces(),
            row_tokens: self.row_cells(),
            eval_rows: self.finite.filter(|_| self.settings.eval).map(Finite::rows),
            replays: self.replays(),
            fingerprint: self.history.fingerprint,
            sources: sources.collect(),
            phases,
        }
    }

    fn pieces(&self) -> Pieces {
        let takes_turns = self.settings.weigh() == Weigh::Tokens
            || self.sources.iter().any(|source| source.shared_packer().is_none());
        match self.splits() {
            false => Pieces::Whole,
            true if self.schedule.is_steady() && !(takes_turns && self.sources.len() > 1) => {
                Pieces::Consecutive
            }
            true => Pieces::Scattered,
        }
    }
}
