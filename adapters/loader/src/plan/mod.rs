//! A run's settings, checked and resolved into orders, rows and an end.

mod deal;
mod description;
mod resume;
mod source;
mod warnings;

use std::ops::Range;

use feedline_core::lane::{self, PackLong, Packer};
use feedline_core::{
    Error, Fingerprint, Finite, History, Identity, Layout, Remainder, Result, SampleId, Shuffle,
};

pub use self::description::{Description, SourceDescription};
pub(crate) use self::source::Planned;
use crate::World;
use crate::batches::Settings;
use crate::pipeline::Spec;
use crate::pool::cores;

const MOST_THREADS: usize = 4096;
const MOST_PREFETCH: usize = 1 << 16;

pub(crate) struct Plan {
    pub(crate) seed: u64,
    pub(crate) settings: Settings,
    pub(crate) world: World,
    pub(crate) layout: Layout,
    pub(crate) rows: Vec<Range<usize>>,
    pub(crate) sources: Vec<Planned>,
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
    /// `eval_rows` is the number of rows of a packed evaluation. Until they have been counted, such
    /// a plan has no end.
    pub(crate) fn new(
        seed: u64,
        specs: Vec<Spec>,
        settings: Settings,
        world: World,
        eval_rows: Option<u64>,
    ) -> Result<Self> {
        let threads = settings.threads.unwrap_or_else(cores);
        let counts = [
            ("threads", threads, MOST_THREADS),
            ("prefetch", settings.prefetch.unwrap_or(1), MOST_PREFETCH),
        ];
        if let Some((what, count, most)) = counts.iter().find(|one| !(1..=one.2).contains(&one.1)) {
            return Err(Error::new(format!("{what} must be from 1 to {most}, not {count}")));
        }
        let mut layout = Layout::new(settings.batch)?;
        if let Some(lanes) = settings.lanes {
            layout = layout.with_lanes(lanes)?;
        }
        let mut share = world.clone();
        if settings.host_samples.is_some() {
            layout = Layout::new(layout.rank_rows(world.rank(), world.ranks())?.len())?;
            share = World::single();
        }
        let packs_eval = settings.packs_eval();
        if packs_eval {
            // Every rank runs the one lane, and so finds the same end.
            layout = layout.with_lanes(1)?;
        }
        let plan_source = |spec| Planned::new(spec, seed, layout, &settings);
        let sources = specs.into_iter().map(plan_source).collect::<Result<Vec<_>>>()?;
        let mix = lane::Mix::new(&sources.iter().map(|one| one.spec.weight).collect::<Vec<_>>())?;
        let packer = settings.packing.as_ref().map(|packing| packing.packer()).transpose()?;
        let packer = packer.filter(|_| !settings.eval || packs_eval);

        let selects = sources.iter().any(|source| source.spec.selects());
        let endless = !settings.eval && settings.epochs.is_none();
        let stateful = packs_eval || endless && (selects || sources.len() > 1);
        let windowed = sources.iter().any(|source| source.order.shuffle() == Shuffle::Window);
        let rows = share.rows(layout, !packs_eval && (stateful || windowed))?;

        let mut identity = identity(seed, &sources, &mix, packer.as_ref(), settings.eval)
            .contents(sources.iter().map(|source| source.spec.info.contents()).collect());
        if let Some(packer) = &packer {
            identity = identity.pack_long(packer.long());
        }
        if stateful {
            identity = identity.stateful_lanes(layout);
            let most = (u64::MAX >> 2) / layout.batch() as u64;
            if settings.start > most {
                return Err(Error::new(format!("this pipeline cannot start past step {most}")));
            }
        }
        let resumed = settings.state.as_ref().is_some_and(|state| state.step() == settings.start);
        if let Some(end) = settings.end.filter(|&end| end < settings.start && !resumed) {
            let problem = format!(
                "the run would start at step {} and stop before step {end}",
                settings.start
            );
            return Err(
                Error::new(problem).cure("its steps are counted from 0, wherever it starts")
            );
        }
        let fingerprint = identity.fingerprint();
        let new_job = History { fingerprint, rotated: Vec::new(), fresh_starts: Vec::new() };
        let mut plan = Self {
            seed,
            end: settings.end,
            history: settings.history.clone().unwrap_or(new_job),
            settings,
            world,
            layout,
            rows,
            sources,
            mix,
            packer,
            finite: None,
            stateful,
            identity,
            corrections: Vec::new(),
            threads,
        };
        plan.take_over_checkpoint()?;
        plan.deal();
        if let Some((finite, steps)) = plan.finite_end(eval_rows)? {
            plan.finite = Some(finite);
            plan.end = Some(plan.end.map_or(steps, |end| end.min(steps)));
        }
        Ok(plan)
    }

