//! A sample's fields, in a recycled buffer that it shares with the samples read with it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use feedline_core::{Error, Fingerprint, Result};
use feedline_loader::{Footprint, Lease};
use feedline_storage::large_buffer;

/// Data is aligned to this in a file or less, and a copy is far quicker if it is so in memory.
const ALIGN: usize = 512;

/// The samples of one read.
#[derive(Default)]
pub(crate) struct Block {
    /// Their bytes as they are stored. It only grows, so that it is never zeroed again.
    pub(crate) bytes: Vec<u8>,
    pub(crate) layout: Layout,
}

/// Where each sample's fields are in a block.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    names: String,
    fields: Vec<Field>,
    samples: Vec<Stored>,
}

#[derive(Clone, Debug)]
struct Field {
    name: Range<usize>,
    data: Range<usize>,
}

#[derive(Debug)]
struct Stored {
    shard: usize,
    key: Range<usize>,
    fields: Range<usize>,
    /// [`Sample::crc32`], if it has been computed.
    crc: Option<u32>,
}

impl Block {
    /// Empties the block, and gives the aligned place of `len` bytes.
    pub(crate) fn reset(&mut self, len: usize) -> Range<usize> {
        let Layout { names, fields, samples } = &mut self.layout;
        names.clear();
        fields.clear();
        samples.clear();
        if len + ALIGN > self.bytes.len() {
            // Nothing in it is worth copying to the larger buffer.
            let room = len + len / 8 + ALIGN;
            self.bytes = large_buffer(room);
            self.bytes.resize(room, 0);
        }
        let start = self.bytes.as_ptr().addr().wrapping_neg() % ALIGN;
        start..start + len
    }

    /// Empties the block, for records to be appended to its bytes.
    pub(crate) fn emptied(&mut self) -> &mut Self {
        let Self { bytes, layout: Layout { names, fields, samples } } = self;
        bytes.clear();
        names.clear();
        fields.clear();
        samples.clear();
        self
    }

    /// A checksum of the last sample's key, names and data.
    pub(crate) fn checksum_of_last(&mut self) -> u32 {
        let Layout { names, fields, samples } = &mut self.layout;
        let Some(sample) = samples.last_mut() else { return 0 };
        let mut hash = Fingerprint::new().bytes(names[sample.key.clone()].as_bytes());
        let mut crc = crc32fast::Hasher::new();
        for Field { name, data } in &fields[sample.fields.clone()] {
            hash = hash.bytes(names[name.clone()].as_bytes()).word(data.len() as u64);
            crc.update(&self.bytes[data.clone()]);
        }
        *sample.crc.insert(crc.finalize()) ^ hash.finish() as u32
    }

    pub(crate) fn into_samples(block: Lease<Self>) -> impl Iterator<Item = Sample> {
        let (count, block) = (block.layout.samples.len(), Arc::new(block));
        (0..count).map(move |at| Sample { block: Arc::clone(&block), at })
    }
}

impl Layout {
    /// Adds record `number` of a shard, whose bytes are at `place` in the block. `name` names its
    /// fields.
    pub(crate) fn push(
        &mut self,
        shard: (usize, &str),
        number: u64,
        place: Range<usize>,
        name: impl FnOnce(&mut Fields<'_>) -> Result<()>,
    ) -> Result<()> {
        let first = self.fields.len();
        let mut fields =
            Fields { layout: self, file: shard.1, place, first, key: None, outside: None };
        name(&mut fields)?;
        if let Some(error) = fields.outside {
            return Err(error);
        }
        if fields.key.is_none() {
            fields.set_key(itoa::Buffer::new().format(number).as_bytes());
        }
        let key = fields.key.unwrap_or_default();
        self.fields[first..].sort_unstable_by_key(|field| &self.names[field.name.clone()]);
        let fields = first..self.fields.len();
        self.samples.push(Stored { shard: shard.0, key, fields, crc: None });
        Ok(())
    }
}

/// Takes the key and the fields of one record from its [`Format`](crate::Format).
#[derive(Debug)]
pub struct Fields<'a> {
    layout: &'a mut Layout,
    pub(crate) file: &'a str,
    place: Range<usize>,
    first: usize,
    key: Option<Range<usize>>,
    /// The error for a field that is not within the record.
    outside: Option<Error>,
}

