//! Bringing the lanes to a run's first step: from a checkpoint, by the schedule, or by a replay.

use std::sync::Arc;

use feedline_core::lane::{PackLong, Waiting};
use feedline_core::{Error, Result, SampleId, State};

use super::collate::Tally;
use super::document::Document;
use super::lanes::Lanes;
use super::runtime::{Runtime, worker_lost};
use super::sources::Sources;
use super::supply::LaneSupply;

/// The most turns of a mix's schedule to work out between two reports of progress.
const SEEK_TURNS: u64 = 1 << 14;

pub(super) fn lanes_at_first_step<T: Send + 'static>(sources: Arc<Sources<T>>) -> Result<Lanes<T>> {
    let plan = &sources.runtime.plan;
    let mut lanes = Lanes::new(Arc::clone(&sources))?;
    let state = plan.settings.state.as_ref();
    let saved = state.filter(|state| plan.stateful && !state.lanes().is_empty());
    // Up to this step, a lane with no saved state has skipped nothing.
    let step = match state {
        Some(state) if saved.is_none() && plan.sources.len() == 1 && plan.packer.is_none() => {
            state.step()
        }
        _ => plan.first_free_step().min(plan.settings.start),
    };
    for lane in &mut lanes.lanes {
        lane.machine.skip(step.saturating_mul(plan.layout.lane_width() as u64));
        lane.first_step = step;
    }
    if let Some(state) = saved {
        lanes.restore(state)?;
    }
    if plan.replays() {
        lanes.replay()?
    } else {
        lanes.seek()?
    }
    Ok(lanes)
}

impl<T: Send + 'static> Lanes<T> {
    /// Moves each lane to its newest state in `state`. It reads only the documents that were waiting
    /// in the packers, for all lanes at once.
    fn restore(&mut self, state: &State) -> Result<()> {
        let (sources, plan) = (&self.sources, &self.sources.runtime.plan);
        let mut loads = Vec::new();
        for lane in &mut self.lanes {
            let row = lane.number * plan.layout.lane_width();
            if !plan.history.shared_lane && !state.rows().iter().any(|rows| rows.contains(&row)) {
                let problem =
                    format!("the state lacks lane {}, which this rank takes", lane.number);
                return Err(Error::new(problem)
                    .cure("merge the states of all ranks before resuming on another world size"));
            }
            let Some((step, saved)) = state.lane(lane.number) else { continue };
            let (waiting, queue) =
                (saved.waiting().to_vec(), sources.runtime.read_queue(plan.is_remote()));
            lane.first_step = step;
            loads.push((
                lane,
                saved,
                sources.spawn(queue, move |sources| reload(sources, &waiting)),
            ));
        }
        for (lane, saved, load) in loads {
            let (readers, tally) = (&mut [], &mut Tally::default());
            let supply =
                LaneSupply { sources, lane: lane.number, readers, tally, dropped_in_a_row: 0 };
            lane.machine.restore(saved, &supply, || load.recv().map_err(|_| worker_lost())?)?;
        }
        Ok(())
    }

    /// Moves each lane on to the run's first step, by the schedule alone.
    fn seek(&mut self) -> Result<()> {
        let Runtime { plan, context, .. } = &*self.sources.runtime;
        let (width, mut left) = (plan.layout.lane_width() as u64, Vec::new());
        for lane in &mut self.lanes {
            let turns = (plan.settings.start - lane.first_step).saturating_mul(width);
            // Whole periods take no time.
            lane.machine.skip(turns - turns % plan.mix.period());
            left.push(turns % plan.mix.period());
        }
        let total = left.iter().copied().max().unwrap_or(0);
        for done in (0..total).step_by(SEEK_TURNS as usize) {
            for (lane, left) in self.lanes.iter_mut().zip(&left) {
                lane.machine.skip(left.saturating_sub(done).min(SEEK_TURNS));
            }
            if total > SEEK_TURNS {
                context.cancel.still_wanted()?;
                plan.settings.report_replay(total.min(done + SEEK_TURNS), total);
            }
        }
        self.start_readers();
        Ok(())
    }

    /// Moves each lane on to the run's first step, by making the rows between.
    fn replay(&mut self) -> Result<()> {
        self.start_readers();
        let runtime = Arc::clone(&self.sources.runtime);
        let settings = &runtime.plan.settings;
        // Nothing follows the end of an evaluation.
        if settings.eval && !runtime.plan.has_steps() {
            return Ok(());
        }
        let first = self.lanes.iter().map(|lane| lane.first_step).min().unwrap_or(0);
        for step in first..settings.start {
            self.dry_run(step)?;
            settings.report_replay(step + 1 - first, settings.start - first);
        }
        Ok(())
    }
}

/// Reads a packer's waiting documents again, in storage order for the sake of sequential sources.
fn reload<T: Send + 'static>(
    sources: &Sources<T>,
    waiting: &[Waiting],
) -> Result<Vec<Document<T>>> {
    let plan = &sources.runtime.plan;
    let exists = |id: SampleId| {
        let source = plan.sources.get(plan.slot(id.source));
        source.is_some_and(|one| one.config.number == id.source && id.index < one.order.samples())
    };
    // What version 1 had waiting may be gone, where it misread the data or long ones are now dropped.
    let drops_long = plan.packer.as_ref().is_some_and(|packer| packer.long() == PackLong::Drop);
    let misread = plan.sources.iter().any(|source| source.config.info.misread().is_some());
    let may_be_gone = plan.resumes_version_1() && (drops_long || misread);

    let mut order: Vec<usize> = (0..waiting.len()).filter(|&at| exists(waiting[at].id)).collect();
    if order.len() < waiting.len() && !may_be_gone {
        return Err(Error::new("the state names a waiting document that the data does not have"));
    }
    order.sort_by_key(|&at| waiting[at].id);
    let ids: Vec<SampleId> = order.iter().map(|&at| waiting[at].id).collect();
    let loaded = Document::of_chunks(sources.load(&ids), plan.settings.keys);

    let mut documents = Vec::new();
    for (at, mut document) in order.into_iter().zip(loaded) {
        let (id, offset) = (document.id, waiting[at].offset);
        let config = &plan.source_of(id).config;
        let changed = |how: &str| {
            let (index, title) = (id.index, config.title());
            Error::new(format!(
                "sample {index} of {title} was waiting to be packed, but is now {how}"
            ))
            .cure("resume with the filters and maps that the checkpoint was saved with")
        };
        let value = match document.value {
            Ok(ref mut value) => value,
            Err(why) => {
                Tally::default().reject(config, id, why)?;
                if may_be_gone {
                    continue;
                }
                return Err(changed("dropped"));
            }
        };
        if let (Some(ops), Some(packer), 1..) = (&sources.document_ops, &plan.packer, offset) {
            if (0..packer.lengths().len()).any(|key| (ops.length)(value, key) as u64 <= offset) {
                return Err(changed("shorter"));
            }
            (ops.split)(value, offset as usize);
            document.offset = offset;
        }
        documents.push((at, document));
    }
    documents.sort_by_key(|(at, _)| *at);
    Ok(documents.into_iter().map(|(_, document)| document).collect())
}
