//! Finds the lines of a file that are not blank.

use std::io::BufRead;
use std::ops::Range;

use feedline_core::{Error, Result};
use memchr::memchr2_iter;

use super::cursor::Cursor;
use crate::stream::{UNFINISHED, read_error};

const MAX_LINE_BYTES: usize = 256 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// A line without its ending, and without the BOM that starts a file or each of several joined ones.
pub(super) fn content(line: &[u8]) -> Range<usize> {
    let start = if line.starts_with(BOM) { BOM.len() } else { 0 };
    start..line.trim_ascii_end().len().max(start)
}

/// Calls `found` with the number, from 1, and the range of each line that is not blank. A range
/// includes the line's ending, so that neighbours are read in one piece.
pub(super) fn scan(input: &mut dyn BufRead, mut found: impl FnMut(u64, Range<u64>)) -> Result<()> {
    let (mut number, mut start, mut is_first) = (1, 0, true);
    // The start of a line that goes on in the next buffer.
    let mut pending = Vec::new();
    loop {
        let buffer = input.fill_buf().map_err(read_error)?;
        let mut done = 0;
        // The end of the file ends a line too.
        let ends = memchr2_iter(b'\n', 0, buffer).map(|at| at + 1);
        for end in ends.chain(buffer.is_empty().then_some(0)) {
            let mut line = &buffer[std::mem::replace(&mut done, end)..end];
            if !pending.is_empty() {
                pending.extend_from_slice(line);
                line = &pending;
            }
            let (text, next) = (&line[content(line)], start + line.len() as u64);
            if !text.is_empty() {
                if std::mem::take(&mut is_first) {
                    check_first(line)?;
                }
                if line.last() != Some(&b'\n') {
                    check_unterminated(text, number)?;
                }
                found(number, start..next);
            }
            (number, start) = (number + 1, next);
            pending.clear();
        }
        if buffer.is_empty() {
            return Ok(());
        }
        pending.extend_from_slice(&buffer[done..]);
        if pending.len() > MAX_LINE_BYTES {
            check_first(if is_first { &pending } else { &[] })?;
            let limit = MAX_LINE_BYTES >> 20;
            return Err(Error::new(format!("line {number} is longer than {limit} MiB")));
        }
        let len = buffer.len();
        input.consume(len);
    }
}

/// Refuses a file whose first line shows that it is not JSON Lines at all.
fn check_first(line: &[u8]) -> Result<()> {
    let (problem, cure) = match line[content(line)].trim_ascii_start() {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0] => {
            ("it is UTF-16 or UTF-32, and JSON Lines must be UTF-8", "convert it with iconv")
        }
        [b'[', ..] => (
            "it starts with a JSON array, and JSON Lines has one object a line",
            "convert it with jq -c '.[]'",
        ),
        b"{" => (
            "its JSON is spread over several lines, and JSON Lines has one object a line",
            "convert it with jq -c .",
        ),
        text if text.starts_with(b"version https://git-lfs") => {
            ("it is a Git LFS pointer, and holds no data", "run git lfs pull")
        }
        _ => return Ok(()),
    };
    Err(Error::new(problem).cure(cure))
}

/// A line that no newline ends must be whole, or else the lines after it may be missing.
fn check_unterminated(text: &[u8], number: u64) -> Result<()> {
    if text.ends_with(&[0]) {
        return Err(Error::new(format!("line {number} holds a zero byte"))
            .cure("the file is damaged, an unfinished download, or UTF-16 in place of UTF-8"));
    }
    let mut cursor = Cursor::new(text);
    if let Err(error) = cursor.skip() {
        return Err(error.context(format_args!("it ends inside line {number}")).cure(UNFINISHED));
    }
    cursor.end().map_err(|error| {
        let cure =
            "each object needs a line of its own, which ends in LF or CRLF and not in CR alone";
        error.context(format_args!("line {number}")).cure(cure)
    })
}

/// Gives a record's line number. It holds an entry only for a record that follows blank lines.
#[derive(Debug, Default)]
pub(super) struct LineNumbers {
    pub(super) records: u64,
    /// Such a record, and all the blank lines before it.
    blanks: Vec<(u64, u64)>,
}

impl LineNumbers {
    /// Adds the next record.
    pub(super) fn push(&mut self, line: u64) {
        let blanks = line - 1 - self.records;
        if blanks != self.blanks.last().map_or(0, |last| last.1) {
            self.blanks.push((self.records, blanks));
        }
        self.records += 1;
    }

    pub(super) fn of(&self, record: u64) -> u64 {
        let before = &self.blanks[..self.blanks.partition_point(|entry| entry.0 <= record)];
        record + 1 + before.last().map_or(0, |entry| entry.1)
    }
}