impl Fields<'_> {
    /// Names the record within its file, in place of its number.
    pub fn set_key(&mut self, key: &[u8]) {
        let start = self.layout.names.len();
        self.layout.names.push_str(&String::from_utf8_lossy(key));
        self.key = Some(start..self.layout.names.len());
    }

    /// Adds the field `name`, which is this range of the record's bytes. A range that is not
    /// within the record makes reading it an error.
    pub fn add(&mut self, name: &str, bytes: Range<usize>) {
        self.add_with(|names| names.push_str(name), bytes);
    }

    #[inline]
    pub(crate) fn add_with(&mut self, name: impl FnOnce(&mut String), bytes: Range<usize>) {
        if bytes.start > bytes.end || bytes.end > self.place.len() {
            return self.refuse(name, bytes);
        }
        let Layout { names, fields, .. } = self.layout;
        let (start, data) =
            (names.len(), self.place.start + bytes.start..self.place.start + bytes.end);
        name(names);
        fields.push(Field { name: start..names.len(), data });
    }

    #[cold]
    fn refuse(&mut self, name: impl FnOnce(&mut String), bytes: Range<usize>) {
        let (mut field, len) = (String::new(), self.place.len());
        name(&mut field);
        let problem = format!("the field {field} is at {bytes:?} of a record of {len} bytes");
        self.outside = Some(Error::new(problem));
    }

    /// The key, and the names of the fields so far.
    pub(crate) fn names(&self) -> (&str, impl Iterator<Item = &str> + Clone) {
        let Layout { names, fields, .. } = &*self.layout;
        let fields = fields[self.first..].iter().map(|field| &names[field.name.clone()]);
        (&names[self.key.clone().unwrap_or_default()], fields)
    }
}

/// One record as it is stored: named fields of bytes. In a tar shard, `000417.jpg` and `000417.cls`
/// are the fields `jpg` and `cls` of the sample `000417`.
///
/// It keeps alive the buffer of all the samples that were read with it, about 256 KiB, or a window
/// of a compressed shard. A clone holds only its own bytes.
pub struct Sample {
    block: Arc<Lease<Block>>,
    at: usize,
}

impl Sample {
    fn stored(&self) -> &Stored {
        &self.block.layout.samples[self.at]
    }

    pub(crate) fn shard(&self) -> usize {
        self.stored().shard
    }

    /// The key within its shard.
    pub fn key(&self) -> &str {
        &self.block.layout.names[self.stored().key.clone()]
    }

    /// Each field's name, in lower case, and its bytes. They come in name order.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, &[u8])> + Clone {
        let Block { bytes, layout: Layout { names, fields, .. } } = &**self.block;
        let fields = fields[self.stored().fields.clone()].iter();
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

    /// `field`, which is one of its fields, with no copy. It keeps the sample's buffer alive.
    #[doc(hidden)]
    pub fn share(&self, field: &[u8]) -> Bytes {
        struct Owner(Arc<Lease<Block>>);
        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                &self.0.bytes
            }
        }
        Bytes::from_owner(Owner(Arc::clone(&self.block))).slice_ref(field)
    }

    /// The CRC-32 of the fields' bytes, in name order.
    pub fn crc32(&self) -> u32 {
        self.stored().crc.unwrap_or_else(|| {
            let mut crc = crc32fast::Hasher::new();
            self.fields().for_each(|(_, bytes)| crc.update(bytes));
            crc.finalize()
        })
    }
}

impl Clone for Sample {
    fn clone(&self) -> Self {
        let mut block = Lease::<Block>::default();
        let Block { bytes, layout: Layout { names, fields, samples } } = &mut *block;
        bytes.reserve_exact(self.fields().map(|field| field.1.len()).sum());
        names.push_str(self.key());
        for (name, data) in self.fields() {
            let (name_at, data_at) = (names.len(), bytes.len());
            names.push_str(name);
            bytes.extend_from_slice(data);
            fields.push(Field { name: name_at..names.len(), data: data_at..bytes.len() });
        }
        *samples =
            vec![Stored { key: 0..self.key().len(), fields: 0..fields.len(), ..*self.stored() }];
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
