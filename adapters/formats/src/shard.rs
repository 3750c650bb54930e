//! One shard: opening it with its index or by a scan, wherever it is.

use std::io::{self, ErrorKind, Read};
use std::sync::{Arc, Weak};

use feedline_core::{Error, Result};
use feedline_storage::{Location, Object};
use parking_lot::Mutex;

use crate::index::{Entry, INDEX_SUFFIX, MAX_SUMMARY_BYTES, Summary};
use crate::listing::Listed;
use crate::local::Local;
use crate::scan::{Input, LinkMode, Scan, scan};
use crate::{gzip, padding, remote};

/// How a shard's entries came to be known.
#[derive(Debug)]
pub(crate) enum Origin {
    Manifest,
    Index,
    Scan,
    /// By a scan, since the index could not be used for this reason.
    Rescan(Error),
}

/// A shard's file.
#[derive(Debug)]
pub(crate) enum Stored {
    Local(Local),
    Remote(Arc<Object>),
}

impl Stored {
    /// The file, which is not touched yet. Each read checks the size, if it is known.
    pub(crate) fn new(location: &Location, size: Option<u64>) -> Self {
        match location {
            Location::Path(path) => Self::Local(Local::new(path, size)),
            Location::Url(url) => Self::Remote(Arc::new(
                size.into_iter().fold(Object::new(url.clone()), Object::with_size),
            )),
        }
    }

    pub(crate) fn location(&self) -> Location {
        match self {
            Self::Local(local) => Location::Path(local.path.clone()),
            Self::Remote(object) => Location::Url(object.url().clone()),
        }
    }

    fn size(&self) -> Result<u64> {
        match self {
            Self::Local(local) => local.size(),
            Self::Remote(object) => object.size(),
        }
    }

    /// The file's bytes from its start.
    pub(crate) fn stream(
        &self,
        still_wanted: impl Fn() -> Result<()> + Send + 'static,
    ) -> Result<Box<dyn Input + Send>> {
        Ok(match self {
            Self::Local(local) => Box::new(local.stream()?),
            Self::Remote(object) => Box::new(remote::Stream::new(object, still_wanted)?),
        })
    }

    /// Names the file in an error, unless it does already.
    pub(crate) fn blame(&self, error: Error) -> Error {
        let place = self.location().to_string();
        if error.to_string().starts_with(&place) { error } else { error.context(place) }
    }

    fn probe(&self, summary: &Summary) -> Result<u64> {
        match self {
            Self::Local(local) => local.probe(summary),
            Self::Remote(object) => remote::probe(object, summary),
        }
    }

    /// Reads all of the shard's headers.
    pub(crate) fn scan(&self, on_sample: impl FnMut(&[u8])) -> Result<Scan> {
        let mut scanned = self.scan_with(LinkMode::Follow, on_sample)?;
        let signature = scanned.summary.signature();
        if let Some(links) = &mut scanned.summary.links {
            links.without = match links.count {
                0 => signature,
                _ => self.scan_with(LinkMode::LeaveOut, |_| ())?.summary.signature(),
            };
        }
        Ok(scanned)
    }

    pub(crate) fn scan_with(&self, links: LinkMode, on_sample: impl FnMut(&[u8])) -> Result<Scan> {
        let (file_bytes, mut input) = (self.size()?, self.stream(|| Ok(()))?);
        let mut magic = Vec::new();
        let peeked = input.by_ref().take(2).read_to_end(&mut magic).map_err(crate::scan::broken);
        let compressed = magic == gzip::MAGIC;
        let input = io::Cursor::new(magic).chain(input);
        let scanned = peeked.and_then(|_| match compressed {
            true => scan(gzip::inflate(input), links, on_sample),
            false => scan(input, links, on_sample),
        });
        let mut scanned = scanned.map_err(|error| self.blame(error))?;
        let summary = &mut scanned.summary;
        (summary.gzip, summary.file_bytes) = (compressed, file_bytes);
        if compressed {
            summary.probes = Summary::gzip_probes(file_bytes);
        }
        summary.probe_hash = self.probe(summary)?;
        gzip::check_size(summary)
            .and_then(|()| padding::check(summary))
            .map_err(|error| self.blame(error))?;
        Ok(scanned)
    }

