//! Reading the rows of tables.

use std::sync::Arc;

use feedline_core::Result;
use feedline_loader::{Lease, Request};
use feedline_storage::{PageCache, StillWanted, copy_ranges};

use super::files::{Files, check_unchanged};
use crate::index::summary::Summary;
use crate::sample::Block;
use crate::table::{StoredRows, Table};

/// The default size of a block of the `window` shuffle.
const BLOCK_BYTES: u64 = 1 << 20;
/// Enough for the windows of 64 lanes.
const MAX_CACHE_BYTES: u64 = 1 << 30;

/// Samples of one shard that come one after the other in a request.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub(crate) shard: usize,
    pub(crate) indices: &'a [u64],
    /// What to add to a sample's index to get its row.
    pub(crate) shift: u64,
}

impl Run<'_> {
    fn rows(&self) -> impl Iterator<Item = u64> + Clone {
        self.indices.iter().map(|index| index.wrapping_add(self.shift))
    }
}

/// Whether a request looks like a `window` shuffle's: out of order, but within a few blocks.
///
/// For a set larger than memory that decides how to read. A page fault also reads the pages around
/// it, which a window will soon want, and a full shuffle will not. A run needs no map to be quick.
fn is_clustered(indices: &[u64], row_bytes: u64) -> bool {
    // In a window, one row in eight is in the same block as the one before.
    let near = |pair: &&[u64]| (2..BLOCK_BYTES / row_bytes).contains(&pair[0].abs_diff(pair[1]));
    indices.windows(2).filter(near).count() * 32 > indices.len()
}

