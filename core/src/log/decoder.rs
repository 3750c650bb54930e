use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::mem;

use super::json::is_cut_short;
use super::line::Line;
use super::native::{Frame, MAGIC, check_version, from_words, read_frame};
use super::{Batch, Event, Header, KeyList, MAX_RECORD_BYTES, Origin};
use crate::{Error, Result};

const BOM: &[u8] = b"\xef\xbb\xbf";
/// How many offsets in a damaged line are tried as the start of a valid line.
const MAX_RESTARTS: usize = 8;
const EXAMPLE: &str =
    r#"a line of the plain log looks like {"rank": 0, "step": 12, "keys": ["a", "b"]}"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Unknown,
    Native,
    /// Lines, none of which has been understood yet.
    Text,
    Plain,
    Energon,
}

/// Turns the bytes of one log, of any of the three kinds, into [`Event`]s.
///
/// The events are the same however the bytes are cut. Errors name the file and the line or byte.
#[derive(Debug)]
pub struct Decoder {
    name: String,
    kind: Kind,
    /// The start of a line or a frame whose end has not come.
    waiting: Vec<u8>,
    /// The lines read so far, or in a native log the bytes.
    done: u64,
    /// The rank of the feedline process that began the log.
    writer: Option<u32>,
    keys: KeyList,
}

impl Decoder {
    /// A decoder for the file that messages will call `name`.
    pub fn new(name: impl Into<String>) -> Self {
        let (name, keys) = (name.into(), KeyList::new());
        Self { name, kind: Kind::Unknown, waiting: Vec::new(), done: 0, writer: None, keys }
    }

    /// Reads the next `bytes`, and hands each event that they complete to `visit`.
    pub fn feed(
        &mut self,
        bytes: &[u8],
        visit: &mut impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        match self.kind {
            Kind::Unknown => self.sniff(bytes, visit),
            Kind::Native => self.frames(bytes, visit),
            _ => self.lines(bytes, visit),
        }
    }

