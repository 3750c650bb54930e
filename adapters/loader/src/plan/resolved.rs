//! A run's settings, resolved into orders, rows and an end.

use std::ops::Range;

use feedline_core::lane::{self, PackLong, Packer};
use feedline_core::{Finite, History, Identity, Layout, Remainder, SampleId, Shuffle};

use super::{PlannedSource, Settings, SourceConfig};
use crate::World;

pub(crate) struct Plan {
    pub(crate) settings: Settings,
    pub(crate) world: World,
    pub(crate) layout: Layout,
    pub(crate) rows: Vec<Range<usize>>,
    pub(crate) sources: Vec<PlannedSource>,
    pub(crate) mix: lane::Mix,
    pub(crate) packer: Option<Packer>,
    pub(crate) finite: Option<Finite>,
    /// Whether lanes carry state from step to step.
    pub(crate) stateful: bool,
    pub(crate) end: Option<u64>,
    pub(crate) identity: Identity,
    pub(crate) history: History,
    /// What was wrong with the order that the checkpoint points into, and is corrected in this run.
    pub(crate) corrections: Vec<String>,
    pub(crate) threads: usize,
}

impl Plan {
    /// The samples of all sources.
    pub(crate) fn samples(&self) -> u64 {
        self.sources.iter().fold(0, |sum, one| sum.saturating_add(one.config.info.samples()))
    }

    /// The number of positions that the run uses of a lane's stream of a source, where that is
    /// known beforehand.
    pub(crate) fn lane_end(&self, lane: usize, slot: usize) -> u64 {
        if self.settings.packs_eval() {
            return self.sources[slot].order.samples();
        }
        let Some(end) = self.end.filter(|_| !self.stateful) else { return u64::MAX };
        let Some(last) = end.checked_sub(1) else { return 0 };
        let width = self.layout.lane_width();
        let in_last = self.real_rows(last).saturating_sub(lane * width).min(width);
        last.saturating_mul(width as u64).saturating_add(in_last as u64)
    }

    /// Whether any step is left to run.
    pub(crate) fn has_steps(&self) -> bool {
        self.end.is_none_or(|end| end > self.settings.start)
    }

    /// Whether the packer splits long documents.
    pub(crate) fn splits(&self) -> bool {
        self.packer.as_ref().is_some_and(|packer| packer.long() == PackLong::Split)
    }

    /// This rank's lanes.
    pub(crate) fn lanes(&self) -> impl Iterator<Item = usize> {
        let width = self.layout.lane_width();
        let rows = if self.history.shared_lane { &self.rows[..1] } else { &self.rows };
        rows.iter().flat_map(move |rows| rows.start / width..rows.end.div_ceil(width))
    }

    /// How many of the global batch's rows at `step` lie before the end of the run.
    pub(crate) fn real_rows(&self, step: u64) -> usize {
        self.finite.map_or(self.layout.batch(), |finite| finite.real_rows(step))
    }

    /// The rows of this rank's batch at `step`, padding included.
    pub(crate) fn local_rows(&self, step: u64) -> usize {
        let short = self.settings.remainder == Remainder::Short && !self.settings.eval;
        let end = if short { self.real_rows(step) } else { self.layout.batch() };
        self.rows.iter().map(|rows| rows.end.min(end).saturating_sub(rows.start)).sum()
    }

    /// Appends the samples of this rank's rows at `step`, in a run whose lanes have no state.
    pub(crate) fn ids(&self, step: u64, ids: &mut Vec<SampleId>) {
        let real = self.real_rows(step);
        for rows in self.rows.iter().filter(|rows| rows.start < real) {
            let count = rows.end.min(real) - rows.start;
            if let [source] = &self.sources[..] {
                source.order.extend(step, rows.start, count, ids);
                continue;
            }
            // The evaluation of a mix: its sources, one after the other.
            let first = step * self.layout.batch() as u64 + rows.start as u64;
            let mut start = 0;
            for PlannedSource { config, .. } in &self.sources {
                let end = (first + count as u64).saturating_sub(start).min(config.info.samples());
                let id = |index| SampleId { source: config.number, epoch: 0, index };
                ids.extend((first.saturating_sub(start)..end).map(id));
                start += config.info.samples();
            }
        }
    }

    /// The place in `sources` of the source with this number.
    pub(crate) fn slot(&self, number: u32) -> usize {
        self.sources.partition_point(|source| source.config.number < number)
    }

    pub(crate) fn source_of(&self, id: SampleId) -> &PlannedSource {
        &self.sources[self.slot(id.source)]
    }

    /// Each source's cursor, when a packed evaluation has drawn `drawn` samples of them in turn.
    pub(crate) fn cursors_in_turn(&self, mut drawn: u64) -> impl Iterator<Item = u64> {
        self.sources.iter().map(move |source| {
            let cursor = drawn.min(source.order.samples());
            drawn -= cursor;
            cursor
        })
    }

    pub(crate) fn is_sequential(&self) -> bool {
        self.sources.iter().any(|source| source.config.info.sequential)
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.sources.iter().any(|source| source.config.info.remote)
    }

    /// Whether steps are made lane by lane: for the lanes' state, or to read their windows whole.
    pub(crate) fn runs_lanes(&self) -> bool {
        let streams_windows = |source: &PlannedSource| {
            source.config.info.reads_in_bulk() && source.order.shuffle() == Shuffle::Window
        };
        self.stateful || self.sources.iter().any(streams_windows)
    }

    /// Whether the source can fill each batch itself.
    pub(crate) fn is_columnar(&self) -> bool {
        let plain = |config: &SourceConfig| config.info.columnar && config.stages.is_empty();
        matches!(&self.sources[..], [source] if plain(&source.config)) && !self.settings.keys
    }

    /// Whether reaching a step without a checkpoint means reading all the samples before it.
    pub(crate) fn replays(&self) -> bool {
        self.stateful && self.sources.iter().any(|source| source.config.selects())
    }

    /// Whether the run goes on from a checkpoint that points into version 1 of the order.
    pub(crate) fn resumes_version_1(&self) -> bool {
        self.settings.state.as_ref().is_some_and(|state| state.history().is_none())
    }

    /// The first step at which a lane with no saved state may have skipped a sample: 0, or the step
    /// after the job's last padded one, or the step up to which version 1 ran an evaluation.
    pub(crate) fn first_free_step(&self) -> u64 {
        if self.settings.packs_eval() {
            // Until then it had one document in each row.
            return self.history.corrected_at;
        }
        let steps =
            |&epochs: &u64| self.sources[0].order.finite(epochs, Remainder::default()).steps();
        self.history.fresh_starts.last().map_or(0, steps)
    }
}
