//! The arrays of an `.npz` archive, each inflated as a stream.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use feedline_core::{Error, Result};
use flate2::bufread::DeflateDecoder;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use crate::math::Modulus;
use crate::npy::{Header, Number};
use crate::simd::Isa;

const FETCH_AGAIN: &str = "the file is probably damaged or an unfinished copy; fetch it again";

/// Where a table of `width` columns lies in an archive. It holds no open file.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    path: PathBuf,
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
    pub(crate) fn find(path: &Path, name: &'static str, width: usize) -> Result<Self> {
        let file = File::open(path).map_err(|error| Error::at(path.display(), error))?;
        Self::find_in(BufReader::new(file), path, name, width)
            .map_err(|error| error.context(path.display()))
    }

    pub(crate) fn find_in(
        file: impl Read + Seek,
        path: &Path,
        name: &'static str,
        width: usize,
    ) -> Result<Self> {
        let mut archive = ZipArchive::new(file)
            .map_err(|error| Error::at("is not a whole .npz file", error).cure(FETCH_AGAIN))?;
        let mut entry = archive.by_name(&format!("{name}.npy")).map_err(|error| match error {
            ZipError::FileNotFound => Error::new(format_args!("has no array named {name}")),
            error => Error::at(name, error),
        })?;
        let size = entry.size();
        let header = Header::read(&mut entry, size).map_err(|error| error.context(name))?;
        Ok(Self {
            path: path.to_owned(),
            name,
            start: entry.data_start().ok_or_else(|| Error::new("has no data").context(name))?,
            stored: entry.compressed_size(),
            deflated: entry.compression() != CompressionMethod::Stored,
            rows: header.rows(width).map_err(|error| error.context(name))?,
            header,
            width,
            crc: entry.crc32(),
        })
    }

    pub(crate) fn open(&self) -> Result<Table> {
        let file = File::open(&self.path).map_err(|error| self.error(error))?;
        self.open_in(file)
    }

    pub(crate) fn open_in(&self, mut file: impl Read + Seek + Send + 'static) -> Result<Table> {
        file.seek(SeekFrom::Start(self.start)).map_err(|error| self.error(error))?;
        let stored = file.take(self.stored);
        let stream: Box<dyn Read + Send> = match self.deflated {
            true => Box::new(DeflateDecoder::new(BufReader::with_capacity(1 << 16, stored))),
            false => Box::new(stored),
        };
        let crc = crc32fast::Hasher::new();
        let mut table = Table { member: self.clone(), stream, bytes: Vec::new(), crc, row: 0 };
        table.inflate(self.header.len as usize)?;
        Ok(table)
    }

    fn error(&self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::at(self.name, cause).context(self.path.display())
    }
}

/// A member being read from its first row to its last.
pub(crate) struct Table {
    member: Member,
    stream: Box<dyn Read + Send>,
    bytes: Vec<u8>,
    crc: crc32fast::Hasher,
    row: u64,
}

impl Table {
    /// Replaces `out` with the next `most` rows, or as many as are left.
    pub(crate) fn read(
        &mut self,
        most: usize,
        modulus: Option<Modulus>,
        out: &mut Vec<i32>,
    ) -> Result<()> {
        let (first, width) = (self.row, self.member.width);
        let (number, bytes) = self.read_bytes(most)?;
        out.resize(bytes.len() / number.size(), 0);
        let decoded = number.decode(Isa::best(), bytes, modulus, out);
        decoded.map_err(|misfit| self.member.error(misfit.in_table(first, width)))
    }

    /// The next `most` rows as they are stored. The last come only if the checksum holds.
    pub(crate) fn read_bytes(&mut self, most: usize) -> Result<(Number, &[u8])> {
        let rows = (self.member.rows - self.row).min(most as u64);
        let number = self.member.header.number;
        self.inflate(rows as usize * self.member.width * number.size())?;
        self.row += rows;
        if self.row == self.member.rows && self.crc.clone().finalize() != self.member.crc {
            return Err(self.member.error("does not match its checksum").cure(FETCH_AGAIN));
        }
        Ok((number, &self.bytes))
    }

    fn inflate(&mut self, len: usize) -> Result<()> {
        self.bytes.resize(len, 0);
        self.stream.read_exact(&mut self.bytes).map_err(|error| self.damaged(error))?;
        self.crc.update(&self.bytes);
        Ok(())
    }

    fn damaged(&self, error: io::Error) -> Error {
        let place = format!("cannot be read past row {} of {}", self.row, self.member.rows);
        let in_the_data = matches!(
            error.kind(),
            ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData
        );
        let error = self.member.error(Error::at(place, error));
        if in_the_data { error.cure(FETCH_AGAIN) } else { error }
    }
}