/// Lends the rows of `runs` to `take`, once they are checked. `indices` are those of all the runs.
pub(crate) fn read<R>(
    files: &Files,
    (runs, indices): (&[Run<'_>], &[u64]),
    request: &mut Request<'_>,
    take: impl FnOnce(&[StoredRows<'_>]) -> Result<R>,
) -> Result<R> {
    let table = |run: &Run<'_>| {
        let shard = &files.shards[run.shard];
        shard.before_read(files.bytes).and_then(|()| shard.table())
    };
    let tables = runs.iter().map(table).collect::<Result<Vec<_>>>()?;
    let access = Access::choose(files, runs, &tables, indices)?;
    let stored = |at: usize, data| {
        let Run { shard, indices, shift } = runs[at];
        StoredRows { columns: &tables[at].columns, data, shard, indices, shift, in_place: false }
    };
    let is_unguarded = |at: &usize| files.shards[runs[*at].shard].index().is_none();
    let check_files = || {
        let columns = (0..runs.len()).filter(is_unguarded).flat_map(|at| &tables[at].columns);
        check_unchanged(columns.map(|column| &*column.blob).collect())
    };

    if let ([Table { columns, rows, .. }], Access::Mapped) = (&tables[..], access)
        && let [column] = &columns[..]
        && is_unguarded(&0)
    {
        let taken = column.blob.in_place(|bytes| {
            let Run { shard, indices, shift } = runs[0];
            let all = column.start as usize..column.start as usize + *rows as usize * column.width;
            let data = &[bytes.get(all).ok_or_else(|| files.shards[shard].changed())?];
            take(&[StoredRows { columns, data, shard, indices, shift, in_place: true }])
        });
        return check_files().and(taken.expect("the column is mapped").flatten());
    }

    let mut block = files.blocks.take();
    let most_columns = tables.iter().map(|table| table.columns.len()).max().unwrap_or(0);
    let mut rest = copy(files, runs, &tables, access, request, &mut block)?;
    let mut data = vec![&[][..]; runs.len() * most_columns];
    for column in 0..most_columns {
        for (at, (run, table)) in runs.iter().zip(&tables).enumerate() {
            let width = table.columns.get(column).map_or(0, |column| column.width);
            data[at * most_columns + column] =
                rest.split_off(..run.indices.len() * width).unwrap_or_default();
        }
    }
    let of_run = |at: usize| stored(at, &data[at * most_columns..][..tables[at].columns.len()]);
    let stored: Vec<_> = (0..runs.len()).map(of_run).collect();
    check_files()?;
    verify(files, &stored, &request.still_wanted())?;
    take(&stored)
}

/// How one request gets at its rows.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Mapped,
    Cached,
    Direct,
}

impl Access {
    fn choose(files: &Files, runs: &[Run<'_>], tables: &[&Table], indices: &[u64]) -> Result<Self> {
        let Some(first) = tables.first().filter(|table| table.unpack.is_none() && !files.remote)
        else {
            return Ok(Self::Direct);
        };
        let map_all = |set_bytes: u64| {
            let mut mapped = true;
            for (run, table) in runs.iter().zip(tables) {
                let index = files.shards[run.shard].index().map(|index| &*index.blob);
                for blob in table.columns.iter().map(|column| &*column.blob).chain(index) {
                    mapped &= blob.map(set_bytes)?;
                }
            }
            Result::<bool>::Ok(mapped)
        };
        if map_all(files.bytes)? {
            return Ok(Self::Mapped);
        }
        let row_bytes = first.row_bytes().max(1);
        if !is_clustered(indices, row_bytes) {
            return Ok(Self::Direct);
        }
        if map_all(0)? {
            return Ok(Self::Mapped);
        }
        let mut columns = tables.iter().flat_map(|table| &table.columns);
        if columns.any(|column| column.width > PageCache::MAX_RANGE_BYTES) {
            return Ok(Self::Direct);
        }
        // The cache must hold every block that the rank's lanes are in, and the pages at its ends.
        let mut blocks: Vec<u64> =
            indices.iter().map(|index| index / (BLOCK_BYTES / row_bytes)).collect();
        blocks.sort_unstable();
        blocks.dedup();
        files.row_pages.reserve(MAX_CACHE_BYTES.min(BLOCK_BYTES * blocks.len() as u64 * 5 / 4));
        Ok(Self::Cached)
    }
}

/// Copies the rows into `block` a column at a time, so that neighbours are read together.
fn copy<'a>(
    files: &Files,
    runs: &[Run<'_>],
    tables: &[&Table],
    access: Access,
    request: &mut Request<'_>,
    block: &'a mut Block,
) -> Result<&'a [u8]> {
    let size = |(run, table): (&Run<'_>, &&Table)| run.indices.len() * table.row_bytes() as usize;
    let place = block.reset(runs.iter().zip(tables).map(size).sum());
    let bytes = &mut block.bytes[place];
    if tables.iter().all(|table| table.unpack.is_some()) {
        let (still_wanted, mut rest): (StillWanted, _) =
            (Arc::new(request.still_wanted()), &mut *bytes);
        for (run, table) in runs.iter().zip(tables) {
            let (width, end) = (table.row_bytes(), files.shards[run.shard].rows.end);
            for indices in run.indices.chunk_by(|a, b| a + 1 == *b) {
                let out = rest.split_off_mut(..indices.len() * width as usize).unwrap_or_default();
                let place = (run.shard, indices[0].wrapping_add(run.shift) * width, end * width);
                files.copy_unpacked(request, place, out, &still_wanted)?;
            }
        }
        return Ok(bytes);
    }
    let mut ranges = Vec::new();
    for column in 0..tables.iter().map(|table| table.columns.len()).max().unwrap_or(0) {
        for (run, column) in
            runs.iter().zip(tables).filter_map(|it| Some((it.0, it.1.columns.get(column)?)))
        {
            let start = |row: u64| column.start + row * column.width as u64;
            ranges.extend(run.rows().map(|row| (&*column.blob, start(row)..start(row + 1))));
        }
    }
    match access {
        Access::Cached => files.row_pages.copy_ranges(&ranges, bytes, &request.still_wanted())?,
        Access::Mapped | Access::Direct => copy_ranges(&ranges, bytes, &request.still_wanted())?,
    }
    Ok(bytes)
}

/// The checksum of row `at`: the CRC-32 of its columns, in their order.
pub(crate) fn checksum(rows: &StoredRows<'_>, at: usize) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    (0..rows.columns.len()).for_each(|column| crc.update(rows.cell(at, column)));
    crc.finalize()
}

fn verify(
    files: &Files,
    stored: &[StoredRows<'_>],
    still_wanted: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let indexed = stored.iter().filter_map(|rows| Some((rows, files.shards[rows.shard].index()?)));
    let each = indexed.flat_map(|(rows, index)| (0..rows.count()).map(move |at| (rows, index, at)));
    let wanted =
        each.clone().map(|(rows, index, at)| (&files.shards[rows.shard], index, rows.row(at)));
    for ((rows, index, at), entry) in each.zip(files.entries(wanted, still_wanted)?) {
        let seal = Summary::seal(index.summary.contents.unwrap_or(0), rows.row(at));
        if checksum(rows, at) != entry.check ^ seal {
            return Err(files.shards[rows.shard].changed());
        }
    }
    Ok(())
}

/// The rows as samples: with a field for each column, or as a columnar format converts them.
pub(crate) fn samples(files: &Files, stored: &[StoredRows<'_>]) -> Result<Lease<Block>> {
    let mut block = Lease::<Block>::default();
    let Block { bytes, layout } = &mut *block;
    for rows in stored {
        let (start, columnar) = (bytes.len(), files.format.columnar());
        match columnar {
            Some(columnar) => columnar.convert(rows, bytes)?,
            None => {
                let columns = |at| (0..rows.columns.len()).map(move |column| rows.cell(at, column));
                (0..rows.count()).flat_map(columns).for_each(|cell| bytes.extend_from_slice(cell));
            }
        }
        let (width, shard) = ((bytes.len() - start) / rows.count(), &files.shards[rows.shard]);
        for at in 0..rows.count() {
            let place = start + at * width..start + (at + 1) * width;
            layout.push((rows.shard, &shard.name), rows.row(at), place, |fields| {
                if columnar.is_some() {
                    fields.add("row", 0..width);
                    return Ok(());
                }
                rows.columns.iter().fold(0, |start, column| {
                    fields.add(&column.name, start..start + column.width);
                    start + column.width
                });
                Ok(())
            })?;
        }
    }
    Ok(block)
}

#[cfg(test)]
mod tests {
    use feedline_core::{Layout, Order, Shuffle};

    use super::is_clustered;

    #[test]
    fn only_a_window_shuffle_is_clustered() {
        let rows = 200_000_000;
        for shuffle in [Shuffle::None, Shuffle::Window, Shuffle::Full] {
            let order = Order::builder(rows, Layout::new(2048).unwrap()).shuffle(shuffle);
            let mut indices = [0; 256];
            order.bytes(rows * 160).build().unwrap().fill(1234, 1024, &mut indices);
            assert_eq!(is_clustered(&indices, 160), shuffle == Shuffle::Window);
        }
    }
}
