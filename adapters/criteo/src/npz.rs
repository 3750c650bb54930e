//! The arrays of an `.npz` archive, each inflated as a stream.

use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_storage::{Blob, Reader};
use flate2::bufread::DeflateDecoder;
use zip::read::ZipFile;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use crate::ahead::{self, Fill};
use crate::math::Modulus;
use crate::npy::{Header, Number};
use crate::simd::Isa;

const FETCH_AGAIN: &str = "the file is probably damaged or an unfinished copy; fetch it again";
/// The most bytes that one byte of a deflate stream can stand for.
const MAX_INFLATION: u64 = 1032;

/// Where a table of `width` columns lies in an archive. It holds no open file.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    file: String,
    name: &'static str,
    start: u64,
    stored: u64,
    deflated: bool,
    header: Header,
    width: usize,
    pub(crate) crc: u32,
    pub(crate) rows: u64,
}

impl Member {
    pub(crate) fn find(blob: &Arc<Blob>, name: &'static str, width: usize) -> Result<Self> {
        let reader = Reader::new(Arc::clone(blob), Arc::new(|| Ok(())))?;
        Self::find_in(reader, &blob.location().to_string(), name, width)
    }

    pub(crate) fn find_in(
        file: impl Read + Seek,
        path: &str,
        name: &'static str,
        width: usize,
    ) -> Result<Self> {
        let find = || {
            let mut file = BufReader::new(file);
            let file_bytes = file.seek(SeekFrom::End(0)).map_err(Error::other)?;
            let mut archive = ZipArchive::new(file)
                .map_err(|error| Error::at("is not a whole .npz file", error).cure(FETCH_AGAIN))?;
            let entry = archive.by_name(&format!("{name}.npy")).map_err(|error| match error {
                ZipError::FileNotFound => Error::new(format_args!("has no array named {name}")),
                error => Error::at(name, error),
            })?;
            Self::of(entry, file_bytes, path, name, width).map_err(|error| error.context(name))
        };
        find().map_err(|error| error.context(path))
    }

    fn of(
        mut entry: ZipFile<'_, impl Read>,
        file_bytes: u64,
        path: &str,
        name: &'static str,
        width: usize,
    ) -> Result<Self> {
        // The values are inflated here, and not by `zip`, which may know more methods.
        let deflated = match entry.compression() {
            CompressionMethod::STORE => false,
            CompressionMethod::DEFLATE => true,
            method => {
                return Err(Error::new(format_args!("is compressed with {method}"))
                    .cure("save it with numpy.savez or numpy.savez_compressed"));
            }
        };
        let (size, stored) = (entry.size(), entry.compressed_size());
        let most = stored.min(file_bytes).saturating_mul(if deflated { MAX_INFLATION } else { 1 });
        if size > most {
            let cause = format_args!("claims {size} bytes, which the file cannot hold");
            return Err(Error::new(cause).cure(FETCH_AGAIN));
        }
        let header = Header::read(&mut entry, size)?;
        let start = entry.data_start().ok_or_else(|| Error::new("has no data"))?;
        let (path, rows, crc) = (path.to_owned(), header.rows(width)?, entry.crc32());
        Ok(Self { file: path, name, start, stored, deflated, header, width, crc, rows })
    }

    /// Begins to read the table, `chunk` rows at a time.
    pub(crate) fn open(
        &self,
        mut file: impl Read + Seek + Send + 'static,
        chunk: usize,
    ) -> Result<Table> {
        file.seek(SeekFrom::Start(self.start)).map_err(|error| self.error(error))?;
        let stored = file.take(self.stored);
        let mut stream: Box<dyn Read + Send> = match self.deflated {
            true => Box::new(DeflateDecoder::new(BufReader::with_capacity(1 << 16, stored))),
            false => Box::new(stored),
        };
        let mut bytes = vec![0; self.header.len as usize];
        stream.read_exact(&mut bytes).map_err(|error| self.damaged(0, error))?;
        let crc = crc32fast::Hasher::new_with_initial(crc32fast::hash(&bytes));

        let (mut left, row_bytes) = (self.rows, self.row_bytes());
        let fill = Box::new(move |bytes: &mut Vec<u8>| {
            let rows = left.min(chunk as u64);
            left -= rows;
            bytes.resize(rows as usize * row_bytes, 0);
            stream.read_exact(bytes)
        });
        Ok(Table { member: self.clone(), fill, bytes, crc, row: 0 })
    }

    fn row_bytes(&self) -> usize {
        self.width * self.header.number.size()
    }

    fn damaged(&self, row: u64, error: io::Error) -> Error {
        let place = format!("cannot be read past row {row} of {}", self.rows);
        let in_the_data = matches!(
            error.kind(),
            ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData
        );
        let error = self.error(Error::at(place, error));
        if in_the_data { error.cure(FETCH_AGAIN) } else { error }
    }

    fn error(&self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::at(self.name, cause).context(&self.file)
    }
}

/// A member being read from its first row to its last.
pub(crate) struct Table {
    member: Member,
    fill: Fill,
    bytes: Vec<u8>,
    crc: crc32fast::Hasher,
    row: u64,
}

impl Table {
    /// Moves the inflating, and nothing else, to a thread of its own.
    pub(crate) fn ahead(self) -> Result<Self> {
        Ok(Self { fill: ahead::on_a_thread(self.fill)?, ..self })
    }

    /// Replaces `out` with the next chunk, which is empty after the last row.
    pub(crate) fn read(&mut self, modulus: Option<Modulus>, out: &mut Vec<i32>) -> Result<()> {
        let (first, width) = (self.row, self.member.width);
        let (number, bytes) = self.read_bytes()?;
        out.resize(bytes.len() / number.size(), 0);
        let decoded = number.decode(Isa::best(), bytes, modulus, out);
        decoded.map_err(|misfit| self.member.error(misfit.in_table(first, width)))
    }

    /// The next chunk as it is stored. The last comes only if the checksum holds.
    pub(crate) fn read_bytes(&mut self) -> Result<(Number, &[u8])> {
        (self.fill)(&mut self.bytes).map_err(|error| self.member.damaged(self.row, error))?;
        self.crc.update(&self.bytes);
        self.row += (self.bytes.len() / self.member.row_bytes()) as u64;
        if self.row == self.member.rows && self.crc.clone().finalize() != self.member.crc {
            return Err(self.member.error("does not match its checksum").cure(FETCH_AGAIN));
        }
        Ok((self.member.header.number, &self.bytes))
    }
}
