//! A Parquet file's row groups. The sizes here decide the order: docs/order.md specifies them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use feedline_core::{Error, Result};
use feedline_loader::catch_parser_panic;
use feedline_storage::Blob;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
    RowSelectionPolicy, RowSelector,
};
use parquet::basic::{PageType, Type};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, RowGroupMetaData,
};

use super::cells;
use super::leaves::Leaves;
use super::parquet_bytes::{Chunks, Headers};
use crate::groups::{FileBytes, GroupRead, GroupReader, Groups};
use crate::stream::UNFINISHED;

/// The end of a file that is read first, in the hope that it holds the whole footer.
const TAIL_BYTES: u64 = 16 << 10;
const MAX_FOOTER_BYTES: u64 = 256 << 20;
/// A large row group is read in pieces of at least this size, and in at most this many.
const PIECE_BYTES: u64 = 8 << 20;
const MAX_PIECES: u64 = 256;

/// Some rows of a row group.
struct Piece {
    row_group: usize,
    rows: Range<u64>,
}

struct File {
    metadata: ArrowReaderMetadata,
    leaves: Leaves,
    pieces: Vec<Piece>,
    headers: Headers,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("its footer is damaged, or cannot be read: {cause}"))
}

fn footer(file: &FileBytes) -> Result<Bytes> {
    let size = file.size()?;
    let tail = file.read(size.saturating_sub(TAIL_BYTES)..size)?;
    let len = match tail[..] {
        [.., a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
        [.., b'P', b'A', b'R', b'E'] => {
            return Err(Error::new("it is encrypted, and cannot be read"));
        }
        _ if tail.starts_with(b"version https://git-lfs") => {
            return Err(
                Error::new("it is a Git LFS pointer, and not the data").cure("run git lfs pull")
            );
        }
        _ => return Err(Error::new("it does not end as a Parquet file does").cure(UNFINISHED)),
    };
    if len > MAX_FOOTER_BYTES.min(size.saturating_sub(12)) {
        return Err(damaged(format_args!("it claims {len} bytes")));
    }
    match tail.len().checked_sub(len as usize + 8) {
        Some(start) => Ok(tail.slice(start..tail.len() - 8)),
        None => file.read(size - 8 - len..size - 8),
    }
}

fn whole(count: i64) -> u64 {
    count.try_into().unwrap_or(0)
}

/// About how large a column's values are once they are decoded.
fn decoded_bytes(column: &ColumnChunkMetaData) -> u64 {
    let width = match column.column_type() {
        Type::BOOLEAN => 1,
        Type::INT32 | Type::FLOAT => 4,
        Type::INT64 | Type::DOUBLE | Type::INT96 => 8,
        Type::FIXED_LEN_BYTE_ARRAY => whole(column.column_descr().type_length().into()),
        Type::BYTE_ARRAY => {
            if let Some(bytes) = column.unencoded_byte_array_data_bytes() {
                return whole(bytes);
            }
            // A dictionary may stand for far more than it holds.
            let ends =
                column.statistics().and_then(|it| it.min_bytes_opt().zip(it.max_bytes_opt()));
            ends.map_or(0, |(min, max)| min.len().min(max.len()) as u64)
        }
    };
    whole(column.num_values()).saturating_mul(width).max(whole(column.uncompressed_size()))
}

/// About what a reader of this column holds: a page, and the dictionary.
fn reader_bytes(column: &ColumnChunkMetaData, rows: u64) -> u64 {
    let bytes = whole(column.uncompressed_size());
    let kinds = column.page_encoding_stats().into_iter().flatten();
    let data_pages = kinds.filter(|it| it.page_type != PageType::DICTIONARY_PAGE);
    let page = match data_pages.map(|it| whole(it.count.into())).sum::<u64>() {
        // Writers look at a page's size only after every 1,024 rows.
        0 => (bytes / rows).saturating_mul(1024).max(1 << 20),
        pages => bytes / pages,
    };
    bytes.min(page.saturating_mul(2))
}

fn sum(columns: &[ColumnChunkMetaData], of: impl Fn(&ColumnChunkMetaData) -> u64) -> u64 {
    columns.iter().map(of).fold(0, u64::saturating_add)
}

/// Into how many pieces a row group can be cut, at a cost of about a quarter more decoding. A
/// piece's reader passes over whole pages, except in a column of lists.
fn piece_count(group: &RowGroupMetaData, reader_bytes: u64) -> u64 {
    let stored = sum(group.columns(), |column| whole(column.uncompressed_size()));
    let in_lists = sum(group.columns(), |column| match column.column_descr().max_rep_level() {
        0 => 0,
        _ => whole(column.uncompressed_size()),
    });
    let by_size = stored / PIECE_BYTES.max(reader_bytes.saturating_mul(4));
    by_size.min(stored / 2 / in_lists.max(1)).min(whole(group.num_rows())).clamp(1, MAX_PIECES)
}

pub(super) fn groups(blob: &Arc<Blob>) -> Result<Groups> {
    let footer = footer(&FileBytes::new(blob))?;
    let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
    let metadata = ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options))
        .map_err(damaged)?;
    let metadata = ArrowReaderMetadata::try_new(metadata.into(), ArrowReaderOptions::new())
        .map_err(damaged)?;
    let leaves = Leaves::new(metadata.schema().fields())?;

    let (mut pieces, mut decoded, mut most_held, mut total) = (Vec::new(), 0u64, 0, 0u64);
    for (row_group, group) in metadata.metadata().row_groups().iter().enumerate() {
        let rows = whole(group.num_rows());
        total = total.saturating_add(rows);
        if rows == 0 {
            continue;
        }
        let is_whole = |column: &ColumnChunkMetaData| {
            let values = whole(column.num_values());
            values == rows || values > rows && column.column_descr().max_rep_level() > 0
        };
        if let Some(column) =
            group.columns().iter().find(|it| !is_whole(it) || it.file_path().is_some())
        {
            let name = column.column_path().string();
            return Err(damaged(format_args!(
                "the column {name} does not hold its row group's rows"
            )));
        }
        let held = sum(group.columns(), |column| reader_bytes(column, rows));
        let count = piece_count(group, held);
        let cut = |piece: u64| (u128::from(rows) * u128::from(piece) / u128::from(count)) as u64;
        pieces
            .extend((0..count).map(|piece| Piece { row_group, rows: cut(piece)..cut(piece + 1) }));
        let bytes = sum(group.columns(), decoded_bytes);
        decoded = decoded
            .saturating_add(bytes)
            .saturating_add(rows.saturating_mul(leaves.row_overhead()));
        most_held = most_held.max(held);
    }
    if total != whole(metadata.metadata().file_metadata().num_rows()) {
        return Err(damaged("its row groups do not add up to its number of rows"));
    }
    let rows: Vec<u64> = pieces.iter().map(|piece| piece.rows.end - piece.rows.start).collect();
    let is_inner: Vec<bool> = pieces.iter().map(|piece| piece.rows.start > 0).collect();
    let (schema, file) =
        (leaves.schema(), File { metadata, leaves, pieces, headers: Headers::default() });
    let mut groups = Groups::new(rows, &footer, move |read| file.open(read));
    groups.inner_starts =
        groups.starts.iter().zip(is_inner).filter(|it| it.1).map(|it| *it.0).collect();
    Ok(groups.with_sizes(decoded, most_held).with_schema(schema))
}

