//! Files that are nothing but tokens.

use std::iter::once;
use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result};
use feedline_loader::{DType, Example, Info};
use feedline_storage::{Blob, Location};

use crate::chunks::file::TokenFile;
use crate::chunks::format::{Chunked, StoredTokens};
use crate::npy::{self, NpyHeader};
use crate::record_values::{dtype_named, tokens};
use crate::stream::UNFINISHED;
use crate::{Chunks, Columns, Format, Part, Sample, Scanner};

const MAX_SAMPLE_BYTES: u64 = 1 << 30;
/// No header is longer.
const START_BYTES: u64 = 16 << 10;
const NPY_MAGIC: &[u8] = b"\x93NUMPY";
/// llm.c's files start with 256 words: a magic number, a version, the number of tokens and zeros.
const LLMC_HEADER_BYTES: u64 = 1024;
const LLMC_KINDS: [([u32; 2], DType); 2] =
    [([20240520, 1], DType::U16), ([20240801, 7], DType::U32)];

/// The format `tokens`: raw little-endian integers, or a `.npy` file of them. A file is one sample,
/// with the field `tokens`, unless it is read in [`Chunks`].
#[derive(Clone, Copy, Debug)]
pub struct Tokens {
    dtype: Option<DType>,
    /// How the one file that this is set up for holds them.
    layout: Option<Layout>,
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    Npy,
    Raw { dtype: DType, start: u64 },
}

fn is_integer(dtype: DType) -> bool {
    !matches!(dtype, DType::Bool | DType::F16 | DType::F32 | DType::F64)
}

/// Raw tokens may start with any bytes, so only the name can tell.
fn check_not_compressed(file: &Location) -> Result<()> {
    let name = file.file_name().to_ascii_lowercase();
    match [".gz", ".zst", ".zstd", ".xz", ".bz2", ".npz"].iter().any(|it| name.ends_with(it)) {
        true => Err(Error::new(format!("{file} is compressed")).cure("decompress it")),
        false => Ok(()),
    }
}

impl Tokens {
    /// Tokens of the type that NumPy calls `dtype`, such as `uint16`. A `.npy` file needs none.
    pub fn new(dtype: Option<&str>) -> Result<Self> {
        let named = |name: &str| {
            dtype_named(name).filter(|&dtype| is_integer(dtype)).ok_or_else(|| {
                Error::new(format!("the dtype {name} is not a type of tokens"))
                    .cure("give uint8, uint16, uint32, uint64, int8, int16, int32 or int64")
            })
        };
        Ok(Self { dtype: dtype.map(named).transpose()?, layout: None })
    }

    /// The layout of a file of `size` bytes with this start.
    fn layout_of(&self, start: &[u8], size: u64) -> Result<Layout> {
        let agrees = |stored: DType| match self.dtype {
            Some(given) if given != stored => {
                Err(Error::new(format!("its header says {stored}, but the dtype is {given}")))
            }
            _ if !is_integer(stored) => Err(Error::new(format!("it holds {stored}, not integers"))),
            _ => Ok(()),
        };
        if start.starts_with(NPY_MAGIC) {
            return agrees(NpyHeader::read(start, size)?.dtype).map(|()| Layout::Npy);
        }
        let words: Vec<u32> =
            start.as_chunks().0.iter().take(3).map(|&it| u32::from_le_bytes(it)).collect();
        if let [magic, version, count] = words[..]
            && let Some(&(_, dtype)) = LLMC_KINDS.iter().find(|kind| kind.0 == [magic, version])
        {
            if size != LLMC_HEADER_BYTES + u64::from(count) * dtype.size() as u64 {
                let problem = format!("it has {size} bytes, but its header says {count} tokens");
                return Err(Error::new(problem).cure(UNFINISHED));
            }
            return agrees(dtype).map(|()| Layout::Raw { dtype, start: LLMC_HEADER_BYTES });
        }
        let dtype = self.dtype.ok_or_else(|| {
            Error::new("it has no header, so its tokens' type is unknown")
                .cure("give `dtype`, such as uint16 or uint32")
        })?;
        if size == 0 {
            return Err(Error::new("it is empty").cure(UNFINISHED));
        }
        if !size.is_multiple_of(dtype.size() as u64) {
            return Err(Error::new(format!(
                "its {size} bytes are no whole number of {dtype} tokens"
            ))
            .cure("the file is cut short, or the dtype is wrong"));
        }
        Ok(Layout::Raw { dtype, start: 0 })
    }

