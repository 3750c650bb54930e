//! Gives a lane's state machine its samples.

use feedline_core::lane::Supply;
use feedline_core::{Error, Result};

use super::collate::Tally;
use super::document::Document;
use super::lane_reader::LaneReader;
use super::sources::Sources;
use crate::node::Rejection;

/// One lane's readers, lent to its state machine for one row.
pub(super) struct LaneSupply<'a, T> {
    pub(super) sources: &'a Sources<T>,
    pub(super) lane: usize,
    pub(super) readers: &'a mut [LaneReader<T>],
    pub(super) tally: &'a mut Tally,
    pub(super) dropped_in_a_row: u64,
}

impl<T> LaneSupply<'_, T> {
    fn keeps_nothing(&self, slot: usize) -> Error {
        let how = format!("lane {} dropped {} samples in a row", self.lane, self.dropped_in_a_row);
        let error = self.sources.runtime.plan.sources[slot].config.keeps_nothing(how);
        match self.tally.skipped.last() {
            Some((_, last)) => error.cure(format!("the last error was in {last}")),
            None => error.cure("check its filters, and that its samples have the fields required"),
        }
    }
}

impl<T: Send + 'static> Supply for LaneSupply<'_, T> {
    type Document = Document<T>;

    fn draw(&mut self, mut slot: usize, cursor: u64) -> Result<Option<Document<T>>> {
        let plan = &self.sources.runtime.plan;
        // The lane of a packed evaluation takes all sources as one.
        let eval_ops = self.sources.document_ops.as_ref().filter(|_| plan.settings.packs_eval());
        if eval_ops.is_some() {
            slot = plan.cursors_in_turn(cursor + 1).filter(|&cursor| cursor > 0).count() - 1;
        }
        let (source, mut document) = (&plan.sources[slot], self.readers[slot].pop()?);
        let why = match document.value {
            Ok(ref value) if eval_ops.is_some_and(|ops| (ops.is_masked)(value)) => {
                Rejection::Filtered
            }
            Ok(_) => {
                self.dropped_in_a_row = 0;
                return Ok(Some(document));
            }
            Err(why) => why,
        };
        self.tally.reject(&source.config, document.id, why)?;
        if !plan.stateful {
            document.value = Err(Rejection::Filtered);
            return Ok(Some(document));
        }
        self.dropped_in_a_row += 1;
        if eval_ops.is_none() && self.dropped_in_a_row >= source.max_dropped() {
            return Err(self.keeps_nothing(slot));
        }
        Ok(None)
    }

    fn length(&self, document: &Document<T>, key: usize) -> usize {
        match (&self.sources.document_ops, &document.value) {
            (Some(ops), Ok(value)) => (ops.length)(value, key),
            _ => 0,
        }
    }

    fn split(&mut self, document: &mut Document<T>, length: usize) -> Document<T> {
        let value = match (&self.sources.document_ops, &mut document.value) {
            (Some(ops), Ok(value)) => Ok((ops.split)(value, length)),
            _ => Err(Rejection::Filtered),
        };
        let piece = Document { key: document.key.clone(), value, ..*document };
        self.tally.split += u64::from(document.offset == 0);
        document.offset += length as u64;
        piece
    }

    fn epoch(&self, &Document { id, .. }: &Document<T>) -> Option<(u32, u64)> {
        self.sources.runtime.plan.source_of(id).small.then_some((id.source, id.epoch))
    }

    fn ends_before(&self, cursor: u64) -> bool {
        let plan = &self.sources.runtime.plan;
        plan.settings.packs_eval() && cursor >= plan.samples()
    }
}
