//! A file of rows of one size, read through a map, by system calls, or from a store.

use std::fs::File;
use std::io::BufReader;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use bytemuck::cast_slice_mut;
use feedline_core::{Error, Result};
use feedline_storage::file::{self, Map, Stamp};
use feedline_storage::{Location, Object, fetch};

use crate::layout::{ROW_BYTES, Words};
use crate::math::Modulus;
use crate::npy::{Header, Number};
use crate::pages::Pages;
use crate::simd::Isa;

/// How many rows of a file, evenly spaced, go into its fingerprint.
const SAMPLED: u64 = 16;
/// How many rows ahead memory is asked for.
const AHEAD: usize = 16;

/// A row of a file, and where in the output it goes.
pub(crate) type Wanted = (u64, usize);

/// Whether a request looks like a `window` shuffle's: out of order, but within a few blocks.
///
/// For a set larger than memory that decides how to read. A page fault also reads the pages around
/// it, which a window will soon want, and a full shuffle will not. A run needs no map to be quick.
pub(crate) fn is_clustered(indices: &[u64]) -> bool {
    // In a window, one row in eight is in the same block as the one before.
    let near = |pair: &&[u64]| (2..(1 << 20) / ROW_BYTES).contains(&pair[0].abs_diff(pair[1]));
    indices.windows(2).filter(near).count() * 32 > indices.len()
}

/// How one read gets at the rows.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    /// Through a file's map, if it has one.
    pub(crate) mapped: bool,
    /// Through kept pages, if it has none.
    pub(crate) clustered: bool,
    pub(crate) still_wanted: &'a dyn Fn() -> Result<()>,
}

pub(crate) const PLAIN: Access<'static> =
    Access { mapped: false, clustered: false, still_wanted: &|| Ok(()) };

#[derive(Debug)]
enum Bytes {
    Local { path: PathBuf, file: File, stamp: Stamp, map: Option<Map> },
    Remote(Box<Object>),
}

impl Bytes {
    fn open(path: &Path) -> Result<(Self, u64)> {
        let (file, metadata) = file::open(path)?;
        let stamp = Stamp::of(&metadata);
        Ok((Self::Local { path: path.into(), file, stamp, map: None }, stamp.bytes()))
    }

    /// To be called after a read. A store's reply is checked as it comes.
    fn check_unchanged(&self) -> Result<()> {
        match self {
            Self::Local { path, file, stamp, .. } => stamp.check(path, file.metadata()),
            Self::Remote(_) => Ok(()),
        }
    }
}

/// A file of rows of one size.
#[derive(Debug)]
pub(crate) struct RowFile {
    pub(crate) location: Location,
    bytes: Bytes,
    start: u64,
    row_bytes: usize,
    pub(crate) number: Number,
    pub(crate) rows: u64,
    pages: OnceLock<Pages>,
}

impl RowFile {
    pub(crate) fn binary(location: &Location) -> Result<Self> {
        let (bytes, size) = match location {
            Location::Path(path) => Bytes::open(path)?,
            Location::Url(url) => {
                let object = Object::new(url.clone());
                let size = object.size()?;
                (Bytes::Remote(Box::new(object)), size)
            }
        };
        let (rows, over) = (size / ROW_BYTES, size % ROW_BYTES);
        if over != 0 {
            let cause =
                format_args!("is not whole rows of 160 bytes: {rows} rows and {over} bytes");
            return Err(Error::new(cause)
                .context(location)
                .cure("it is an unfinished copy, or not a Criteo file of 40 int32 a row"));
        }
        let (location, row_bytes) = (location.clone(), ROW_BYTES as usize);
        Ok(Self {
            location,
            bytes,
            start: 0,
            row_bytes,
            number: Number::I32,
            rows,
            pages: OnceLock::new(),
        })
    }

    pub(crate) fn npy(path: &Path, width: usize) -> Result<Self> {
        let (file, metadata) = file::open(path)?;
        let in_file = |error: Error| error.context(path.display());
        let header = Header::read(BufReader::new(&file), metadata.len()).map_err(in_file)?;
        let (rows, number) = (header.rows(width).map_err(in_file)?, header.number);
        let (location, row_bytes) = (Location::Path(path.into()), width * number.size());
        let bytes =
            Bytes::Local { path: path.into(), file, stamp: Stamp::of(&metadata), map: None };
        Ok(Self {
            location,
            bytes,
            start: header.len,
            row_bytes,
            number,
            rows,
            pages: OnceLock::new(),
        })
    }

