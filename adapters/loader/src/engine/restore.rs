//! Bringing the lanes to a run's first step, from a checkpoint as far as there is one.

use std::sync::Arc;

use feedline_core::lane::{PackLong, Waiting};
use feedline_core::{Error, Result, SampleId, State};

use super::document::Document;
use super::lanes::Lanes;
use super::runtime::worker_lost;
use super::sources::Sources;
use super::supply::LaneSupply;
use super::tally::Tally;
use crate::plan::{Plan, PlannedSource};
use crate::warn;

pub(super) fn lanes_at_first_step<T: Send + 'static>(sources: Arc<Sources<T>>) -> Result<Lanes<T>> {
    let plan = &sources.runtime.plan;
    let (start, state) = (plan.settings.start, plan.settings.state.as_ref());
    let progress = |done, total| plan.settings.report_replay(done, total);
    let mut lanes = Lanes::new(Arc::clone(&sources))?;
    let saved = state.filter(|state| plan.stateful && !state.lanes().is_empty());
    let was_plain =
        |state: &State| plan.schedule.begun(state.step()) == 1 && plan.sources[0].packer.is_none();
    // Up to this step, a lane with no saved state has skipped nothing.
    let step = match state {
        Some(state) if saved.is_none() && was_plain(state) => state.step(),
        _ => plan.first_free_step().min(start),
    };
    lanes.seek(plan.timeline.turns_before(step), progress)?;
    if let Some(state) = saved {
        check_covered(plan, state)?;
        lanes.restore(state)?;
    }
    // Nothing follows the end of an evaluation.
    if !plan.settings.eval || plan.has_steps() {
        lanes.advance(plan.timeline.turns_before(start), progress)?;
    }
    Ok(lanes)
}

/// The lanes that the state of other ranks lacks are replayed, which must lead to the same rows.
fn check_covered(plan: &Plan, state: &State) -> Result<()> {
    const MERGE: &str = "merge the states of all ranks";
    let lanes = plan.timeline.layout().lanes();
    let is_lacking =
        |&&lane: &&usize| state.lane(lane).is_none() && !state.covers_lane(lane, lanes);
    match plan.lanes.iter().find(is_lacking) {
        Some(lane) if plan.history.began_in_version_1 => {
            Err(Error::new(format!("the state lacks lane {lane}, which this rank takes"))
                .cure(MERGE))
        }
        Some(_) if plan.replays() && state.step() > 0 => {
            let (rank, step) = (plan.world.rank(), state.step());
            warn(format_args!(
                "the state lacks lanes of rank {rank}, which replays {step} steps; to spare that, {MERGE}"
            ));
            Ok(())
        }
        _ => Ok(()),
    }
}

impl<T: Send + 'static> Lanes<T> {
    /// Moves each lane to its newest state in `state`. It reads only the documents that were waiting
    /// in the packers, for all lanes at once.
    fn restore(&mut self, state: &State) -> Result<()> {
        let (sources, mut loads) = (&self.sources, Vec::new());
        let queue = sources.runtime.read_queue(sources.runtime.plan.is_remote());
        for lane in &mut self.lanes {
            let Some((step, saved)) = state.lane(lane.number) else { continue };
            let waiting = saved.waiting().to_vec();
            let load = sources.spawn(queue, move |sources| reload(sources, &waiting));
            loads.push((lane, step, saved, load));
        }
        for (lane, step, saved, load) in loads {
            let tally = &mut Tally::default();
            let supply = LaneSupply::new(sources, lane.number, &mut lane.readers, tally);
            lane.machine
                .restore(step, saved, &supply, || load.recv().map_err(|_| worker_lost())?)?;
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
        plan.find_slot(id.source).is_some_and(|slot| id.index < plan.sources[slot].order.samples())
    };
    // What version 1 had waiting may be gone, where it misread the data or long ones are now dropped.
    let drops_long = plan.settings.packing.as_ref().is_some_and(|it| it.long == PackLong::Drop);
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
        let PlannedSource { config, packer, .. } = plan.source_of(id);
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
        if let (Some(ops), Some(packer), 1..) = (&sources.document_ops, packer, offset) {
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
