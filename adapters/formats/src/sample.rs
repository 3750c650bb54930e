//! A sample's fields, in a recycled buffer that it shares with the samples read with it.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_loader::{Footprint, Lease};

use crate::tar::{self, Kind, Name, Parsed};

/// The samples of one read.
#[derive(Default)]
pub(crate) struct Block {
    /// The archive's bytes as they are stored. It only grows, so that it is never zeroed again.
    pub(crate) bytes: Vec<u8>,
    names: String,
    fields: Vec<Field>,
    samples: Vec<Record>,
    /// The fields of the last sample that are links, and still lack their data.
    links: VecDeque<usize>,
}

#[derive(Clone)]
struct Field {
    name: Range<usize>,
    data: Range<usize>,
}

struct Record {
    shard: usize,
    key: Range<usize>,
    fields: Range<usize>,
}

impl Block {
    pub(crate) fn clear(&mut self) {
        self.names.clear();
        self.fields.clear();
        self.samples.clear();
        self.links.clear();
    }

    pub(crate) fn len(&self) -> usize {
        self.samples.len()
    }

    /// Whether any key or field's name has a dot in it.
    pub(crate) fn has_dotted_names(&self) -> bool {
        self.names.contains('.')
    }

    pub(crate) fn start_sample(&mut self, shard: usize) {
        self.samples.push(Record {
            shard,
            key: 0..0,
            fields: self.fields.len()..self.fields.len(),
        });
    }

    /// Adds the members in `run` of the bytes to the last sample. It gives the CRC of their
    /// headers, or `None` if they are not whole members of a sample.
    pub(crate) fn add_run(&mut self, run: Range<usize>) -> Option<u32> {
        let Self { bytes, names, fields, samples, links } = self;
        let (record, mut crc, mut at) = (samples.last_mut()?, crc32fast::Hasher::new(), run.start);
        while at < run.end {
            let Ok(Parsed::Member(member)) = tar::parse(&bytes[at..run.end], false) else {
                return None;
            };
            let (Kind::File | Kind::HardLink | Kind::SymbolicLink, Name::Field { key, field }) =
                (member.kind, tar::split_name(&member.name))
            else {
                return None;
            };
            (member.span() <= (run.end - at) as u64).then_some(())?;
            if record.fields.is_empty() {
                record.key.start = names.len();
                names.push_str(&String::from_utf8_lossy(key));
                record.key.end = names.len();
            }
            let (name, data) = (names.len(), at + member.headers);
            tar::push_field(field, names);
            if member.kind.is_link() {
                links.push_back(fields.len());
            }
            fields.push(Field { name: name..names.len(), data: data..data + member.size as usize });
            record.fields.end += 1;
            crc.update(&bytes[at..data]);
            at += member.span() as usize;
        }
        (!record.fields.is_empty()).then(|| crc.finalize())
    }

    /// Gives the last sample's next link the data of the member in `span` of the bytes. It returns
    /// the CRC of that member's headers, or `None` if there is no such link or member.
    pub(crate) fn add_target(&mut self, span: Range<usize>) -> Option<u32> {
        let bytes = &self.bytes[span.clone()];
        let Ok(Parsed::Member(member)) = tar::parse(bytes, false) else { return None };
        (member.kind == Kind::File && member.span() == bytes.len() as u64).then_some(())?;
        let data = span.start + member.headers;
        self.fields[self.links.pop_front()?].data = data..data + member.size as usize;
        Some(crc32fast::hash(&bytes[..member.headers]))
    }

    /// Puts the last sample's fields in name order, and says whether each has its data.
    pub(crate) fn finish_sample(&mut self) -> bool {
        let Self { names, fields, samples, links, .. } = self;
        if let Some(record) = samples.last() {
            fields[record.fields.clone()].sort_unstable_by_key(|field| &names[field.name.clone()]);
        }
        links.is_empty()
    }
}

/// The members of a shard that share a key: `000417.jpg` and `000417.cls` are the fields `jpg` and
/// `cls` of the sample `000417`.
///
/// It keeps alive the buffer of all the samples that were read with it, about 256 KiB, or a window
/// of a compressed shard. A clone holds only its own bytes.
pub struct Sample {
    pub(crate) block: Arc<Lease<Block>>,
    pub(crate) at: usize,
}

impl Sample {
    fn record(&self) -> &Record {
        &self.block.samples[self.at]
    }

    pub(crate) fn shard(&self) -> usize {
        self.record().shard
    }

    /// The key within its shard.
    pub fn key(&self) -> &str {
        &self.block.names[self.record().key.clone()]
    }

    /// Each field's name, in lower case, and its bytes. They come in name order.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, &[u8])> + Clone {
        let Block { bytes, names, fields, .. } = &**self.block;
        let fields = fields[self.record().fields.clone()].iter();
        fields.map(|field| (&names[field.name.clone()], &bytes[field.data.clone()]))
    }

    /// The bytes of the field `name`, if the sample has it.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.fields().find(|field| field.0 == name).map(|field| field.1)
    }

    /// The bytes of the field `name`, or an error that lists the fields that there are.
    pub fn field(&self, name: &str) -> Result<&[u8]> {
        self.get(name).ok_or_else(|| {
            let names: Vec<&str> = self.fields().map(|field| field.0).collect();
            Error::new(format!("there is no field {name}, only: {}", names.join(", ")))
        })
    }

    /// The CRC-32 of the fields' bytes, in name order.
    pub fn crc32(&self) -> u32 {
        let mut crc = crc32fast::Hasher::new();
        self.fields().for_each(|(_, bytes)| crc.update(bytes));
        crc.finalize()
    }
}

impl Clone for Sample {
    fn clone(&self) -> Self {
        let mut block = Lease::<Block>::default();
        let Block { bytes, names, fields, samples, .. } = &mut *block;
        bytes.reserve_exact(self.fields().map(|field| field.1.len()).sum());
        names.push_str(self.key());
        for (name, data) in self.fields() {
            let (name_at, data_at) = (names.len(), bytes.len());
            names.push_str(name);
            bytes.extend_from_slice(data);
            fields.push(Field { name: name_at..names.len(), data: data_at..bytes.len() });
        }
        *samples =
            vec![Record { shard: self.shard(), key: 0..self.key().len(), fields: 0..fields.len() }];
        Self { block: Arc::new(block), at: 0 }
    }
}

impl Footprint for Sample {
    fn footprint(&self) -> usize {
        let fields = self.fields().map(|(name, data)| size_of::<Field>() + name.len() + data.len());
        2 * size_of::<Block>() + self.key().len() + fields.sum::<usize>()
    }
}

impl fmt::Debug for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self.fields().map(|(name, data)| (name, data.len())).collect();
        f.debug_struct("Sample").field("key", &self.key()).field("field_sizes", &sizes).finish()
    }
}
