//! The source: sample numbers to rows of files.

use std::ops::Range;

use feedline_core::{Error, Result};
use feedline_loader::{Arrays, Info, Request, Source};
use feedline_storage::Location;

use crate::batch::{Row, Target};
use crate::day::{Day, DayStream};
use crate::kernel::{NegativeCount, PADDING, Transform};
use crate::layout::{FIELDS, Words};
use crate::rows::{Access, Wanted, is_clustered};
use crate::simd::Isa;
use crate::stored::Stored;

/// The rows that are copied at once where they cannot be used in place. They stay in the cache.
const PIECE: usize = 512;

/// Criteo click logs: `.bin` files, DLRM's `.npz` days or torchrec's `.npy` files.
///
/// [`Pipeline::batch_arrays`](feedline_loader::Pipeline::batch_arrays) makes DLRM's batches of it:
///
/// | Array | Type | Shape | Holds |
/// | --- | --- | --- | --- |
/// | `dense` | `f32` | `[rows, 13]` | `ln(count + 1)`, or torchrec's logarithms as stored |
/// | `sparse` | `i64` or `i32` | `[26, rows]` | the categories, after the modulus |
/// | `offsets` | as `sparse` | `[26, rows]` | `0..rows` for each column |
/// | `labels` | `f32` | `[rows, 1]` | 1 for a click, and otherwise 0 |
///
/// A sample's key is its file's name and its row there, such as `train_data.bin/52`.
#[derive(Debug)]
pub struct Criteo {
    pub(crate) info: Info,
    pub(crate) parts: Vec<Part>,
    pub(crate) files: Files,
    /// Whether the set is small enough to be read through maps in any order.
    pub(crate) fits: bool,
    pub(crate) remote: bool,
    pub(crate) transform: Transform,
    pub(crate) narrow: bool,
}

/// The rows of one file that the source reads.
#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) location: Location,
    pub(crate) name: String,
    /// The number of the sample that is at `rows.start`.
    pub(crate) first: u64,
    pub(crate) rows: Range<u64>,
}

impl Part {
    fn samples(&self) -> Range<u64> {
        self.first..self.first + (self.rows.end - self.rows.start)
    }

    fn row(&self, index: u64) -> u64 {
        index - self.first + self.rows.start
    }
}

/// Each part's file.
#[derive(Debug)]
pub(crate) enum Files {
    Days(Vec<Day>),
    Stored(Vec<Stored>),
}

/// The day that a stream is in.
type Cursor = Option<(usize, DayStream)>;

