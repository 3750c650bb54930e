//! One day's pass from text to numbered rows, on many threads.
//!
//! Each thread takes the next block of lines and parses it alone. It then takes the block through
//! the 26 dictionaries and the output file, at each of which blocks have their turn in file order.
//! So threads work on different columns at once, and the numbering is that of one thread.

use std::path::Path;

use antidote::Mutex;
use feedline_core::{Error, Fingerprint, Result, SampleRng};
use feedline_loader::parallel_map;

use super::dictionary::Dictionary;
use super::lines::{Block, Lines};
use super::parse;
use super::turn::Turn;
use crate::layout::{FIELDS, FIRST_CATEGORY, Words};
use crate::math::Modulus;
use crate::output::RowWriter;
use crate::simd::Isa;

/// An error, and the number of the block that met it.
type Failure = (u64, Error);

pub(crate) struct Pass<'a> {
    pub(crate) path: &'a Path,
    pub(crate) threads: usize,
    pub(crate) modulus: Option<Modulus>,
    /// The share of rows with no click that is dropped.
    pub(crate) rate: f64,
    /// Keys the choice of those rows, with each row's number in the day.
    pub(crate) key: Fingerprint,
    pub(crate) progress: &'a (dyn Fn() + Sync),
}

struct Input<'a> {
    lines: &'a mut Lines,
    blocks: u64,
    rows: u64,
    most_rows: u64,
}

struct Shared<'a> {
    input: Mutex<Input<'a>>,
    columns: Vec<Turn<&'a mut Dictionary>>,
    /// The file, and the rows written to it.
    output: Turn<(&'a mut RowWriter, &'a mut u64)>,
}

/// Sends the other threads away when dropped. They would wait for ever for a block that failed.
struct Abandon<'a, 'b>(&'a Shared<'b>);

impl Drop for Abandon<'_, '_> {
    fn drop(&mut self) {
        self.0.columns.iter().for_each(Turn::close);
        self.0.output.close();
    }
}

impl Pass<'_> {
    /// Does the next `most_rows` rows, or all that are left. Returns the rows read and written.
    pub(crate) fn run(
        &self,
        lines: &mut Lines,
        most_rows: u64,
        dictionaries: &mut [Dictionary],
        writer: &mut RowWriter,
    ) -> Result<(u64, u64)> {
        let mut written = 0;
        let shared = Shared {
            input: Mutex::new(Input { lines, blocks: 0, rows: 0, most_rows }),
            columns: dictionaries.iter_mut().map(Turn::new).collect(),
            output: Turn::new((writer, &mut written)),
        };
        let failures = parallel_map(&vec![(); self.threads], self.threads, |()| {
            let abandon = Abandon(&shared);
            Ok(self.work(&shared).map(|()| std::mem::forget(abandon)).err())
        })?;
        // The earliest, so that timing does not choose the message.
        if let Some((_, error)) = failures.into_iter().flatten().min_by_key(|failure| failure.0) {
            return Err(error);
        }
        let read = shared.input.lock().rows;
        drop(shared);
        Ok((read, written))
    }

    fn work(&self, shared: &Shared<'_>) -> Result<(), Failure> {
        let (mut block, mut rows, mut keys) = (Block::new(), Vec::new(), Vec::new());
        loop {
            let mut input = shared.input.lock();
            let (number, first_row) = (input.blocks, input.rows);
            let failed = |error| (number, error);
            let most = input.most_rows - first_row;
            input.blocks += 1;
            if !input.lines.next(&mut block, most).map_err(failed)? {
                break;
            }
            input.rows += block.len() as u64;
            drop(input);

            self.parse(&block, first_row, &mut rows).map_err(failed)?;
            for (field, column) in (FIRST_CATEGORY..).zip(&shared.columns) {
                keys.clear();
                keys.extend(rows.iter().map(|row| row[field] as u32));
                let Some(numbered) = column.take(number, |column| column.number(&mut keys)) else {
                    return Ok(());
                };
                numbered.map_err(failed)?;
                rows.iter_mut().zip(&keys).for_each(|(row, &key)| row[field] = key as i32);
            }
            let written = shared.output.take(number, |(writer, written)| {
                **written += rows.len() as u64;
                writer.write(&rows).map(|()| (self.progress)())
            });
            let Some(written) = written else { break };
            written.map_err(failed)?;
        }
        Ok(())
    }

    /// Replaces `rows` with the block's rows that sub-sampling keeps.
    fn parse(&self, block: &Block, first_row: u64, rows: &mut Vec<Words>) -> Result<()> {
        rows.resize(block.len(), [0; FIELDS]);
        let parsed = Isa::best().run(
            #[inline(always)]
            |_| {
                for (number, row) in rows.iter_mut().enumerate() {
                    let (text, len) = block.row(number);
                    parse::row(text, len, self.modulus, row).map_err(|error| (number, error))?;
                }
                Ok(())
            },
        );
        parsed.map_err(|(row, error): (_, Error)| {
            error.context(format_args!("{}:{}", self.path.display(), block.line(row)))
        })?;
        if self.rate > 0.0 {
            let mut number = first_row;
            rows.retain(|row| {
                let dropped = SampleRng::keyed(self.key.word(number)).unit() < self.rate;
                number += 1;
                row[0] == 1 || !dropped
            });
        }
        Ok(())
    }
}
