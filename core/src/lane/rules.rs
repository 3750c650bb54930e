//! What all the lanes of a run follow: the weights in each phase, the packers, and the end.

use alloc::sync::Arc;
use alloc::vec::Vec;

use super::{Mix, Packer, Weigh};
use crate::{Error, Result, Timeline};

/// The weights of a phase. The sources that share a packer are a *group*, as are those with none.
/// A lane chooses a group for each row, and within it a source for each document.
#[derive(Debug)]
pub(super) struct Blend {
    /// The turn of the timeline from which it holds.
    pub(super) from_turn: u128,
    pub(super) groups: Vec<Group>,
    pub(super) mix: Mix,
    /// The number of sources up to the last that has had a weight so far.
    pub(super) sources: usize,
}

#[derive(Debug)]
pub(super) struct Group {
    pub(super) packer: Option<usize>,
    /// Those with a weight, in ascending order.
    pub(super) sources: Vec<usize>,
    pub(super) mix: Mix,
    pub(super) counts_tokens: bool,
}

/// The end of a run that takes each source in turn, whatever its weight.
#[derive(Clone, Debug)]
pub(super) struct Passes {
    pub(super) samples: Vec<u64>,
    pub(super) epochs: u64,
    pub(super) fresh_starts: Vec<u64>,
}

/// What all the lanes of a run follow.
#[derive(Debug)]
pub struct Rules {
    pub(super) timeline: Timeline,
    pub(super) packers: Vec<Packer>,
    pub(super) packer_of: Vec<Option<usize>>,
    pub(super) weigh: Weigh,
    pub(super) blends: Vec<Blend>,
    pub(super) passes: Option<Passes>,
}

/// Sets up [`Rules`].
#[derive(Debug)]
#[must_use]
pub struct RulesBuilder {
    rules: Rules,
    weights: Vec<(u64, Vec<f64>)>,
}

impl RulesBuilder {
    /// Each source's weight from `from_step` on. Call it for step 0, and then for later steps.
    pub fn weights(mut self, from_step: u64, weights: &[f64]) -> Self {
        self.weights.push((from_step, weights.into()));
        self
    }

    /// Packs the documents of `sources` together. A source with no packer gives a row for each sample.
    pub fn packer(mut self, packer: Packer, sources: impl IntoIterator<Item = usize>) -> Self {
        let Rules { packers, packer_of, .. } = &mut self.rules;
        sources.into_iter().for_each(|source| packer_of[source] = Some(packers.len()));
        packers.push(packer);
        self
    }

    /// What the weights count.
    pub fn weigh(mut self, weigh: Weigh) -> Self {
        self.rules.weigh = weigh;
        self
    }

    /// Takes each source in turn, for `epochs` passes over its `samples`, after which rows are empty.
    /// An epoch's documents are all packed before the next one's. Each of `fresh_starts` is an epoch
    /// that waits for the next step.
    pub fn passes(mut self, samples: Vec<u64>, epochs: u64, fresh_starts: Vec<u64>) -> Self {
        self.rules.passes = Some(Passes { samples, epochs, fresh_starts });
        self
    }

    /// Checks the weights.
    pub fn build(self) -> Result<Arc<Rules>> {
        let Self { mut rules, weights } = self;
        let sources = rules.packer_of.len();
        let is_sound = weights.first().is_some_and(|first| first.0 == 0)
            && weights.is_sorted_by(|a, b| a.0 < b.0)
            && weights.iter().all(|phase| phase.1.len() == sources)
            && rules.passes.as_ref().is_none_or(|passes| passes.samples.len() == sources);
        if !is_sound {
            return Err(Error::new(
                "each source needs a weight at step 0, and in each later phase",
            ));
        }
        for (from_step, weights) in weights {
            let blend = rules.blend(from_step, &weights)?;
            rules.blends.push(blend);
        }
        Ok(Arc::new(rules))
    }
}

impl Rules {
    /// Starts the rules of a run with this many sources.
    pub fn builder(timeline: Timeline, sources: usize) -> RulesBuilder {
        let rules = Self {
            timeline,
            packers: Vec::new(),
            packer_of: alloc::vec![None; sources],
            weigh: Weigh::default(),
            blends: Vec::new(),
            passes: None,
        };
        RulesBuilder { rules, weights: Vec::new() }
    }

    fn blend(&self, from_step: u64, weights: &[f64]) -> Result<Blend> {
        Mix::check(weights)?;
        let mut members: Vec<(Option<usize>, Vec<usize>)> = Vec::new();
        let mut sources = self.blends.last().map_or(0, |blend| blend.sources);
        for source in (0..weights.len()).filter(|&source| weights[source] > 0.0) {
            let packer = self.packer_of[source];
            match members.iter_mut().find(|group| group.0 == packer) {
                Some(group) => group.1.push(source),
                None => members.push((packer, alloc::vec![source])),
            }
            sources = sources.max(source + 1);
        }
        let (mut groups, mut totals) = (Vec::new(), Vec::new());
        for (packer, sources) in members {
            let weights: Vec<f64> = sources.iter().map(|&source| weights[source]).collect();
            let counts_tokens = self.weigh == Weigh::Tokens
                && packer.is_some()
                && sources.len() > 1
                && self.passes.is_none();
            totals.push(weights.iter().sum());
            groups.push(Group { packer, sources, mix: Mix::new(&weights)?, counts_tokens });
        }
        // A lone group's weights may add up to more than a float holds.
        let mix = Mix::new(if groups.len() == 1 { &[1.0] } else { &totals })?;
        Ok(Blend { from_turn: self.timeline.turns_before(from_step), groups, mix, sources })
    }

    /// The rows of each step.
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// The packer of a source, if it has one.
    pub fn packer(&self, source: usize) -> Option<&Packer> {
        self.packer_of[source].map(|packer| &self.packers[packer])
    }

    /// The row of `lane` from which blend number `blend` holds, or the end of time.
    pub(super) fn first_row(&self, lane: usize, blend: usize) -> u64 {
        self.blends.get(blend).map_or(u64::MAX, |it| self.timeline.rows_in(lane, it.from_turn))
    }

    /// The row in which `lane` delivers position `cursor` of its stream of `source`, in a run that
    /// neither packs nor drops samples.
    pub fn row_of(&self, lane: usize, source: usize, mut cursor: u64) -> Option<u64> {
        for (number, blend) in self.blends.iter().enumerate() {
            let Group { sources, mix, .. } = &blend.groups[0];
            let Ok(member) = sources.binary_search(&source) else { continue };
            let (first, end) = (self.first_row(lane, number), self.first_row(lane, number + 1));
            if end < u64::MAX {
                let mut counts = alloc::vec![0; sources.len()];
                mix.advance(lane, &mut counts, end - first);
                if cursor >= counts[member] {
                    cursor -= counts[member];
                    continue;
                }
            }
            return mix.turn_of(lane, member, cursor)?.checked_add(first);
        }
        None
    }
}
