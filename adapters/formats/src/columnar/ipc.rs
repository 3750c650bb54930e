//! The record batches of an Arrow file or stream.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use antidote::Mutex;
use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_ipc::{MetadataVersion, RecordBatch, root_as_footer, root_as_message};
use arrow_schema::{DataType, Schema, SchemaRef};
use bytes::Bytes;
use feedline_core::{Error, Result};
use feedline_loader::catch_parser_panic;
use feedline_storage::Blob;

use super::cells;
use super::leaves::{Leaves, children};
use crate::groups::{FileBytes, GroupRead, GroupReader, Groups};
use crate::stream::UNFINISHED;

const MAGIC: &[u8] = b"ARROW1";
/// This much is read at each message, in the hope that it holds the message's header.
const HEADER_BYTES: u64 = 4 << 10;
/// Zstandard shrinks data by this factor at most, and LZ4 by less.
const MAX_INFLATION: u64 = 1 << 15;
const MAX_BATCH_BYTES: u64 = 8 << 30;

#[derive(Clone)]
struct Message {
    header: Bytes,
    body: Range<u64>,
}

/// The messages that make up each dictionary, by its id.
type Dictionaries = Arc<BTreeMap<i64, Vec<Message>>>;
type Decoded = Arc<HashMap<i64, ArrayRef>>;

struct File {
    schema: SchemaRef,
    leaves: Leaves,
    batches: Vec<(Message, Dictionaries)>,
    /// The dictionaries that were decoded last, which most batches share.
    decoded: Mutex<Option<(Dictionaries, Decoded)>>,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    let cause = cause.to_string();
    Error::new(format!(
        "it is damaged, or not in Arrow's format: {}",
        cause.lines().next().unwrap_or_default()
    ))
}

fn cut() -> Error {
    Error::new("it ends before its last record batch does, or is not in Arrow's format")
        .cure(UNFINISHED)
}

impl Message {
    /// The message at `offset`, unless the stream's end is marked there.
    fn at(file: &FileBytes, offset: u64) -> Result<Option<Self>> {
        let size = file.size()?;
        let bytes = file.read(offset.min(size)..size.min(offset.saturating_add(HEADER_BYTES)))?;
        // Before version 0.15 a message had no marker before its length.
        let skip = if bytes.starts_with(&[0xff; 4]) { 8 } else { 4 };
        let len = bytes.get(skip - 4..).and_then(<[u8]>::first_chunk).ok_or_else(cut)?;
        let len = u32::from_le_bytes(*len) as usize;
        let (start, end) = (offset + skip as u64, offset + (skip + len) as u64);
        let header = match bytes.get(skip..skip + len) {
            Some([]) => return Ok(None),
            Some(header) => Bytes::copy_from_slice(header),
            None if end > size => return Err(cut()),
            None => file.read(start..end)?,
        };
        let body = u64::try_from(root_as_message(&header).map_err(damaged)?.bodyLength())
            .map_err(damaged)?;
        (end + body <= size).then(|| Some(Self { header, body: end..end + body })).ok_or_else(cut)
    }

    fn parsed(&self) -> arrow_ipc::Message<'_> {
        root_as_message(&self.header).expect("it was verified when it was read")
    }

    fn batch(&self) -> Result<RecordBatch<'_>> {
        let parsed = self.parsed();
        let batch =
            parsed.header_as_record_batch().or_else(|| parsed.header_as_dictionary_batch()?.data());
        batch.ok_or_else(|| damaged("a message is no record batch"))
    }

    /// Where each of its buffers lies within its body.
    fn buffers(&self) -> Result<Vec<Range<u64>>> {
        let range = |buffer: &arrow_ipc::Buffer| {
            let (start, len) =
                (u64::try_from(buffer.offset()).ok()?, u64::try_from(buffer.length()).ok()?);
            (start + len <= self.body.end - self.body.start).then_some(start..start + len)
        };
        let ranges: Option<_> = self.batch()?.buffers().into_iter().flatten().map(range).collect();
        ranges.ok_or_else(|| damaged("a buffer reaches past its record batch"))
    }

    /// The size of its body, decompressed.
    fn decoded_bytes(&self, file: &FileBytes) -> Result<u64> {
        if self.batch()?.compression().is_none() {
            return Ok(self.body.end - self.body.start);
        }
        let buffers: Vec<_> =
            self.buffers()?.into_iter().filter(|it| it.end - it.start >= 8).collect();
        let prefix = |it: &Range<u64>| self.body.start + it.start..self.body.start + it.start + 8;
        let prefixes = file.read_many(&buffers.iter().map(prefix).collect::<Vec<_>>())?;
        inflated_bytes(buffers.iter().zip(&prefixes).map(|(range, prefix)| (range, &prefix[..])))
    }

    /// Its body, in which only these buffers are read.
    fn read(&self, file: &FileBytes, buffers: &[Range<u64>]) -> Result<Buffer> {
        let body: Bytes = if buffers.len() == self.buffers()?.len() {
            file.read(self.body.clone())?
        } else {
            let in_file = |it: &Range<u64>| self.body.start + it.start..self.body.start + it.end;
            let read = file.read_many(&buffers.iter().map(in_file).collect::<Vec<_>>())?;
            // Pages of zeros that are never touched take no memory.
            let mut body = vec![0; (self.body.end - self.body.start) as usize];
            for (range, bytes) in buffers.iter().zip(read) {
                body[range.start as usize..range.end as usize].copy_from_slice(&bytes);
            }
            body.into()
        };
        if self.batch()?.compression().is_some() {
            inflated_bytes(
                buffers.iter().map(|it| (it, &body[it.start as usize..it.end as usize])),
            )?;
        }
        Ok(body.into())
    }
}