impl Criteo {
    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.info.samples()
    }

    fn part_of(&self, index: u64) -> Result<usize> {
        if index >= self.rows() {
            return Err(Error::new(format_args!("there is no row {index} of {}", self.rows())));
        }
        Ok(self.parts.partition_point(|part| part.first <= index) - 1)
    }

    fn use_maps(&self, indices: &[u64]) -> bool {
        self.fits || is_clustered(indices)
    }

    fn negative(&self, indices: &[u64], found: NegativeCount) -> Error {
        let index = indices[found.row];
        let describe = |part: usize| {
            let (path, row) = (&self.parts[part].location, self.parts[part].row(index));
            Error::new(format_args!("{path}: row {row} has a negative count, with no logarithm"))
                .cure("DLRM's preparation, like `feedline criteo prepare`, turns those to 0")
        };
        self.part_of(index).map_or_else(|error| error, describe)
    }

    /// Replaces `out` with these samples, as stored.
    fn gather(
        &self,
        files: &[Stored],
        request: &Request<'_>,
        indices: &[u64],
        out: &mut Vec<Words>,
    ) -> Result<()> {
        out.resize(indices.len(), [0; FIELDS]);
        let (mapped, clustered) = (self.use_maps(indices), is_clustered(indices));
        let access = Access { mapped, clustered, still_wanted: &request.still_wanted() };
        let mut wanted: Vec<Wanted> = indices.iter().copied().zip(0..).collect();
        if self.parts.len() > 1 {
            wanted.sort_unstable_by_key(|&(index, _)| index);
        }
        let mut rest = &mut wanted[..];
        while let Some(&(index, _)) = rest.first() {
            let number = self.part_of(index)?;
            let (part, samples) = (&self.parts[number], self.parts[number].samples());
            let len = rest.iter().take_while(|(index, _)| samples.contains(index)).count();
            let here;
            (here, rest) = rest.split_at_mut(len);
            here.iter_mut().for_each(|(index, _)| *index = part.row(*index));
            files[number].gather(here, access, self.transform.modulus, out)?;
        }
        Ok(())
    }

    /// Replaces `out` with these samples, as stored, inflating up to each.
    fn inflate(
        &self,
        days: &[Day],
        request: &mut Request<'_>,
        mut indices: &[u64],
        out: &mut Vec<Words>,
    ) -> Result<()> {
        out.clear();
        let still_wanted = request.still_wanted();
        let cursor = request.cursor::<Cursor>();
        while let Some(&index) = indices.first() {
            let number = self.part_of(index)?;
            let part = &self.parts[number];
            let row = part.row(index);
            let mut stream = match cursor.take() {
                Some((day, stream)) if day == number && stream.chunk().0 <= row => stream,
                _ => days[number].stream(self.transform.modulus)?,
            };
            while row >= stream.chunk().0 + stream.chunk().1.len() as u64 {
                still_wanted()?;
                if !stream.advance()? {
                    return Err(Error::new("ends early").context(&part.location));
                }
            }
            let ((first, chunk), samples, before) = (stream.chunk(), part.samples(), out.len());
            out.extend(indices.iter().map_while(|&index| {
                let row = samples.contains(&index).then(|| part.row(index))?;
                chunk.get(row.checked_sub(first)? as usize).copied()
            }));
            let taken;
            (taken, indices) = indices.split_at(out.len() - before);
            // A day's checksum comes at its end, which the test split does not reach by itself.
            if part.rows.end < days[number].rows() && taken.contains(&(samples.end - 1)) {
                while stream.advance()? {
                    still_wanted()?;
                }
            }
            days[number].check_unchanged()?;
            *cursor = Some((number, stream));
        }
        Ok(())
    }

    /// Calls `take` with the place in the request and the stored rows of each piece.
    fn pieces(
        &self,
        request: &mut Request<'_>,
        mut take: impl FnMut(usize, &mut [Words]) -> Result<(), NegativeCount>,
    ) -> Result<()> {
        // From a store, all rows are asked for at once.
        let piece = if self.remote { request.indices().len().max(1) } else { PIECE };
        let mut rows = Vec::with_capacity(piece.min(request.indices().len()));
        for (number, indices) in request.indices().chunks(piece).enumerate() {
            match &self.files {
                Files::Days(days) => self.inflate(days, request, indices, &mut rows)?,
                Files::Stored(files) => self.gather(files, request, indices, &mut rows)?,
            }
            take(number * piece, &mut rows).map_err(|found| self.negative(indices, found))?;
        }
        Ok(())
    }

    /// Fills `target` straight from the page cache, if the samples are all in one mapped `.bin`.
    fn fill_in_place(&self, indices: &[u64], target: &mut Target<'_>) -> Option<Result<()>> {
        let Files::Stored(files) = &self.files else { return None };
        let number = self.part_of(*indices.first()?).ok()?;
        let (part, samples) = (&self.parts[number], self.parts[number].samples());
        // Folded, because a loop that cannot stop early is vector code.
        let within = |all, index: &u64| {
            all & (index.wrapping_sub(samples.start) < samples.end - samples.start)
        };
        if !self.use_maps(indices)
            || !Isa::best().run(
                #[inline(always)]
                |_| indices.iter().fold(true, within),
            )
        {
            return None;
        }
        let filled = files[number].in_place(|rows| {
            let (rows, first) = (&rows[part.rows.start as usize..], part.first);
            let row = |at: usize| &rows[(indices[at] - first) as usize];
            target.put(self.transform, 0, indices.len(), row)
        })?;
        Some(filled.and_then(|filled| filled.map_err(|found| self.negative(indices, found))))
    }
}

impl Source for Criteo {
    type Sample = Row;

    fn info(&self) -> Info {
        self.info.clone()
    }

    fn read(&self, request: &mut Request<'_>, out: &mut Vec<Row>) -> Result<()> {
        self.pieces(request, |_, rows| {
            self.transform.apply(Isa::best(), rows)?;
            out.extend(rows.iter().map(|&words| Row { words, narrow: self.narrow }));
            Ok(())
        })
    }

    fn fill(&self, request: &mut Request<'_>, rows: usize, out: &mut Arrays) -> Result<()> {
        let indices = request.indices();
        let padding = rows.checked_sub(indices.len()).ok_or_else(|| {
            Error::new(format_args!("{} samples do not fit in {rows} rows", indices.len()))
        })?;
        let mut target = Target::new(out, rows, self.narrow)?;
        target.put_finished(indices.len(), padding, |_| &PADDING);
        self.fill_in_place(indices, &mut target).unwrap_or_else(|| {
            self.pieces(request, |at, rows| {
                target.put(self.transform, at, rows.len(), |row| &rows[row])
            })
        })
    }

    fn key(&self, index: u64, _: &Row, out: &mut String) {
        if let Ok(part) = self.part_of(index).map(|number| &self.parts[number]) {
            out.extend([&part.name, "/", itoa::Buffer::new().format(part.row(index))]);
        }
    }

    fn find(&self, key: &str) -> Result<Vec<u64>> {
        let index = |part: &Part| {
            let row = key.strip_prefix(&part.name)?.strip_prefix('/')?.parse().ok()?;
            part.rows.contains(&row).then(|| row - part.rows.start + part.first)
        };
        Ok(self.parts.iter().filter_map(index).collect())
    }
}