    /// The summary in the shard's index, or why there is none to trust.
    pub(crate) fn indexed(&self, probed: bool) -> Result<Result<Summary, Origin>> {
        let (size, index) = (self.size()?, self.location().with_ending(INDEX_SUFFIX));
        let read = index.start(MAX_SUMMARY_BYTES as u64).and_then(|(bytes, len)| {
            Summary::from_index(&bytes, len).map_err(|error| error.context(&index))
        });
        let summary = match read {
            Ok(summary) => summary,
            Err(error) if is_absent(&index, &error) => return Ok(Err(Origin::Scan)),
            Err(error) => return Ok(Err(Origin::Rescan(error))),
        };
        if summary.may_lack_links() {
            let why = format!("{index}: it is of version 1, and may leave out the shard's links");
            return Ok(Err(Origin::Rescan(Error::new(why))));
        }
        let fresh =
            summary.file_bytes == size && (!probed || self.probe(&summary)? == summary.probe_hash);
        let stale = || Origin::Rescan(Error::new(format!("{index}: the shard has changed since")));
        Ok(fresh.then_some(summary).ok_or_else(stale))
    }
}

/// Whether `error` says that there is no file at `location`.
pub(crate) fn is_absent(location: &Location, error: &Error) -> bool {
    match error.cause().map(io::Error::kind) {
        Some(ErrorKind::NotFound | ErrorKind::NotADirectory) => true,
        // So says a store to one who may not list it, and a server to a URL signed for another file.
        Some(ErrorKind::PermissionDenied) => matches!(location, Location::Url(_)),
        _ => false,
    }
}

#[derive(Debug)]
pub(crate) struct Shard {
    /// The path that its samples' keys start with.
    pub(crate) name: String,
    pub(crate) file: Stored,
    pub(crate) summary: Summary,
    /// The samples that the data set leaves out, ascending.
    pub(crate) excluded: Vec<u32>,
    /// Their numbers when the links are left out, if there are any links.
    pub(crate) excluded_without_links: Vec<u32>,
    /// A scattered compressed shard, while some stream holds it in memory.
    pub(crate) inflated: Mutex<Weak<Vec<u8>>>,
    /// The entries, if there is no index to read them from.
    pub(crate) scanned: Option<Box<[Entry]>>,
}

impl Shard {
    /// `before_scan` is called if the shard has no index to go by.
    pub(crate) fn open(listed: &Listed, before_scan: impl Fn(&Stored)) -> Result<(Self, Origin)> {
        let size = listed.summary.map(|summary| summary.file_bytes).or(listed.size);
        let file = Stored::new(&listed.location, size);
        let known = match listed.summary.filter(|summary| !summary.may_lack_links()) {
            Some(summary) => Ok((summary, Origin::Manifest)),
            // In a store, the probes would be four more requests. Each read is checked in any case.
            None => file.indexed(matches!(file, Stored::Local(_)))?.map(|it| (it, Origin::Index)),
        };
        let (summary, scanned, origin) = match known {
            Ok((summary, origin)) => (summary, None, origin),
            Err(origin) => {
                before_scan(&file);
                let Scan { summary, entries, .. } = file.scan(|_| ())?;
                (summary, Some(entries.into()), origin)
            }
        };
        padding::check(&summary).map_err(|error| file.blame(error))?;
        let shard = Self {
            name: listed.name.clone(),
            file,
            summary,
            excluded: Vec::new(),
            excluded_without_links: Vec::new(),
            inflated: Mutex::default(),
            scanned,
        };
        Ok((shard, origin))
    }

    /// The samples that the data set has of this shard.
    pub(crate) fn samples(&self) -> u64 {
        self.summary.samples - self.excluded.len() as u64
    }

    /// The entry of the data set's sample number `sample` of this shard.
    pub(crate) fn entry_number(&self, sample: u32) -> u32 {
        self.excluded
            .iter()
            .fold(sample, |number, &excluded| number + u32::from(excluded <= number))
    }

    /// The numbers of the entries whose sample has one of `keys`, each with that key's place.
    pub(crate) fn find(&self, keys: &[&str]) -> Result<Vec<(u32, usize)>> {
        let (mut number, mut found) = (0, Vec::new());
        let scanned = self.file.scan(|key| {
            let key = String::from_utf8_lossy(key);
            found.extend(keys.iter().position(|one| *one == key).map(|place| (number, place)));
            number += 1;
        })?;
        if scanned.summary == self.summary { Ok(found) } else { Err(self.changed()) }
    }

    pub(crate) fn changed(&self) -> Error {
        let place = self.file.location();
        match self.scanned {
            Some(_) => Error::new(format!("{place} was changed during the run")),
            None => Error::new(format!(
                "{place} does not match its index: one of them was changed or damaged"
            ))
            .cure("run `feedline index` again, on all that is named here"),
        }
    }

    /// `entry`, if it lies within the archive and its next entry is later than `number`, its own.
    pub(crate) fn checked(&self, number: u32, entry: Entry) -> Result<Entry> {
        let sound = entry.offset.saturating_add(entry.len()) <= self.summary.tar_bytes
            && (entry.next == 0
                || (entry.next > number && u64::from(entry.next) < self.summary.entries));
        if sound { Ok(entry) } else { Err(self.changed()) }
    }
}