/// What compressed buffers claim to hold, by the bytes at their starts, if that can be so.
fn inflated_bytes<'a>(buffers: impl Iterator<Item = (&'a Range<u64>, &'a [u8])>) -> Result<u64> {
    let mut total = 0;
    for (range, start) in buffers {
        let stored = range.end - range.start;
        // A buffer that was left uncompressed claims -1.
        let claimed =
            start.first_chunk().and_then(|it| u64::try_from(i64::from_le_bytes(*it)).ok());
        total += claimed.unwrap_or(stored);
        if claimed.unwrap_or(0) / MAX_INFLATION > stored || total > MAX_BATCH_BYTES {
            return Err(Error::new("a compressed record batch is damaged, or holds over 8 GiB"));
        }
    }
    Ok(total)
}

/// The number of buffers that a column has in a record batch.
fn buffer_count(
    data_type: &DataType,
    variadic: &mut impl Iterator<Item = i64>,
    version: MetadataVersion,
) -> usize {
    use DataType as T;
    let own = match data_type {
        T::Dictionary(..) => return 2,
        T::Null | T::RunEndEncoded(..) => 0,
        T::FixedSizeList(..) | T::Struct(_) => 1,
        T::Utf8
        | T::LargeUtf8
        | T::Binary
        | T::LargeBinary
        | T::ListView(_)
        | T::LargeListView(_) => 3,
        T::Utf8View | T::BinaryView => 2 + variadic.next().unwrap_or(0) as u32 as usize,
        T::Union(_, mode) => {
            1 + usize::from(*mode == arrow_schema::UnionMode::Dense)
                + usize::from(version < MetadataVersion::V5)
        }
        _ => 2,
    };
    own + children(data_type)
        .iter()
        .map(|it| buffer_count(it.data_type(), variadic, version))
        .sum::<usize>()
}