impl File {
    fn open(
        &self,
        GroupRead { group, skip, batch, columns, file }: GroupRead,
    ) -> Result<GroupReader> {
        let Piece { row_group, rows } = &self.pieces[group];
        let stored = self.metadata.metadata().row_group(*row_group);
        let leaves = self.leaves.wanted(&columns);
        let wanted: Vec<usize> = leaves.iter().flat_map(|leaf| leaf.stored.clone()).collect();
        let range = |&number: &usize| {
            let column =
                stored.columns().get(number).ok_or_else(|| damaged("a column is missing"))?;
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
            let (start, len) = (u64::try_from(start), u64::try_from(column.compressed_size()));
            start.and_then(|start| Ok(start..start + len?)).map_err(damaged)
        };
        let ranges = wanted.iter().map(range).collect::<Result<_>>()?;
        let (start, is_part) =
            (rows.start + skip, rows.end - rows.start - skip < whole(stored.num_rows()));
        let chunks = Chunks::new(file, ranges, is_part.then(|| Arc::clone(&self.headers)))?;

        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            chunks.clone(),
            self.metadata.clone(),
        )
        .with_row_groups(vec![*row_group])
        .with_projection(ProjectionMask::leaves(self.metadata.parquet_schema(), wanted))
        .with_batch_size(batch);
        if is_part {
            let selected = [
                RowSelector::skip(start as usize),
                RowSelector::select((rows.end - start) as usize),
            ];
            builder = builder
                .with_row_selection(RowSelection::from_iter(selected))
                .with_row_selection_policy(RowSelectionPolicy::Selectors);
        }
        let mut batches = builder.build().map_err(|error| chunks.cause(error))?;
        // The crate panics on some pages that are shorter than their headers say.
        Ok(Box::new(move |out| match catch_parser_panic(|| batches.next())? {
            Some(batch) => cells::write(&batch.map_err(|error| chunks.cause(error))?, &leaves, out),
            None => Ok(()),
        }))
    }
}
