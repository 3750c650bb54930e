//! Checking a run's settings, and making its plan.

use feedline_core::{Error, Finite, History, Layout, Remainder, Result, Shuffle, Timeline};

use super::identity::Identified;
use super::{Plan, PlannedSource, Schedule, Settings, deal};
use crate::World;
use crate::pool::cores;

const MAX_THREADS: usize = 4096;
const MAX_PREFETCH: usize = 1 << 16;

impl Plan {
    /// `eval_rows` is the number of rows of a packed evaluation. Until they have been counted, such
    /// a plan has no end.
    pub(crate) fn new(settings: Settings, world: World, eval_rows: Option<u64>) -> Result<Self> {
        let threads = settings.threads.unwrap_or_else(cores);
        check_count("threads", threads, MAX_THREADS)?;
        check_count("prefetch", settings.prefetch.unwrap_or(1), MAX_PREFETCH)?;
        let schedule = Schedule::new(&settings)?;
        check_length(&settings, &schedule, &world)?;
        let mut layout = Layout::new(schedule.phases[0].batch)?;
        if let Some(lanes) = settings.lanes {
            layout = layout.with_lanes(lanes)?;
        }
        let mut share = world.clone();
        if settings.host_samples.is_some() {
            layout = Layout::new(layout.rank_rows(world.rank(), world.ranks())?.len())?;
            share = World::single();
        }

        let mut sources = plan_sources(&settings, &schedule, layout)?;
        let shared_lane = shares_lane(&settings, &schedule, &sources);
        let lanes = if shared_lane { layout.with_lanes(1)? } else { layout };
        // One lane's windows would mix far less than those of all lanes.
        let keeps_streams =
            settings.packs_epochs() && sources[0].order.shuffle() == Shuffle::Window;
        if lanes != layout && !keeps_streams {
            layout = lanes;
            sources = plan_sources(&settings, &schedule, layout)?;
        }

        let selects = sources.iter().any(|source| source.config.selects());
        let stateful =
            settings.packs_passes() || settings.is_endless() && (selects || sources.len() > 1);
        let mut identity =
            Identified { settings: &settings, schedule: &schedule, sources: &sources }.identity();
        if stateful {
            identity = identity.stateful_lanes(lanes);
        }
        let fingerprint = identity.fingerprint();
        let new_job = History { fingerprint, shared_lane, ..History::default() };
        let mut plan = Self {
            end: settings.end,
            history: settings.history.clone().unwrap_or(new_job),
            timeline: match settings.host_samples {
                Some(_) => Timeline::new(lanes),
                None => schedule.timeline(lanes)?,
            },
            slots: slots_by_number(&sources),
            settings,
            world,
            layout,
            schedule,
            rows: Vec::new(),
            lanes: Vec::new(),
            sources,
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
        let start = plan.settings.start;
        if (plan.runs_lanes() || !plan.schedule.is_steady()) && !plan.timeline.reaches(start) {
            return Err(Error::new(format!(
                "this pipeline cannot start at step {start}, past 2^62 rows"
            )));
        }
        plan.take_rows(&share)?;
        Ok(plan)
    }

    /// The end of a run of whole epochs, and its number of steps, if that is known beforehand.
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
        let Some(epochs) = settings.epochs.filter(|_| !settings.packs_epochs()) else {
            return Ok(None);
        };
        let order = &sources[0].order;
        let steps = match self.schedule.is_steady() {
            true => order.finite(epochs, settings.remainder).steps(),
            false => self.timeline.steps(order.finite(epochs, Remainder::Pad), settings.remainder),
        };
        Ok(Some((order.finite(epochs, Remainder::Pad), steps)))
    }
}

fn check_count(what: &str, count: usize, max: usize) -> Result<()> {
    match (1..=max).contains(&count) {
        true => Ok(()),
        false => Err(Error::new(format!("{what} must be from 1 to {max}, not {count}"))),
    }
}

/// Checks where the run starts and how it ends.
fn check_length(settings: &Settings, schedule: &Schedule, world: &World) -> Result<()> {
    let start = settings.start;
    let resumed = settings.state.as_ref().is_some_and(|state| state.step() == start);
    if let Some(end) = settings.end.filter(|&end| end < start && !resumed) {
        let problem = format!("the run would start at step {start} and stop before step {end}");
        return Err(Error::new(problem).cure("its steps are counted from 0, wherever it starts"));
    }
    if settings.eval || settings.epochs.is_none() {
        return Ok(());
    }
    if schedule.slots.len() > 1 {
        let problem = "a mix has no common end, so it cannot run by epochs";
        return Err(Error::new(problem).cure("give a number of steps"));
    }
    if settings.remainder == Remainder::Short && world.ranks() > 1 {
        let problem = format!("a short last batch is for one rank, not {} ranks", world.ranks());
        return Err(Error::new(problem).cure("pad it or drop it"));
    }
    Ok(())
}

fn plan_sources(
    settings: &Settings,
    schedule: &Schedule,
    layout: Layout,
) -> Result<Vec<PlannedSource>> {
    let plan = |&(node, _): &(usize, usize)| {
        PlannedSource::new(settings.sources[node].clone(), node, layout, settings)
    };
    schedule.slots.iter().map(plan).collect()
}

/// With one lane that every rank runs, all find the same end of a packed pass, and a small set
/// comes in whole epochs.
fn shares_lane(settings: &Settings, schedule: &Schedule, sources: &[PlannedSource]) -> bool {
    let is_small =
        |slot: usize| sources[slot].packer.is_some() && deal::is_small(sources, slot, schedule);
    settings.packs_passes()
        || match (&settings.state, &settings.history) {
            (Some(state), _) => state.history().is_some_and(|history| history.shared_lane),
            (None, Some(history)) => history.shared_lane,
            (None, None) => (0..schedule.begun(0)).all(is_small),
        }
}

fn slots_by_number(sources: &[PlannedSource]) -> Vec<Option<usize>> {
    let numbers = sources.iter().map(|source| source.config.number as usize);
    let mut slots = vec![None; numbers.clone().max().map_or(0, |last| last + 1)];
    numbers.enumerate().for_each(|(slot, number)| slots[number] = Some(slot));
    slots
}
