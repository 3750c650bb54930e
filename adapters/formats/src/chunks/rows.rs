//! Chunks as samples, as examples and as batches.
//!
//! A sample has two fields of `i32`: its padded `tokens`, and the place after each segment. It thus
//! depends on nothing of its file, and a batch may hold samples of several sources.

use feedline_core::{Error, Result};
use feedline_loader::{Array, Arrays, DType, Example, Rows};

use super::convert::{Cell, find_ends};
use super::settings::Chunks;
use crate::sample::Sample;

pub(crate) const TOKENS: &str = "tokens";
pub(crate) const SEGMENT_ENDS: &str = "segment_ends";
const SEGMENTS: &str = "tokens_seg";
const POSITIONS: &str = "tokens_pos";

/// Where the segments of some rows end.
#[derive(Default)]
pub(crate) struct Segments {
    ends: Vec<u32>,
    /// Where each row's ends stop in `ends`.
    rows: Vec<usize>,
}

impl Segments {
    /// Adds a row of `tokens`, without its padding. Its segments end after each `eos`, and at
    /// `document_ends`.
    pub(crate) fn push(&mut self, tokens: &[Cell], eos: Option<i32>, document_ends: &[u32]) {
        self.ends.extend_from_slice(document_ends);
        if let (Some(eos), [before_last @ .., _]) = (eos, tokens) {
            find_ends(before_last, eos, &mut self.ends);
        }
        self.ends.push(tokens.len() as u32);
        self.rows.push(self.ends.len());
    }

    /// Adds a row that is all padding.
    pub(crate) fn push_padding(&mut self) {
        self.rows.push(self.ends.len());
    }

    fn push_sample(&mut self, sample: &Sample) -> Result<()> {
        let ends = sample.field(SEGMENT_ENDS)?.as_chunks().0;
        self.ends.extend(ends.iter().map(|&end| u32::from_ne_bytes(end)));
        self.rows.push(self.ends.len());
        Ok(())
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = &[u32]> {
        let starts = [0].into_iter().chain(self.rows.iter().copied());
        starts.zip(&self.rows).map(|(start, &end)| &self.ends[start..end])
    }

    /// Writes the numbers and the positions of these rows, which have `length` tokens.
    fn write(&self, length: usize, numbers: &mut Array, positions: &mut Array) -> Result<()> {
        let write_numbers =
            |array: &mut Array| self.write_runs(length, array, |number, run| run.fill(number));
        let write_positions = |array: &mut Array| {
            self.write_runs(length, array, |_, run| {
                run.iter_mut().enumerate().for_each(|(at, cell)| *cell = at as i32);
            })
        };
        if self.rows().all(|ends| ends == [length as u32]) {
            numbers.fill_once("the numbers of whole rows", write_numbers)?;
            return positions.fill_once("the positions of whole rows", write_positions);
        }
        write_numbers(numbers).and_then(|()| write_positions(positions))
    }

    /// Has `write` fill each segment, given its number, and zeroes the padding.
    fn write_runs(
        &self,
        length: usize,
        array: &mut Array,
        write: impl Fn(i32, &mut [i32]),
    ) -> Result<()> {
        for (row, ends) in array.values_mut::<i32>()?.chunks_exact_mut(length).zip(self.rows()) {
            let mut start = 0;
            for (number, &end) in (1..).zip(ends) {
                write(number, &mut row[start..end as usize]);
                start = end as usize;
            }
            row[start..].fill(0);
        }
        Ok(())
    }
}

/// Adds the three arrays of a batch. `write` fills the tokens of its rows, and gives their segments.
pub(crate) fn write_batch(
    [rows, length]: [usize; 2],
    out: &mut Arrays,
    write: impl FnOnce(&mut [Cell]) -> Result<Segments>,
) -> Result<()> {
    let shape = [rows, length];
    // In name order, as in a batch of examples.
    let [tokens, positions, numbers] =
        out.add([TOKENS, POSITIONS, SEGMENTS].map(|name| (name, DType::I32, &shape[..])));
    write(tokens.bytes_mut().as_chunks_mut().0)?.write(length, numbers, positions)
}

/// Writes a batch from samples of `length` tokens. `None` is padding.
pub(crate) fn collate(length: usize, samples: &[Option<&Sample>], out: &mut Arrays) -> Result<()> {
    write_batch([samples.len(), length], out, |cells| {
        let mut segments = Segments::default();
        for (row, sample) in cells.chunks_exact_mut(length).zip(samples) {
            let Some(sample) = sample else {
                row.fill(Cell::default());
                segments.push_padding();
                continue;
            };
            let tokens = sample.field(TOKENS)?.as_chunks().0;
            if tokens.len() != length {
                let problem = format!("the batch has chunks of {length} and {}", tokens.len());
                return Err(Error::new(problem).cure("give all sources the same chunk"));
            }
            row.copy_from_slice(tokens);
            segments.push_sample(sample)?;
        }
        Ok(segments)
    })
}

/// The three arrays of one sample.
pub(super) fn example(sample: &Sample) -> Result<Example> {
    let (tokens, mut segments) = (sample.field(TOKENS)?, Segments::default());
    let shape = [tokens.len() / size_of::<Cell>()];
    let [mut numbers, mut positions] = [(); 2].map(|()| Array::zeros(DType::I32, &shape));
    segments.push_sample(sample)?;
    segments.write(shape[0], &mut numbers, &mut positions)?;
    let tokens = Array::from_bytes(DType::I32, &shape, tokens)?;
    Ok(Example::new().with(TOKENS, tokens).with(POSITIONS, positions).with(SEGMENTS, numbers))
}

impl Chunks {
    /// Writes the arrays of a batch of chunks, which may be of several sources. Give it to
    /// [`Pipeline::batch_arrays_with`](feedline_loader::Pipeline::batch_arrays_with).
    pub fn collate(rows: &Rows<'_, Sample>, out: &mut Arrays) -> Result<()> {
        let Some(first) = rows.template() else { return Ok(()) };
        let length = first.field(TOKENS)?.len() / size_of::<Cell>();
        first.field(SEGMENT_ENDS)?;
        collate(length, &rows.iter().collect::<Vec<_>>(), out)
    }
}
