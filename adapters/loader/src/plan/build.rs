//! Checking a run's settings, and making its plan.

use feedline_core::{Error, Finite, History, Layout, Remainder, Result, Shuffle, lane};

use super::resume::identity;
use super::{Plan, PlannedSource, Settings, deal};
use crate::World;
use crate::pool::cores;

const MAX_THREADS: usize = 4096;
const MAX_PREFETCH: usize = 1 << 16;

impl Plan {
    /// `eval_rows` is the number of rows of a packed evaluation. Until they have been counted, such
    /// a plan has no end.
    pub(crate) fn new(settings: Settings, world: World, eval_rows: Option<u64>) -> Result<Self> {
        let threads = settings.threads.unwrap_or_else(cores);
        let check = |what: &str, count: usize, max: usize| match (1..=max).contains(&count) {
            true => Ok(()),
            false => Err(Error::new(format!("{what} must be from 1 to {max}, not {count}"))),
        };
        check("threads", threads, MAX_THREADS)?;
        check("prefetch", settings.prefetch.unwrap_or(1), MAX_PREFETCH)?;
        let mut layout = Layout::new(settings.batch)?;
        if let Some(lanes) = settings.lanes {
            layout = layout.with_lanes(lanes)?;
        }
        let mut share = world.clone();
        if settings.host_samples.is_some() {
            layout = Layout::new(layout.rank_rows(world.rank(), world.ranks())?.len())?;
            share = World::single();
        }
        let plan_sources = |layout| {
            let plan = |config| PlannedSource::new(config, layout, &settings);
            settings.sources.iter().cloned().map(plan).collect::<Result<Vec<_>>>()
        };
        let mut sources = plan_sources(layout)?;
        let mix = lane::Mix::new(&sources.iter().map(|one| one.config.weight).collect::<Vec<_>>())?;
        let packs_eval = settings.packs_eval();
        let packer = settings.packing.as_ref().map(|packing| packing.packer()).transpose()?;
        let packer = packer.filter(|_| !settings.eval || packs_eval);

        // With one lane that every rank runs, all find the same end of an evaluation, and a small
        // set comes in whole epochs.
        let is_small = |slot| deal::is_small(&sources, slot, &mix, packer.as_ref());
        let shared_lane = packs_eval
            || match (&settings.state, &settings.history) {
                (Some(state), _) => state.history().is_some_and(|history| history.shared_lane),
                (None, Some(history)) => history.shared_lane,
                (None, None) => packer.is_some() && (0..sources.len()).all(is_small),
            };
        if shared_lane {
            layout = layout.with_lanes(1)?;
            sources = plan_sources(layout)?;
        }

        let selects = sources.iter().any(|source| source.config.selects());
        let endless = !settings.eval && settings.epochs.is_none();
        let stateful = packs_eval || endless && (selects || sources.len() > 1);
        let windowed = sources.iter().any(|source| source.order.shuffle() == Shuffle::Window);
        let rows = share.rows(layout, !shared_lane && (stateful || windowed))?;

        let mut identity = identity(settings.seed, &sources, &mix, packer.as_ref(), settings.eval)
            .contents(sources.iter().map(|source| source.config.info.contents).collect());
        if let Some(packer) = &packer {
            identity = identity.pack_long(packer.long());
        }
        if stateful {
            identity = identity.stateful_lanes(layout);
            let max = (u64::MAX >> 2) / layout.batch() as u64;
            if settings.start > max {
                return Err(Error::new(format!("this pipeline cannot start past step {max}")));
            }
        }
        let resumed = settings.state.as_ref().is_some_and(|state| state.step() == settings.start);
        if let Some(end) = settings.end.filter(|&end| end < settings.start && !resumed) {
            let start = settings.start;
            let problem = format!("the run would start at step {start} and stop before step {end}");
            return Err(
                Error::new(problem).cure("its steps are counted from 0, wherever it starts")
            );
        }
        let fingerprint = identity.fingerprint();
        let new_job = History { fingerprint, shared_lane, ..History::default() };
        let mut plan = Self {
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
        if let Some(state) = plan.settings.state.as_ref().filter(|_| plan.resumes_version_1())
            && (plan.splits() || !plan.corrections.is_empty())
        {
            plan.history.corrected_at = state.step();
        }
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
            let largest = hosts.unwrap_or_default().iter().copied().fold(samples, u64::max);
            return Ok(Some((pass(samples), pass(largest).steps())));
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
}
