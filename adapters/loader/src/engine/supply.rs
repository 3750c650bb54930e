//! Gives a lane's state machine its samples.

use feedline_core::lane::Supply;
use feedline_core::{Error, Result};

use super::document::Document;
use super::readers::Readers;
use super::sources::Sources;
use super::tally::Tally;
use crate::node::Rejection;

/// One lane's readers, lent to its state machine for one row.
pub(super) struct LaneSupply<'a, T> {
    sources: &'a Sources<T>,
    lane: usize,
    readers: &'a mut Readers<T>,
    tally: &'a mut Tally,
    dropped_in_a_row: u64,
}

impl<'a, T> LaneSupply<'a, T> {
    pub(super) fn new(
        sources: &'a Sources<T>,
        lane: usize,
        readers: &'a mut Readers<T>,
        tally: &'a mut Tally,
    ) -> Self {
        Self { sources, lane, readers, tally, dropped_in_a_row: 0 }
    }

    fn keeps_nothing(&self, slot: usize) -> Error {
        let how = format!("lane {} dropped {} samples in a row", self.lane, self.dropped_in_a_row);
        let error = self.sources.runtime.plan.sources[slot].config.keeps_nothing(how);
        match self.tally.skipped.last() {
            Some((_, last)) => error.cure(format!("the last error was in {last}")),
            None if self.sources.document_ops.is_some() => error.cure(
                "check its filters and required fields; empty documents are dropped, and with pack_long = \"drop\" long ones",
            ),
            None => error.cure("check its filters, and that its samples have the fields required"),
        }
    }
}

impl<T: Send + 'static> Supply for LaneSupply<'_, T> {
    type Document = Document<T>;

    fn draw(&mut self, slot: usize, cursor: u64) -> Result<Option<Document<T>>> {
        let plan = &self.sources.runtime.plan;
        // An evaluation that runs lanes is packed, and has no row to mask.
        let eval_ops = self.sources.document_ops.as_ref().filter(|_| plan.settings.eval);
        let (source, mut document) = (&plan.sources[slot], self.readers.pop(slot, cursor)?);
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
        if plan.settings.is_endless() && self.dropped_in_a_row >= source.max_dropped() {
            return Err(self.keeps_nothing(slot));
        }
        Ok(None)
    }

    fn source(&self, document: &Document<T>) -> usize {
        self.sources.runtime.plan.slot(document.id.source)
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
}