    fn layout(&self) -> Result<Layout> {
        self.layout.ok_or_else(|| Error::new("its header was not read"))
    }
}

impl Format for Tokens {
    fn name(&self) -> &str {
        "tokens"
    }

    fn endings(&self) -> &[&str] {
        &[".bin", ".npy", ".tokens"]
    }

    fn recognizes(&self, _file: &Location) -> Result<bool> {
        Ok(false)
    }

    fn for_file(&self, file: &Location) -> Result<Option<Arc<dyn Format>>> {
        check_not_compressed(file)?;
        let (start, size) = file.start(START_BYTES)?;
        let layout = self.layout_of(&start, size).map_err(|error| error.context(file))?;
        Ok(Some(Arc::new(Self { layout: Some(layout), ..*self })))
    }

    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        let size = file.blob().size()?;
        if size > MAX_SAMPLE_BYTES {
            return Err(Error::new(format!("it would be one sample of {size} bytes, over 1 GiB"))
                .cure("give `chunk`, the number of tokens in a sample"));
        }
        file.record(match self.layout()? {
            Layout::Npy => 0..size,
            Layout::Raw { start, .. } => start..size,
        });
        Ok(())
    }

    /// Another dtype gives other tokens, so a checkpoint must not fit it.
    fn describe(&self, parts: &[Part<'_>]) -> Info {
        let dtype = self.dtype.map(|dtype| dtype.to_string()).unwrap_or_default();
        let add = |hash: Fingerprint, part: &Part<'_>| {
            hash.word(part.structure).word(part.probes).word(part.rows.start).word(part.rows.end)
        };
        Part::info(parts, parts.iter().fold(Fingerprint::new().bytes(dtype.as_bytes()), add))
    }

    fn is_typed(&self) -> bool {
        true
    }

    fn decode(&self, sample: &Sample, columns: &Columns) -> Option<Result<Example>> {
        Some(sample.field("bytes").and_then(|bytes| match self.layout()? {
            _ if !columns.wants("tokens") => Ok(Example::new()),
            Layout::Npy => Ok(Example::new().with("tokens", npy::read(bytes)?)),
            Layout::Raw { dtype, .. } => tokens(dtype, bytes),
        }))
    }

    fn chunked(&self, chunks: Chunks) -> Option<Arc<dyn Format>> {
        Some(Arc::new(Chunked { format: *self, chunks }))
    }
}

impl StoredTokens for Tokens {
    fn open(&self, file: &Blob) -> Result<(TokenFile, u64)> {
        check_not_compressed(&file.location())?;
        let size = file.size()?;
        let first_bytes = file.read(once(0..size.min(START_BYTES)))?;
        let (dtype, big_endian, start) = match self.layout_of(&first_bytes, size)? {
            Layout::Raw { dtype, start } => (dtype, false, start),
            Layout::Npy => {
                let header = NpyHeader::read(&first_bytes[..], size)?;
                if header.fortran_order && header.shape.iter().filter(|&&it| it > 1).count() > 1 {
                    return Err(Error::new("it is in Fortran order, so its rows are interleaved")
                        .cure("save numpy.ascontiguousarray of it"));
                }
                (header.dtype, header.big_endian, header.len)
            }
        };
        let tokens = (size - start) / dtype.size() as u64;
        Ok((TokenFile { dtype, big_endian, start, tokens, documents: None }, 0))
    }

    fn index_settings(&self, _chunks: Chunks) -> String {
        self.dtype.map(|dtype| dtype.to_string()).unwrap_or_default()
    }
}