    /// Ends the log. A torn last line or frame becomes an [`Event::Warning`].
    pub fn finish(mut self, visit: &mut impl FnMut(Event<'_>) -> Result<()>) -> Result<()> {
        let rest = mem::take(&mut self.waiting);
        match self.kind {
            _ if rest.is_empty() => Ok(()),
            Kind::Native | Kind::Unknown => {
                let place = self.frame_place();
                visit(Event::Warning(format!("{place}: the last frame is torn, and is dropped")))
            }
            _ => self.line(&rest, true, visit),
        }
    }

    fn sniff(
        &mut self,
        bytes: &[u8],
        visit: &mut impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut start = mem::take(&mut self.waiting);
        start.extend_from_slice(bytes);
        match start.strip_prefix(MAGIC) {
            Some([version, frames @ ..]) => {
                check_version((*version).into()).map_err(|error| error.context(&self.name))?;
                (self.kind, self.done) = (Kind::Native, MAGIC.len() as u64 + 1);
                self.frames(frames, visit)
            }
            _ if MAGIC.starts_with(&start) => {
                self.waiting = start;
                Ok(())
            }
            _ => {
                self.kind = Kind::Text;
                self.lines(&start, visit)
            }
        }
    }

    fn frame_place(&self) -> String {
        format!("{}, byte {}", self.name, self.done)
    }

    fn frames(
        &mut self,
        bytes: &[u8],
        visit: &mut impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        self.waiting.extend_from_slice(bytes);
        let mut at = 0;
        while let Some((frame, size)) =
            read_frame(&self.waiting[at..]).map_err(|error| error.context(self.frame_place()))?
        {
            match frame {
                Frame::Header(run) => {
                    self.writer = Some(run.rank);
                    visit(Event::Header(run))?;
                }
                Frame::DetailedHeader(run, details) => {
                    self.writer = Some(run.rank);
                    visit(Event::Header(Header { details, ..run }))?;
                }
                Frame::Step { step, words } => {
                    let rank = from_words(&words, &mut self.keys)
                        .and_then(|()| self.writer.ok_or_else(|| Error::new("no run has begun")))
                        .map_err(|error| error.context(self.frame_place()))?;
                    let (origin, keys) = (Origin::Feedline, &self.keys);
                    visit(Event::Batch(Batch { origin, rank, step, keys }))?;
                }
            }
            at += size;
            self.done += size as u64;
        }
        self.waiting.drain(..at);
        Ok(())
    }

    fn lines(
        &mut self,
        mut bytes: &[u8],
        visit: &mut impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        loop {
            let end = memchr::memchr(b'\n', bytes);
            let piece = &bytes[..end.unwrap_or(bytes.len())];
            if self.waiting.len() + piece.len() > MAX_RECORD_BYTES {
                let (name, line, limit) = (&self.name, self.done + 1, MAX_RECORD_BYTES >> 20);
                return Err(Error::new(format!("{name}:{line}: the line is over {limit} MiB")));
            }
            let Some(end) = end else {
                self.waiting.extend_from_slice(piece);
                return Ok(());
            };
            if self.waiting.is_empty() {
                self.line(piece, false, visit)?;
            } else {
                let mut whole = mem::take(&mut self.waiting);
                whole.extend_from_slice(piece);
                self.line(&whole, false, visit)?;
            }
            bytes = &bytes[end + 1..];
        }
    }

    fn line(
        &mut self,
        bytes: &[u8],
        unended: bool,
        visit: &mut impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        self.done += 1;
        // Concatenated files may have a byte order mark at the start of each part.
        let bytes = bytes.strip_prefix(BOM).unwrap_or(bytes).trim_ascii();
        if bytes.is_empty() {
            return Ok(());
        }
        let line = match Line::parse(bytes, &mut self.keys) {
            Ok(line) => line,
            Err(error) => match self.appended(bytes) {
                Some(line) => {
                    visit(self.dropped("the start of the line is torn"))?;
                    line
                }
                None => return visit(self.damaged(bytes, unended, error)?),
            },
        };
        self.kind = if line.is_energon() { Kind::Energon } else { Kind::Plain };
        match line.event(&mut self.keys, self.writer.is_some()) {
            Ok(Some(Event::Header(run))) => {
                self.writer = Some(run.rank);
                visit(Event::Header(run))
            }
            Ok(event) => event.map_or(Ok(()), visit),
            Err(error) => Err(self.at_line(error)),
        }
    }

    /// The line that a restarted job appended to the one that it was killed in.
    fn appended<'a>(&mut self, bytes: &'a [u8]) -> Option<Line<'a>> {
        // The torn line may lack only its newline, but a log with no newlines is an error.
        let follows_one = |&at: &usize| bytes[..at] == *b"{" || is_cut_short(&bytes[..at - 1]);
        let starts = memchr::memmem::find_iter(bytes, b"{\"").filter(|&at| at > 0);
        let mut starts = starts.take(MAX_RESTARTS).filter(follows_one);
        starts.find_map(|at| Line::parse(&bytes[at..], &mut self.keys).ok().filter(Line::is_plain))
    }

    /// The warning for a line that a stopped or a second writer tore, or else the error.
    fn damaged(&self, bytes: &[u8], unended: bool, error: Error) -> Result<Event<'static>> {
        let (opens, closes) = (bytes.starts_with(b"{"), bytes.ends_with(b"}"));
        let what = if unended && is_cut_short(bytes) {
            "the last line is torn"
        } else if self.kind == Kind::Energon && !opens && closes {
            "another writer overwrote the start of the line"
        } else if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
            return Err(self.at_line(Error::new("the file is UTF-16")).cure("save it as UTF-8"));
        } else if memchr::memmem::find(bytes, b"}\r{").is_some() {
            return Err(self
                .at_line(Error::new("the lines end in CR alone"))
                .cure("end them in LF"));
        } else {
            return Err(self.at_line(error));
        };
        Ok(self.dropped(what))
    }

    fn dropped(&self, what: &str) -> Event<'static> {
        Event::Warning(format!("{}:{}: {what}, and it is dropped", self.name, self.done))
    }

    fn at_line(&self, error: Error) -> Error {
        let error = error.context(format_args!("{}:{}", self.name, self.done));
        if self.kind == Kind::Energon { error } else { error.cure(EXAMPLE) }
    }
}
