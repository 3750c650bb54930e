//! Merges the spans of a timeline in order of step, and within a step in order of rank.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use feedline_core::Result;

use crate::spool::{Record, Spool};
use crate::timeline::{Span, Timeline};

/// Which history to go through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum View {
    /// Every batch, at its step in the picture.
    Drawn,
    /// What the model learnt from: no steps that were redone, and no replicas.
    Trained,
}

#[derive(Default)]
struct SpanReader {
    next_chunk: usize,
    words: Vec<u32>,
    at: usize,
}

impl SpanReader {
    fn peek(&mut self, span: &Span, spool: &Spool) -> Result<Option<Record<'_>>> {
        if self.at == self.words.len() {
            let Some(&chunk) = span.chunks.get(self.next_chunk) else {
                (self.words, self.at) = (Vec::new(), 0);
                return Ok(None);
            };
            spool.read(chunk, &mut self.words)?;
            (self.next_chunk, self.at) = (self.next_chunk + 1, 0);
        }
        Ok(Record::read(&self.words[self.at..]))
    }
}

impl Timeline {
    /// Hands each batch up to `last_step` to `visit`, with its span. Gives the number of batches
    /// left out of the view.
    pub(crate) fn replay(
        &self,
        spool: &Spool,
        view: View,
        last_step: u64,
        mut visit: impl FnMut(&Span, Record<'_>),
    ) -> Result<u64> {
        let spans = &self.spans;
        let start = |span: &Span| if view == View::Drawn { span.drawn_at } else { span.start };
        let mut readers: Vec<SpanReader> = spans.iter().map(|_| SpanReader::default()).collect();
        let mut queue: BinaryHeap<_> = spans.iter().map(start).zip(0usize..).map(Reverse).collect();
        let (mut due, mut left_out) = (Vec::new(), 0);
        while let Some(&Reverse((step, _))) = queue.peek().filter(|next| next.0.0 <= last_step) {
            due.clear();
            while let Some(&Reverse((next, place))) = queue.peek()
                && next == step
            {
                queue.pop();
                due.push((place, view == View::Drawn || step < spans[place].redone_from));
            }
            if view == View::Trained && spans[0].process.is_some() {
                keep_each_row_once(spans, &mut due);
            }
            for &(place, kept) in &due {
                let (span, reader) = (&spans[place], &mut readers[place]);
                while let Some(record) = reader.peek(span, spool)? {
                    let at = start(span).saturating_add(record.step - span.logged[0]);
                    if at != step {
                        queue.push(Reverse((at, place)));
                        break;
                    }
                    if kept {
                        visit(span, Record { step, ..record });
                    }
                    left_out += u64::from(!kept);
                    reader.at += record.words();
                }
            }
        }
        Ok(left_out)
    }
}

/// Of feedline processes that took the same rows of a step, keeps the one with precedence.
fn keep_each_row_once(spans: &[Span], due: &mut [(usize, bool)]) {
    due.sort_by_key(|&(place, _)| Reverse(spans[place].precedence));
    let mut taken = BTreeMap::new();
    for (place, kept) in due.iter_mut() {
        let own = spans[*place].process.as_ref().map_or(&[][..], |process| &process.rows);
        let rows = || own.iter().filter(|rows| !rows.is_empty());
        *kept &= rows().all(|rows| {
            taken.range(..rows.end).next_back().is_none_or(|(_, &end)| end <= rows.start)
        });
        taken.extend(rows().filter(|_| *kept).map(|rows| (rows.start, rows.end)));
    }
    due.sort_unstable();
}