    /// The end of a run of whole epochs, and its number of steps.
    fn finite_end(&self, eval_rows: Option<u64>) -> Result<Option<(Finite, u64)>> {
        let Self { settings, world, sources, .. } = self;
        let pass = |rows| Finite::new(rows, 1, self.layout, Remainder::Pad);
        if settings.packs_eval() {
            return Ok(eval_rows.map(|rows| (pass(rows), pass(rows).steps())));
        }
        if settings.eval {
            let (samples, hosts) = (self.samples(), settings.host_samples.as_deref());
            if hosts.is_some_and(|all| all.len() != world.ranks() || all[world.rank()] != samples) {
                return Err(Error::new(format!(
                    "rank {} of {} holds {samples} samples, but the hosts are said to hold {:?}",
                    world.rank(),
                    world.ranks(),
                    hosts.unwrap_or_default()
                )));
            }
            let most = hosts.into_iter().flatten().fold(samples, |most, &each| most.max(each));
            return Ok(Some((pass(samples), pass(most).steps())));
        }
        let Some(epochs) = settings.epochs else { return Ok(None) };
        if sources.len() > 1 || settings.packing.is_some() {
            let problem = "a mix or a packer has no common end, so it cannot run by epochs";
            return Err(Error::new(problem).cure("give a number of steps"));
        }
        if settings.remainder == Remainder::Short && world.ranks() > 1 {
            return Err(Error::new(format!(
                "a short last batch is for one rank, not {} ranks",
                world.ranks()
            ))
            .cure("pad it or drop it"));
        }
        let finite = sources[0].order.finite(epochs, settings.remainder);
        Ok(Some((finite, finite.steps())))
    }

    /// The samples of all sources.
    pub(crate) fn samples(&self) -> u64 {
        self.sources.iter().fold(0, |sum, one| sum.saturating_add(one.spec.info.samples()))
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
        let rows = if self.settings.packs_eval() { &self.rows[..1] } else { &self.rows };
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
            for Planned { spec, .. } in &self.sources {
                let end = (first + count as u64).saturating_sub(start).min(spec.info.samples());
                let id = |index| SampleId { source: spec.number, epoch: 0, index };
                ids.extend((first.saturating_sub(start)..end).map(id));
                start += spec.info.samples();
            }
        }
    }

    /// The place in `sources` of the source with this number.
    pub(crate) fn slot(&self, number: u32) -> usize {
        self.sources.partition_point(|source| source.spec.number < number)
    }

    pub(crate) fn is_sequential(&self) -> bool {
        self.sources.iter().any(|source| source.spec.info.is_sequential())
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.sources.iter().any(|source| source.spec.info.is_remote())
    }

    /// Whether steps are made lane by lane: for the lanes' state, or to read their windows whole.
    pub(crate) fn runs_lanes(&self) -> bool {
        let streams_windows = |source: &Planned| {
            source.spec.info.reads_in_bulk() && source.order.shuffle() == Shuffle::Window
        };
        self.stateful || self.sources.iter().any(streams_windows)
    }

    /// Whether the source can fill each batch itself.
    pub(crate) fn is_columnar(&self) -> bool {
        let plain = |spec: &Spec| spec.info.is_columnar() && spec.stages.is_empty();
        matches!(&self.sources[..], [source] if plain(&source.spec)) && !self.settings.keys
    }

    /// Whether reaching a step without a checkpoint means reading all the samples before it.
    pub(crate) fn replays(&self) -> bool {
        self.stateful && self.sources.iter().any(|source| source.spec.selects())
    }
}

/// Maps and `skip_errors` are left out, so that a run can resume with a mended map, or past the
/// sample that ended it.
fn identity(
    seed: u64,
    sources: &[Planned],
    mix: &lane::Mix,
    packer: Option<&Packer>,
    eval: bool,
) -> Identity {
    let mut hash = mix.fingerprint(Fingerprint::new()).word(eval.into());
    if let Some(packer) = packer {
        hash = packer.fingerprint(hash);
    }
    for Planned { spec, .. } in sources {
        hash = hash.word(spec.number.into()).word(spec.filters.into()).word(spec.tag.finish());
    }
    let identity = Identity::new(seed, sources[0].order.layout(), hash);
    sources.iter().fold(identity, |identity, source| {
        identity.source(&source.order, source.spec.info.fingerprint())
    })
}
