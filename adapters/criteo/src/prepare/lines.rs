//! Cuts a raw file, plain or gzip, into blocks of whole lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use feedline_core::{Error, Result};
use flate2::bufread::MultiGzDecoder;

use super::parse::{self, SLACK};

/// The bytes in a block, and so the longest line.
const BLOCK: usize = 1 << 18;

/// Some lines of a file.
pub(crate) struct Block {
    text: Vec<u8>,
    /// The lines that hold a row, less their endings.
    rows: Vec<Range<usize>>,
    lines_before: u64,
}

impl Block {
    pub(crate) fn new() -> Self {
        Self { text: vec![0; BLOCK + SLACK], rows: Vec::new(), lines_before: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    /// The text from a row's start to past its end by `SLACK` bytes or more, and the row's length.
    pub(crate) fn row(&self, row: usize) -> (&[u8], usize) {
        (&self.text[self.rows[row].start..], self.rows[row].len())
    }

    /// The number of a row's line in the file, from 1.
    pub(crate) fn line(&self, row: usize) -> u64 {
        let before = memchr::memchr_iter(b'\n', &self.text[..self.rows[row].start]).count();
        self.lines_before + before as u64 + 1
    }
}

pub(crate) struct Lines {
    path: PathBuf,
    text: Box<dyn Read + Send>,
    /// What was read beyond the last block's last line.
    rest: Vec<u8>,
    lines: u64,
    past_header: bool,
}

impl Lines {
    /// Opens a file, and adds to `progress` each byte that is read from it.
    pub(crate) fn open(path: &Path, progress: Arc<AtomicU64>) -> Result<Self> {
        let file = File::open(path).map_err(|error| Error::at(path.display(), error))?;
        Self::new(Counted(file, progress), path)
    }

    pub(crate) fn new(file: impl Read + Send + 'static, path: &Path) -> Result<Self> {
        let mut file = BufReader::with_capacity(BLOCK / 4, file);
        let head = file.fill_buf().map_err(|error| Error::at(path.display(), error))?;
        let text: Box<dyn Read + Send> = match head.starts_with(b"\x1f\x8b") {
            true => Box::new(MultiGzDecoder::new(file)),
            false => Box::new(file),
        };
        Ok(Self { path: path.to_owned(), text, rest: Vec::new(), lines: 0, past_header: false })
    }

    /// Fills `block` with at most `most` rows. Returns false if there were none.
    pub(crate) fn next(&mut self, block: &mut Block, most: u64) -> Result<bool> {
        block.rows.clear();
        while block.rows.is_empty() && most > 0 {
            let len = self.fill(&mut block.text[..BLOCK])?;
            if len == 0 {
                break;
            }
            let text = &block.text[..len];
            let unended = (len < BLOCK && !text.ends_with(b"\n")).then_some(len);
            let marked = self.lines == 0 && text.starts_with("\u{feff}".as_bytes());
            let mut start = if marked { 3 } else { 0 };
            block.lines_before = self.lines;
            for end in memchr::memchr_iter(b'\n', text).chain(unended) {
                let line = text[start..end].strip_suffix(b"\r").unwrap_or(&text[start..end]);
                if self.holds_a_row(line) {
                    block.rows.push(start..start + line.len());
                }
                self.lines += 1;
                start = len.min(end + 1);
                if block.rows.len() as u64 == most {
                    break;
                }
            }
            if self.lines == block.lines_before {
                let place = format!("{}:{}", self.path.display(), self.lines + 1);
                let too_long = || Error::new(format_args!("the line is over {BLOCK} bytes long"));
                return Err(parse::other_format(text).unwrap_or_else(too_long).context(place));
            }
            self.rest.extend_from_slice(&text[start..]);
        }
        Ok(!block.rows.is_empty())
    }

    /// Passes over at most `most` rows, and returns how many there were.
    pub(crate) fn skip(&mut self, most: u64, progress: impl Fn()) -> Result<u64> {
        let (mut block, mut rows) = (Block::new(), 0);
        while self.next(&mut block, most - rows)? {
            rows += block.len() as u64;
            progress();
        }
        Ok(rows)
    }

    fn holds_a_row(&mut self, line: &[u8]) -> bool {
        !line.trim_ascii_start().is_empty()
            && (std::mem::replace(&mut self.past_header, true) || !parse::is_header(line))
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut len = self.rest.len();
        buffer[..len].copy_from_slice(&self.rest);
        self.rest.clear();
        while len < buffer.len() {
            match self.text.read(&mut buffer[len..]) {
                Ok(0) => break,
                Ok(read) => len += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.raw_os_error().is_some() => {
                    return Err(Error::at(self.path.display(), error));
                }
                Err(error) => {
                    return Err(Error::at("the gzip stream is damaged or cut short", error)
                        .context(self.path.display())
                        .cure("fetch the file again"));
                }
            }
        }
        Ok(len)
    }
}

struct Counted(File, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        self.1.fetch_add(read as u64, Relaxed);
        Ok(read)
    }
}
