//! What a step adds to the loader's counts and state once it is delivered.

use feedline_core::lane::LaneState;
use feedline_core::{Error, Result, SampleId};

use super::document::DocumentOps;
use crate::Arrays;
use crate::batch::Contents;
use crate::node::Rejection;
use crate::plan::{Plan, SourceConfig};

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) filtered: u64,
    pub(crate) truncated: u64,
    pub(crate) split: u64,
    pub(crate) skipped: Vec<(SampleId, Error)>,
    /// The tokens from each slot, if rows are of tokens.
    pub(crate) tokens: Vec<u64>,
    pub(crate) lanes: Vec<LaneState>,
    /// Whether the run has ended before this step, which is then not delivered.
    pub(crate) is_past_end: bool,
}

impl Tally {
    /// Adds what the next lanes have counted, before the step is collated.
    pub(super) fn append(&mut self, next: Self) {
        self.filtered += next.filtered;
        self.split += next.split;
        self.skipped.extend(next.skipped);
        self.lanes.extend(next.lanes);
    }

    /// Counts a sample that is dropped, or returns the error with which it ends the run.
    pub(super) fn reject(
        &mut self,
        config: &SourceConfig,
        id: SampleId,
        why: Rejection,
    ) -> Result<()> {
        match why {
            Rejection::Filtered => self.filtered += 1,
            Rejection::Failed(error) if config.skip_errors => self.skipped.push((id, error)),
            Rejection::Failed(error) | Rejection::Fatal(error) => return Err(error),
        }
        Ok(())
    }

    /// Counts the tokens of documents that are about to be packed.
    pub(super) fn count_documents<T>(
        &mut self,
        plan: &Plan,
        ops: &DocumentOps<T>,
        ids: &[SampleId],
        documents: &[T],
    ) {
        self.tokens.resize(plan.sources.len(), 0);
        for (id, document) in ids.iter().zip(documents) {
            self.tokens[plan.slot(id.source)] += ops.tokens(document);
        }
    }

    /// Counts the tokens in a batch of finished rows, whose padding is at their ends.
    pub(super) fn count_rows(&mut self, plan: &Plan, contents: &Contents, arrays: &Arrays) {
        let Ok(segments) = arrays.array("tokens_seg").and_then(|it| it.values::<i32>()) else {
            return;
        };
        self.tokens.resize(plan.sources.len(), 0);
        for (row, segments) in
            segments.chunks((segments.len() / contents.rows.max(1)).max(1)).enumerate()
        {
            let tokens = match segments.last() {
                Some(0) => segments.partition_point(|&segment| segment != 0),
                _ => segments.len(),
            };
            if let Some(id) = contents.ids[contents.row(row)].first() {
                self.tokens[plan.slot(id.source)] += tokens as u64;
            }
        }
    }
}
