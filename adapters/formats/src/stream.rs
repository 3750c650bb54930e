//! Files that are read from their start: for a scan, or because they are compressed.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use feedline_core::{Error, Result};
use feedline_storage::{Blob, Reader, StillWanted};
use flate2::bufread::GzDecoder;

const BUFFER_BYTES: usize = 32 << 10;
/// How much is inflated between two looks at whether the loader still wants it.
const STRIDE: u64 = 4 << 20;
pub(crate) const UNFINISHED: &str =
    "the file is probably an unfinished download; fetch it again, or leave it out";

/// A file's bytes from its start, decompressed if need be.
pub trait Input: BufRead + Send {
    /// Passes over up to `bytes` bytes, and says how many there were.
    fn skip(&mut self, bytes: u64) -> io::Result<u64> {
        io::copy(&mut Read::take(self, bytes), &mut io::sink())
    }
}

impl Input for Reader {
    fn skip(&mut self, bytes: u64) -> io::Result<u64> {
        let start = self.stream_position()?;
        Ok(self.seek(SeekFrom::Start(start.saturating_add(bytes)))? - start)
    }
}

impl<R: Read + Send> Input for BufReader<R> {}

/// Counts the bytes that pass, so that a scan knows how many a compressed file has at least.
pub(crate) struct Counted(pub(crate) Box<dyn Input>, pub(crate) Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).inspect(|&len| _ = self.1.fetch_add(len as u64, Relaxed))
    }
}

impl BufRead for Counted {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, len: usize) {
        self.1.fetch_add(len as u64, Relaxed);
        self.0.consume(len);
    }
}

impl Input for Counted {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
}

/// The blob's bytes, and how they were compressed.
pub(crate) fn open(
    blob: &Arc<Blob>,
    still_wanted: StillWanted,
) -> Result<(Box<dyn Input>, Option<Compression>)> {
    decompress(Reader::new(Arc::clone(blob), still_wanted)?)
}

/// As [`open`], for a file's stored bytes.
pub(crate) fn decompress(
    mut reader: impl Input + 'static,
) -> Result<(Box<dyn Input>, Option<Compression>)> {
    Ok(match reader.fill_buf().map_err(read_error)? {
        [0x1f, 0x8b, ..] => (buffered(Inflater::new(reader)), Some(Compression::Gzip)),
        // A frame of data, or one to skip, as pzstd starts with.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            (zstd_input(reader)?, Some(Compression::Zstd))
        }
        _ => (Box::new(reader), None),
    })
}

fn buffered(reader: impl Read + Send + 'static) -> Box<dyn Input> {
    Box::new(BufReader::with_capacity(BUFFER_BYTES, reader))
}

#[cfg(feature = "zstd")]
fn zstd_input(reader: impl Input + 'static) -> Result<Box<dyn Input>> {
    zstd::Decoder::with_buffer(reader).map(buffered).map_err(read_error)
}

#[cfg(not(feature = "zstd"))]
fn zstd_input(_: impl Input) -> Result<Box<dyn Input>> {
    Err(Error::new("it is compressed with zstd, which this build cannot read")
        .cure("turn on feedline's feature `zstd`"))
}

/// The error of an [`Input`], with its cause in a user's words.
pub(crate) fn read_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            Error::new("the compressed data ends early").cure(UNFINISHED)
        }
        io::ErrorKind::InvalidInput => Error::other(error)
            .cure("the compressed data is damaged, or other data follows it; fetch it again"),
        _ if error.to_string().contains("too much memory") => {
            Error::new("its zstd window is over 128 MiB")
                .cure("compress it again, with no more than --long=27")
        }
        _ => error.downcast().unwrap_or_else(|error| Error::at("it cannot be decompressed", error)),
    }
}

/// Inflates the members of a gzip file, and passes over zeros after any of them, as `gzip` does.
#[derive(Debug)]
pub struct Inflater<R> {
    /// The current member, until the file ends.
    member: Option<GzDecoder<R>>,
}

impl<R: BufRead> Inflater<R> {
    /// Starts to read `file`.
    pub fn new(file: R) -> Self {
        Self { member: Some(GzDecoder::new(file)) }
    }
}

impl<R: BufRead> Read for Inflater<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.member {
            let len = member.read(bytes)?;
            if len > 0 || bytes.is_empty() {
                return Ok(len);
            }
            let has_more = skip_zeros(member.get_mut())?;
            let ended = self.member.take().filter(|_| has_more);
            self.member = ended.map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// Says whether anything follows the zeros.
fn skip_zeros(file: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffered = file.fill_buf()?;
        match buffered.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!buffered.is_empty()),
            zeros => file.consume(zeros),
        }
    }
}

/// Passes over up to `bytes` bytes of `stream`, for as long as that is wanted.
fn pass_over(
    stream: &mut dyn Read,
    mut bytes: u64,
    out: &mut impl io::Write,
    still_wanted: &StillWanted,
) -> Result<()> {
    while bytes > 0 {
        still_wanted()?;
        match io::copy(&mut stream.take(bytes.min(STRIDE)), out).map_err(read_error)? {
            0 => break,
            passed => bytes -= passed,
        }
    }
    Ok(())
}

/// Up to `bytes` bytes of `stream`.
pub(crate) fn read_whole(
    stream: &mut dyn Read,
    bytes: u64,
    still_wanted: &StillWanted,
) -> Result<Vec<u8>> {
    let mut whole = Vec::new();
    pass_over(stream, bytes, &mut whole, still_wanted).map(|()| whole)
}

/// A stream of a compressed file, and how far it has been read.
pub(crate) struct Stream {
    bytes: Box<dyn Read + Send>,
    pub(crate) position: u64,
}

impl Stream {
    pub(crate) fn new(bytes: Box<dyn Read + Send>) -> Self {
        Self { bytes, position: 0 }
    }

    /// Fills `out` from `offset`, which must not be behind.
    pub(crate) fn copy(
        &mut self,
        offset: u64,
        out: &mut [u8],
        still_wanted: &StillWanted,
    ) -> Result<()> {
        pass_over(&mut self.bytes, offset - self.position, &mut io::sink(), still_wanted)?;
        self.position = offset + out.len() as u64;
        self.bytes.read_exact(out).map_err(read_error)
    }

    /// Reads on to the end, where the file's own checksum is.
    pub(crate) fn finish(&mut self, still_wanted: &StillWanted) -> Result<()> {
        self.position = u64::MAX;
        pass_over(&mut self.bytes, u64::MAX, &mut io::sink(), still_wanted)
    }
}