/// A file's schema, the bytes that hold it, and its other messages, dictionaries first.
fn of_file(file: &FileBytes) -> Result<(Schema, Bytes, Vec<Message>)> {
    let end = file.size()?.checked_sub(10).ok_or_else(cut)?;
    let tail = file.read(end..end + 10)?;
    let len = tail.strip_suffix(MAGIC).and_then(<[u8]>::first_chunk).ok_or_else(cut)?;
    let bytes =
        file.read(end.checked_sub(u32::from_le_bytes(*len).into()).ok_or_else(cut)?..end)?;
    let footer = root_as_footer(&bytes).map_err(damaged)?;
    let (mut messages, mut total) = (Vec::new(), 0);
    for block in [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten() {
        let message =
            Message::at(file, block.offset().try_into().map_err(damaged)?)?.ok_or_else(cut)?;
        total += message.header.len() as u64 + message.body.end - message.body.start;
        if total > end {
            return Err(damaged("its record batches overlap"));
        }
        messages.push(message);
    }
    Ok((schema(footer.schema())?, bytes, messages))
}

/// The same of a stream.
fn of_stream(file: &FileBytes) -> Result<(Schema, Bytes, Vec<Message>)> {
    let first = Message::at(file, 0)?.ok_or_else(cut)?;
    let (mut messages, mut offset) = (Vec::new(), first.body.end);
    while let Some(message) = Message::at(file, offset)? {
        offset = message.body.end;
        messages.push(message);
    }
    if file.size()? > offset + 8 {
        return Err(Error::new(format!("its stream ends at byte {offset}, but more follows"))
            .cure(UNFINISHED));
    }
    Ok((schema(first.parsed().header_as_schema())?, first.header, messages))
}

fn schema(stored: Option<arrow_ipc::Schema<'_>>) -> Result<Schema> {
    match stored.ok_or_else(|| damaged("it has no schema"))? {
        stored if stored.endianness().equals_to_target_endianness() => {
            try_fb_to_schema(stored).map_err(damaged)
        }
        _ => Err(Error::new("its numbers are in another byte order")),
    }
}

pub(super) fn groups(blob: &Arc<Blob>) -> Result<Groups> {
    let file = FileBytes::new(blob);
    let is_file = file.read(0..file.size()?.min(MAGIC.len() as u64))? == MAGIC;
    let (schema, metadata, messages) = if is_file { of_file(&file)? } else { of_stream(&file)? };
    let (leaves, mut metadata) = (Leaves::new(schema.fields())?, metadata.to_vec());

    let (mut batches, mut rows, mut dictionaries) =
        (Vec::new(), Vec::new(), Dictionaries::default());
    // The mean size of each dictionary's values, and how the first batch grows when it is decoded.
    let (mut value_bytes, mut growth) = (BTreeMap::new(), None);
    let (mut decoded, mut largest) = (0u64, 0);
    for message in messages {
        metadata.extend_from_slice(&message.header);
        let count = u64::try_from(message.batch()?.length()).map_err(damaged)?;
        if let Some(dictionary) = message.parsed().header_as_dictionary_batch() {
            value_bytes.insert(dictionary.id(), message.decoded_bytes(&file)? / count.max(1));
            let parts = Arc::make_mut(&mut dictionaries).entry(dictionary.id()).or_default();
            parts.retain(|_| dictionary.isDelta());
            parts.push(message.clone());
        } else if count > 0 {
            let stored = (message.body.end - message.body.start).max(1) as f64;
            let growth = match growth {
                Some(growth) => growth,
                None => *growth.insert(message.decoded_bytes(&file)? as f64 / stored),
            };
            let (bytes, row_bytes) = (
                (stored * growth) as u64,
                leaves.row_overhead() + value_bytes.values().sum::<u64>(),
            );
            decoded = decoded.saturating_add(bytes).saturating_add(count.saturating_mul(row_bytes));
            largest = largest.max(bytes);
            rows.push(count);
            batches.push((message, Arc::clone(&dictionaries)));
        }
    }
    let names = leaves.schema();
    let file = File { schema: schema.into(), leaves, batches, decoded: Mutex::default() };
    let groups = Groups::new(rows, &metadata, move |read| file.open(read));
    Ok(groups.with_sizes(decoded, largest).with_schema(names))
}

impl File {
    fn dictionaries(&self, file: &FileBytes, wanted: &Dictionaries) -> Result<Decoded> {
        let mut last = self.decoded.lock();
        if let Some((_, decoded)) = last.as_ref().filter(|(known, _)| Arc::ptr_eq(known, wanted)) {
            return Ok(Arc::clone(decoded));
        }
        let mut decoded = HashMap::new();
        for message in wanted.values().flatten() {
            let (body, parsed) = (message.read(file, &message.buffers()?)?, message.parsed());
            let batch = parsed.header_as_dictionary_batch().expect("it was filed as a dictionary");
            let read =
                || read_dictionary(&body, batch, &self.schema, &mut decoded, &parsed.version());
            catch_parser_panic(read)?.map_err(damaged)?;
        }
        Ok(Arc::clone(&last.insert((Arc::clone(wanted), Arc::new(decoded))).1))
    }

    fn open(
        &self,
        GroupRead { group, skip, batch: page, columns, file }: GroupRead,
    ) -> Result<GroupReader> {
        let ((message, dictionaries), leaves) =
            (&self.batches[group], self.leaves.wanted(&columns));
        let mut wanted: Vec<usize> = leaves.iter().map(|leaf| leaf.column).collect();
        wanted.sort_unstable();
        wanted.dedup();

        let (stored, version, all) =
            (message.batch()?, message.parsed().version(), message.buffers()?);
        let (mut variadic, mut rest) =
            (stored.variadicBufferCounts().into_iter().flatten(), &all[..]);
        let mut buffers = Vec::new();
        for (number, field) in self.schema.fields().iter().enumerate() {
            let own = rest.split_off(..buffer_count(field.data_type(), &mut variadic, version));
            let own = own.ok_or_else(|| {
                damaged(format_args!("the column {} lacks a buffer", field.name()))
            })?;
            buffers.extend(own.iter().filter(|_| wanted.binary_search(&number).is_ok()).cloned());
        }
        let (body, dictionaries) =
            (message.read(&file, &buffers)?, self.dictionaries(&file, dictionaries)?);
        let schema = Arc::clone(&self.schema);
        let read =
            || read_record_batch(&body, stored, schema, &dictionaries, Some(&wanted), &version);
        let batch = catch_parser_panic(read)?.map_err(damaged)?;

        let mut row = skip as usize;
        Ok(Box::new(move |out| {
            let part = batch.slice(row, page.min(batch.num_rows() - row));
            row += part.num_rows();
            cells::write(&part, &leaves, out)
        }))
    }
}
