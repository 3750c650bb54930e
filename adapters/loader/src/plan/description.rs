//! What a run will do, for people and for logs.

use std::fmt;
use std::ops::Range;

use feedline_core::{Finite, Layout, Shuffle};

use super::Plan;
use crate::{Info, World};

/// What a run will do. It displays as a table of the sources: size, share, and epochs to come.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The seed.
    pub seed: u64,
    /// The global batch and its lanes.
    pub layout: Layout,
    /// This rank and the number of ranks.
    pub world: World,
    /// The rows that this rank takes.
    pub rows: Vec<Range<usize>>,
    /// The first step.
    pub start: u64,
    /// The step before which the run ends, if it does.
    pub end: Option<u64>,
    /// Whether the run is an evaluation.
    pub eval: bool,
    /// Whether a row holds several documents.
    pub packed: bool,
    /// Whether a long document comes in several pieces.
    pub splits: bool,
    /// The rows of an evaluation, without its padding.
    pub eval_rows: Option<u64>,
    /// Whether reaching a step without a checkpoint means reading all the samples before it.
    pub replays: bool,
    /// A hash of the seed, the batch, the pipeline and the data.
    pub fingerprint: u64,
    /// The sources with a weight above 0.
    pub sources: Vec<SourceDescription>,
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
    /// Its share of the samples, from 0 to 1.
    pub share: f64,
    /// Its shuffle.
    pub shuffle: Shuffle,
    /// Whether some of its samples may be filtered out or skipped.
    pub selective: bool,
}

impl Plan {
    pub(crate) fn describe(&self) -> Description {
        let total: f64 = self.sources.iter().map(|one| one.config.info.samples() as f64).sum();
        let sources = self.sources.iter().enumerate().map(|(slot, source)| SourceDescription {
            number: source.config.number,
            name: source.config.name.clone(),
            info: source.config.info.clone(),
            share: match self.settings.eval {
                true => source.config.info.samples() as f64 / total.max(1.0),
                false => self.mix.share(slot),
            },
            shuffle: source.order.shuffle(),
            selective: source.config.selects(),
        });
        Description {
            seed: self.settings.seed,
            layout: self.layout,
            world: self.world.clone(),
            rows: self.rows.clone(),
            start: self.settings.start,
            end: self.end,
            eval: self.settings.eval,
            packed: self.packer.is_some(),
            splits: self.splits(),
            eval_rows: self.finite.filter(|_| self.settings.eval).map(Finite::rows),
            replays: self.replays(),
            fingerprint: self.history.fingerprint,
            sources: sources.collect(),
        }
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |source: &SourceDescription| source.name.clone().unwrap_or("data".into());
        let width = self.sources.iter().map(|one| name(one).chars().count()).fold(6, usize::max);
        let (steps, heading) = match self.end {
            Some(end) => (end, format!("epochs by step {end}")),
            None => (1000, "epochs in each 1000 steps".into()),
        };
        write!(f, "{:width$}  {:>14}  {:>6}  shuffle  {heading}", "source", "samples", "share")?;
        for source in &self.sources {
            let samples = source.info.samples();
            let rows = steps as f64 * self.layout.batch() as f64 * source.share;
            let whole_pass = self.eval_rows.is_some_and(|all| rows >= all as f64 * source.share);
            let epochs = if whole_pass { 1.0 } else { rows / samples as f64 };
            // Dropped samples and packed rows both use the source up sooner.
            let least =
                if source.selective && self.replays && !whole_pass { "at least " } else { "" };
            let (name, share, shuffle) =
                (name(source), 100.0 * source.share, source.shuffle.name());
            write!(
                f,
                "\n{name:width$}  {samples:>14}  {share:>5.1}%  {shuffle:7}  {least}{epochs:.2}"
            )?;
        }
        Ok(())
    }
}
