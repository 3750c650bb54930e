//! A run's settings, resolved into orders, rows and an end.

use std::ops::Range;
use std::sync::Arc;

use feedline_core::lane::{Packer, Rules};
use feedline_core::{Finite, History, Identity, Layout, Result, SampleId, Shuffle, Timeline};

use super::{PlannedSource, Schedule, Settings, SourceConfig};
use crate::World;

pub(crate) struct Plan {
    pub(crate) settings: Settings,
    pub(crate) world: World,
    /// The first phase's batch, cut into the *streams* of the orders. As a rule each lane has its own.
    pub(crate) layout: Layout,
    pub(crate) schedule: Schedule,
    pub(crate) timeline: Timeline,
    /// This rank's rows of the batch at the run's first step. It has the same part of every batch.
    pub(crate) rows: Vec<Range<usize>>,
    /// The lanes that have a row among those, at any step of the run.
    pub(crate) lanes: Vec<usize>,
    /// One for each slot.
    pub(crate) sources: Vec<PlannedSource>,
    /// The slot of each source's number.
    pub(super) slots: Vec<Option<usize>>,
    /// Where the samples end in the orders.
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
    /// What the lanes follow.
    pub(crate) fn rules(&self) -> Result<Arc<Rules>> {
        let Self { settings, sources, .. } = self;
        let mut rules =
            Rules::builder(self.timeline.clone(), sources.len()).weigh(settings.weigh());
        for phase in self.schedule.phases.iter().filter(|phase| phase.has_new_weights) {
            rules = rules.weights(phase.from_step, &phase.weights);
        }
        if let Some(packer) = sources.iter().find_map(PlannedSource::shared_packer) {
            let sharing =
                (0..sources.len()).filter(|&slot| sources[slot].shared_packer().is_some());
            rules = rules.packer(packer.clone(), sharing);
        }
        for (slot, source) in sources.iter().enumerate() {
            if let (Some(packer), Some(_)) = (&source.packer, source.config.pack_alone) {
                rules = rules.packer(packer.clone(), [slot]);
            }
        }
        if settings.packs_passes() {
            let samples = sources.iter().map(|source| source.order.samples()).collect();
            rules = rules.passes(
                samples,
                self.epochs().unwrap_or(1),
                self.history.fresh_starts.clone(),
            );
        }
        rules.build()
    }

    /// The passes over the data after which the run ends.
    pub(crate) fn epochs(&self) -> Option<u64> {
        if self.settings.eval { Some(1) } else { self.settings.epochs }
    }

    /// The samples of all sources.
    pub(crate) fn samples(&self) -> u64 {
        self.sources.iter().fold(0, |sum, one| sum.saturating_add(one.config.info.samples()))
    }

    /// Whether any step is left to run.
    pub(crate) fn has_steps(&self) -> bool {
        self.end.is_none_or(|end| end > self.settings.start)
    }

    fn packers(&self) -> impl Iterator<Item = &Packer> {
        self.sources.iter().filter_map(|source| source.packer.as_ref())
    }

    /// Whether a row may hold several documents.
    pub(crate) fn packs(&self) -> bool {
        self.packers().next().is_some()
    }

    /// Whether a document may come in several pieces.
    pub(crate) fn splits(&self) -> bool {
        self.packers().any(Packer::splits)
    }

    /// The tokens that a row has room for, if rows are of tokens.
    pub(crate) fn row_cells(&self) -> Option<u64> {
        let packed = self.settings.packing.as_ref().map(|packing| packing.cells());
        let finished = || self.sources.iter().find_map(|source| source.config.info.row_tokens());
        packed.or_else(|| Some(finished()? as u64))
    }

    /// The slot of the source with this number, if the run has it.
    pub(crate) fn find_slot(&self, number: u32) -> Option<usize> {
        *self.slots.get(number as usize)?
    }

    pub(crate) fn slot(&self, number: u32) -> usize {
        self.find_slot(number).expect("a sample is of one of the run's sources")
    }

    pub(crate) fn source_of(&self, id: SampleId) -> &PlannedSource {
        &self.sources[self.slot(id.source)]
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

    /// Whether reaching some step without a checkpoint means reading the samples before it.
    pub(crate) fn replays(&self) -> bool {
        self.first_selective_step().is_some()
    }

    /// The step from which the lanes' rows depend on the data, if they ever do.
    pub(crate) fn first_selective_step(&self) -> Option<u64> {
        let slot = self.sources.iter().position(|source| source.config.selects())?;
        self.stateful.then(|| self.schedule.first_of(slot).from_step)
    }

    /// Whether the run goes on from a checkpoint that points into version 1 of the order.
    pub(crate) fn resumes_version_1(&self) -> bool {
        self.settings.state.as_ref().is_some_and(|state| state.history().is_none())
    }

    /// The first step at which a lane with no saved state may have skipped a sample: 0, or the step
    /// after the job's last padded one, or the step up to which version 1 ran an evaluation.
    pub(crate) fn first_free_step(&self) -> u64 {
        if self.settings.packs_passes() {
            // Until then an evaluation had one document in each row.
            return self.history.corrected_at;
        }
        let steps = |&epochs: &u64| self.padded_steps(&self.sources[0].order, epochs);
        self.history.fresh_starts.last().map_or(0, steps)
    }
}
