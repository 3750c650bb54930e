//! One pass over a shard's headers, which groups its members into samples.

use std::io::Read;

use feedline_core::{Error, Result};

use super::grouping::Samples;
use super::tar::{self, BLOCK, Parsed};
use crate::scanner::Scanner;
use crate::stream::{Input, UNFINISHED, read_error};

const READ_BYTES: usize = 128 << 10;
/// tar pads an archive to 10 KiB. Far more zeros than that are a download's unfilled space.
const MAX_PADDING: u64 = 4 << 20;

/// A window on the input that starts at the current member.
struct Reader {
    input: Box<dyn Input>,
    buffer: Vec<u8>,
    at: usize,
    offset: u64,
    /// After a large member the next is likely large too, so only its headers are read.
    read_ahead: usize,
}

impl Reader {
    /// At least `len` bytes, unless the input ends first.
    fn peek(&mut self, len: usize) -> Result<&[u8]> {
        if self.buffer.len() - self.at < len {
            self.buffer.drain(..std::mem::take(&mut self.at));
            let more = len.max(self.read_ahead) - self.buffer.len();
            self.buffer.reserve(more);
            (&mut self.input)
                .take(more as u64)
                .read_to_end(&mut self.buffer)
                .map_err(read_error)?;
        }
        Ok(&self.buffer[self.at..])
    }

    /// Moves on by `bytes`, and says whether there were as many.
    fn advance(&mut self, bytes: u64) -> Result<bool> {
        let buffered = bytes.min((self.buffer.len() - self.at) as u64);
        let skipped = if buffered < bytes {
            self.input.skip(bytes - buffered).map_err(read_error)?
        } else {
            0
        };
        self.at += buffered as usize;
        self.offset += buffered + skipped;
        self.read_ahead = if bytes > 16 << 10 { 8 * BLOCK } else { READ_BYTES };
        Ok(buffered + skipped == bytes)
    }

    /// Checks that only a little padding follows the end block.
    fn finish(&mut self) -> Result<()> {
        let end = self.offset;
        loop {
            let rest = self.peek(1)?;
            let (len, data) = (rest.len() as u64, rest.iter().position(|&byte| byte != 0));
            let padding = self.offset - end + data.map_or(len, |at| at as u64);
            if padding > MAX_PADDING {
                return Err(
                    Error::new(format!("there are only zeros after byte {end}")).cure(UNFINISHED)
                );
            }
            if data.is_some() {
                return Err(Error::new(format!(
                    "the archive ends at byte {end}, but more data follows"
                ))
                .cure(
                    "it is damaged, or two archives were joined with cat; join them with tar -A",
                ));
            }
            if len == 0 {
                return Ok(());
            }
            self.advance(len)?;
        }
    }
}

fn not_a_tar(start: &[u8]) -> Error {
    let text = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start();
    match text {
        _ if start.is_empty() => Error::new("the file is empty").cure(UNFINISHED),
        [b'<', ..] => Error::new("this is an HTML or XML page, not a tar archive")
            .cure("a download probably saved the server's error page; fetch the shard again"),
        [b'{' | b'[', ..] => Error::new("this is not a tar archive, and may be JSON")
            .cure("for an object on each line, give the format jsonl"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => other_compression("xz"),
        [b'B', b'Z', b'h', ..] => other_compression("bzip2"),
        [0x04, 0x22, 0x4d, 0x18, ..] => other_compression("lz4"),
        _ => Error::new("this is not a tar archive")
            .cure("a shard is a tar file, plain or compressed with gzip or zstd"),
    }
}

fn other_compression(name: &str) -> Error {
    Error::new(format!("it is compressed with {name}, which cannot be read"))
        .cure("decompress it, or compress it with gzip or zstd")
}

pub(super) fn scan(file: &mut Scanner<'_>) -> Result<()> {
    if !scan_with(Samples::default(), file)? {
        return Ok(());
    }
    let (mut listener, mut samples) = (|_: crate::scanner::Event<'_>| (), Samples::default());
    let mut again = Scanner::new(file.blob(), &mut listener);
    samples.leaves_out_links = true;
    scan_with(samples, &mut again)?;
    file.summary.without_links = Some(again.finish()?.summary.signature);
    Ok(())
}

/// Says whether any sample has a link.
fn scan_with(mut samples: Samples, file: &mut Scanner<'_>) -> Result<bool> {
    let input = file.stream()?;
    let mut reader = Reader { input, buffer: Vec::new(), at: 0, offset: 0, read_ahead: 8 * BLOCK };
    let (mut need, mut name) = (BLOCK, Vec::new());
    loop {
        let offset = reader.offset;
        let bytes = reader.peek(need)?;
        let span = match tar::parse(bytes, true) {
            Ok(Parsed::End) => break,
            Ok(Parsed::Member(member)) => {
                samples.add(offset, &member, &bytes[..member.headers], file);
                member.name[..].clone_into(&mut name);
                member.span()
            }
            Ok(Parsed::Need(len)) if bytes.len() >= need => {
                need = len;
                continue;
            }
            Ok(Parsed::Need(_)) | Err(_)
                if offset == 0 && bytes.get(257..262) != Some(b"ustar") =>
            {
                return Err(not_a_tar(bytes));
            }
            Ok(Parsed::Need(_)) if bytes.is_empty() => {
                return Err(Error::new(format!(
                    "the file ends at byte {offset}, without the archive's end block"
                ))
                .cure(UNFINISHED));
            }
            Ok(Parsed::Need(_)) => {
                return Err(Error::new(format!(
                    "the file ends inside the header at byte {offset}"
                ))
                .cure(UNFINISHED));
            }
            Err(problem) => return Err(Error::new(format!("at byte {offset}, {problem}"))),
        };
        if !reader.advance(span)? {
            let (name, end) = (String::from_utf8_lossy(&name), reader.offset);
            return Err(Error::new(format!(
                "the file ends inside {name} (byte {end} of at least {})",
                offset + span
            ))
            .cure(UNFINISHED));
        }
        need = BLOCK;
    }
    file.end = Some(reader.offset);
    reader.finish()?;
    samples.add_targets(file)
}