    /// Calls `take` with each wanted row and its bytes. Adjacent rows are read together.
    pub(crate) fn visit(
        &self,
        wanted: &[Wanted],
        access: Access<'_>,
        mut take: impl FnMut(Wanted, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let offset = |row: u64| self.start + row * self.row_bytes as u64;
        let runs = || wanted.chunk_by(|a, b| a.0 + 1 == b.0);
        let mut take_run = |run: &[Wanted], bytes: &[u8]| {
            run.iter().zip(bytes.chunks(self.row_bytes)).try_for_each(|(row, it)| take(*row, it))
        };
        let visited = match &self.bytes {
            Bytes::Local { map: Some(map), .. } if access.mapped => {
                let span = |&(row, _): &Wanted| offset(row) as usize..offset(row + 1) as usize;
                let mut later = wanted.iter().map(span);
                later.by_ref().take(AHEAD).for_each(|span| map.prefetch(span));
                map.read(|bytes| {
                    wanted.iter().try_for_each(|row| {
                        later.next().into_iter().for_each(|span| map.prefetch(span));
                        take(*row, &bytes[span(row)])
                    })
                })?
            }
            Bytes::Local { path, file, .. } if access.clustered => {
                self.pages.get_or_init(|| Pages::new(self.rows, self.row_bytes)).visit(
                    wanted.iter().map(|&(row, _)| row),
                    |rows, bytes| file::read_at(file, path, offset(rows.start), bytes),
                    |at, bytes| take(wanted[at], bytes),
                )
            }
            Bytes::Local { path, file, .. } => {
                let mut bytes = Vec::new();
                runs().try_for_each(|run| {
                    bytes.resize(run.len() * self.row_bytes, 0);
                    file::read_at(file, path, offset(run[0].0), &mut bytes)?;
                    take_run(run, &bytes)
                })
            }
            Bytes::Remote(object) => {
                let span = |run: &[Wanted]| {
                    (&**object, offset(run[0].0)..offset(run[0].0 + run.len() as u64))
                };
                let fetched = fetch(&runs().map(span).collect::<Vec<_>>(), access.still_wanted)?;
                runs().enumerate().try_for_each(|(at, run)| take_run(run, fetched.get(at)))
            }
        };
        self.bytes.check_unchanged().and(visited)
    }

    /// Reads integers into `fields` of each wanted row.
    pub(crate) fn gather(
        &self,
        wanted: &[Wanted],
        access: Access<'_>,
        fields: Range<usize>,
        modulus: Option<Modulus>,
        out: &mut [Words],
    ) -> Result<()> {
        if self.number == Number::I32 {
            return self.copy(wanted, access, fields, out);
        }
        let isa = Isa::best();
        self.visit(wanted, access, |(row, slot), bytes| {
            let decoded = self.number.decode(isa, bytes, modulus, &mut out[slot][fields.clone()]);
            decoded.map_err(|misfit| misfit.in_table(row, fields.len()).context(&self.location))
        })
    }

    pub(crate) fn copy(
        &self,
        wanted: &[Wanted],
        access: Access<'_>,
        fields: Range<usize>,
        out: &mut [Words],
    ) -> Result<()> {
        self.visit(wanted, access, |(_, slot), bytes| {
            cast_slice_mut(&mut out[slot][fields.clone()]).copy_from_slice(bytes);
            Ok(())
        })
    }

    /// Maps the file if it can be. Returns whether the map suits any order of `set_bytes` bytes.
    pub(crate) fn map(&mut self, set_bytes: u64) -> bool {
        let Bytes::Local { path, file, map, .. } = &mut self.bytes else { return true };
        let mut suited = true;
        *map = Map::new(file, path, set_bytes)
            .or_else(|| Map::new(file, path, 0).inspect(|_| suited = false));
        suited
    }

    /// Lends all rows of a `.bin` file where they lie, if it is mapped.
    pub(crate) fn in_place<R>(&self, read: impl FnOnce(&[Words]) -> R) -> Option<Result<R>> {
        let Bytes::Local { map: Some(map), .. } = &self.bytes else { return None };
        let len = (self.rows * ROW_BYTES) as usize;
        let result = map.read(|all| read(bytemuck::cast_slice(&all[..len])));
        Some(self.bytes.check_unchanged().and(result))
    }

    /// Some rows from the first to the last.
    pub(crate) fn sampled(&self) -> Vec<Wanted> {
        let count = self.rows.min(SAMPLED);
        let row = |slot: u64| (self.rows - 1) * slot / (count - 1).max(1);
        (0..count).map(|slot| (row(slot), slot as usize)).collect()
    }
}
