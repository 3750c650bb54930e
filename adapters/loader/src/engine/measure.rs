//! The lengths of a few documents of each source, for the estimates of a plan.

use std::sync::Arc;

use feedline_core::Result;

use super::sources::Sources;
use crate::node::Rejection;
use crate::plan::Lengths;

const MAX_DOCUMENTS: u64 = 512;
/// The stored bytes to read of each source, and of all.
const SOURCE_BYTES: u64 = 1 << 20;
const TOTAL_BYTES: u64 = 32 << 20;
const MAX_REMOTE_DOCUMENTS: u64 = 64;
/// Larger documents take too long for an estimate.
const MAX_MEAN_BYTES: u64 = 8 << 20;

/// Measures the documents that lane 0 takes next, so a resume reads nothing that is behind it.
///
/// An error is left for the run to meet, unless it would end the run only when a later phase
/// begins, and all documents of that source have one.
pub(super) fn lengths<T: Send + 'static>(
    sources: &Arc<Sources<T>>,
) -> Result<Vec<Option<Lengths>>> {
    let (runtime, slots) = (&sources.runtime, 0..sources.nodes.len());
    let start = |slot: usize| {
        let queue = runtime.read_queue(runtime.plan.sources[slot].config.info.remote);
        sources.spawn(queue, move |sources| measure(sources, slot))
    };
    let jobs: Vec<_> = slots.map(start).collect();
    jobs.into_iter().map(|job| job.recv().ok().flatten().transpose()).collect()
}

fn measure<T: Send + 'static>(sources: &Sources<T>, slot: usize) -> Option<Result<Lengths>> {
    let plan = &sources.runtime.plan;
    let (source, ops) = (&plan.sources[slot], sources.document_ops.as_ref()?);
    let (info, cells) = (&source.config.info, plan.row_cells()?);
    if info.row_tokens().is_some() || source.config.stream || source.mean_bytes() > MAX_MEAN_BYTES {
        return None;
    }
    let bytes = SOURCE_BYTES.min(TOTAL_BYTES / plan.sources.len() as u64);
    let max = if info.remote && !info.sequential { MAX_REMOTE_DOCUMENTS } else { MAX_DOCUMENTS };
    let count = (bytes / source.mean_bytes()).clamp(1, max).min(source.order.samples());
    let saved = plan.settings.state.as_ref().and_then(|state| state.lane(0));
    let cursor =
        saved.and_then(|(_, lane)| lane.cursors().get(slot)).map_or(0, |&it| it.min(1 << 62));

    let mut ids = Vec::new();
    source.order.extend_lane(0, plan.stream_cursor(0, cursor), count as usize, &mut ids);
    ids.sort_unstable_by_key(|id| id.index);
    let (mut lengths, mut error) = (Lengths::default(), None);
    for outcome in sources.load(&ids).into_iter().flat_map(|chunk| chunk.outcomes) {
        lengths.read += u64::from(!matches!(outcome, Err(Rejection::Fatal(_))));
        match outcome {
            Ok(document) => {
                let tokens = ops.tokens(&document);
                lengths.kept += 1;
                lengths.tokens += tokens;
                lengths.rows += tokens.div_ceil(cells);
            }
            Err(Rejection::Failed(own) | Rejection::Fatal(own)) => error = error.or(Some(own)),
            Err(Rejection::Filtered) => {}
        }
    }
    let first_step = plan.schedule.first_of(slot).from_step;
    match error.filter(|_| lengths.kept == 0 && first_step > plan.settings.start) {
        Some(error) => Some(Err(error.context(format!("the phase from step {first_step}")))),
        None => Some(Ok(lengths)),
    }
}
