//! Reads one file into the spool, as segments within which steps never go down.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::ops::Range;
use std::path::Path;

use feedline_core::log::{Batch, Decoder, EnergonLoader, Event, Header, KeyList, Keys, Origin};
use feedline_core::{Error, Result};
use flate2::bufread::MultiGzDecoder;

use crate::spool::{Chunk, Record, Spool};

const READ_BYTES: usize = 128 << 10;
/// Keys are numbered and spooled this many at a time. A replay holds as many for each rank.
const CHUNK_KEYS: usize = 8192;
const MAX_SHARING: usize = 256;
const MAX_WARNINGS: usize = 5;

/// Whose batches a segment holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Owner {
    /// The run at this place in [`Scanned::runs`].
    Feedline(usize),
    Plain,
    Energon(u64),
    Disk {
        worker: u64,
    },
}

#[derive(Debug)]
pub(crate) struct Segment {
    pub(crate) owner: Owner,
    pub(crate) rank: u32,
    pub(crate) first: u64,
    pub(crate) last: u64,
    /// The plain log's `epoch`, or else how often the steps had begun again in this file.
    pub(crate) epoch: u64,
    pub(crate) epoch_is_logged: bool,
    /// Whether the steps went back to a checkpoint here.
    pub(crate) redone: bool,
    /// The batches that Energon's workers had made before it, in earlier runs too.
    pub(crate) made_before: u64,
    pub(crate) workers: BTreeSet<u64>,
    pub(crate) chunks: Vec<Chunk>,
}

/// What one file holds.
#[derive(Debug, Default)]
pub(crate) struct Scanned {
    pub(crate) runs: Vec<Header>,
    pub(crate) loaders: Vec<EnergonLoader>,
    pub(crate) segments: Vec<Segment>,
    pub(crate) warnings: Vec<String>,
}

/// What the threads that read files share.
pub(crate) struct Shared<'a> {
    pub(crate) spool: Spool,
    /// Whether to keep what Energon's workers read from disk, in place of batches.
    pub(crate) loading_order: bool,
    pub(crate) on_bytes: &'a (dyn Fn(u64) + Sync),
    /// What each thread may keep.
    pub(crate) limit: Limit,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    pub(crate) key_bytes: usize,
    pub(crate) deliveries: u64,
}

/// What one thread has read. Each numbers keys by itself: a shared table would serialise them.
#[derive(Default)]
pub(crate) struct Tally {
    thread: usize,
    pub(crate) known: Keys,
    pub(crate) bytes: u64,
    deliveries: u64,
}

impl Tally {
    pub(crate) fn new(thread: usize) -> Self {
        Self { thread, ..Self::default() }
    }

    pub(crate) fn exceeds(&self, limit: Limit) -> bool {
        self.known.footprint() > limit.key_bytes || self.deliveries > limit.deliveries
    }
}

struct Waiting {
    segment: usize,
    step: u64,
    keys: Range<usize>,
    epochs: Range<usize>,
}

struct Scan<'a> {
    shared: &'a Shared<'a>,
    tally: &'a mut Tally,
    file: Scanned,
    /// The latest segment of each owner and rank, and the step that its first began at.
    latest: BTreeMap<(Owner, u32), (usize, u64)>,
    keys: KeyList,
    waiting: Vec<Waiting>,
}

struct Counted<'a>(File, &'a Cell<u64>);

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.update(|bytes| bytes + count as u64))
    }
}

/// Stops early once `tally` exceeds the limit.
pub(crate) fn scan(path: &Path, shared: &Shared<'_>, tally: &mut Tally) -> Result<Scanned> {
    let name = path.display().to_string();
    let failed = |error| Error::at(&name, error);
    let unreported = Cell::new(0);
    let file = Counted(File::open(path).map_err(failed)?, &unreported);
    let mut input: Box<dyn BufRead> = Box::new(BufReader::with_capacity(READ_BYTES, file));
    if input.fill_buf().map_err(failed)?.starts_with(&[0x1f, 0x8b]) {
        input = Box::new(BufReader::with_capacity(READ_BYTES, MultiGzDecoder::new(input)));
    }
    let (file, latest) = (Scanned::default(), BTreeMap::new());
    let mut scan = Scan { shared, tally, file, latest, keys: KeyList::new(), waiting: Vec::new() };
    let mut decoder = Decoder::new(&name);
    loop {
        let bytes = match input.fill_buf() {
            Ok([]) => break,
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                scan.file.warnings.push(format!("{name}: the compressed file is cut short"));
                break;
            }
            Err(error) => return Err(failed(error)),
        };
        decoder.feed(bytes, &mut |event| scan.event(event))?;
        let count = bytes.len();
        input.consume(count);
        scan.tally.bytes += unreported.get();
        (shared.on_bytes)(unreported.take());
        if scan.tally.exceeds(shared.limit) {
            return Ok(scan.file);
        }
    }
    (shared.on_bytes)(unreported.take());
    decoder.finish(&mut |event| scan.event(event))?;
    scan.spool()?;
    Ok(scan.file)
}

impl Scan<'_> {
    fn event(&mut self, event: Event<'_>) -> Result<()> {
        match event {
            Event::Header(run) => self.file.runs.push(run),
            Event::Loader(loader) => self.file.loaders.push(loader),
            Event::Warning(warning) if self.file.warnings.len() < MAX_WARNINGS => {
                self.file.warnings.push(warning)
            }
            Event::Batch(batch) => return self.batch(batch),
            _ => {}
        }
        Ok(())
    }

    fn batch(&mut self, batch: Batch<'_>) -> Result<()> {
        let (owner, epoch) = match batch.origin {
            Origin::Disk { worker, .. } if self.shared.loading_order => {
                (Owner::Disk { worker }, None)
            }
            _ if self.shared.loading_order => return Ok(()),
            Origin::Feedline => (Owner::Feedline(self.file.runs.len() - 1), None),
            Origin::Plain { epoch, .. } => (Owner::Plain, epoch),
            Origin::Energon { loader, .. } => (Owner::Energon(loader), None),
            _ => return Ok(()),
        };
        let (place, step) = self.place(owner, batch.rank, batch.step, epoch);
        let segment = &mut self.file.segments[place];
        segment.last = step;
        if let Origin::Energon { worker, worker_step, .. } = batch.origin
            && segment.workers.insert(worker)
        {
            segment.made_before = segment.made_before.saturating_add(worker_step);
        }
        // A step of feedline's that is all padding still counts as taken.
        if !batch.keys.is_empty() || batch.origin == Origin::Feedline {
            let (keys, epochs) = (self.keys.len(), self.keys.epochs().len());
            self.keys.append_sample(batch.keys, self.shared.spool.halvings);
            let (keys, epochs) = (keys..self.keys.len(), epochs..self.keys.epochs().len());
            self.waiting.push(Waiting { segment: place, step, keys, epochs });
        }
        // Ranks that share a file each get a chunk, which should hold more than a batch or two.
        let room = CHUNK_KEYS * self.latest.len().div_ceil(4).min(MAX_SHARING);
        if self.keys.len().max(self.waiting.len()) >= room { self.spool() } else { Ok(()) }
    }

    /// The segment that a batch goes on with or begins, and its step there.
    fn place(
        &mut self,
        owner: Owner,
        rank: u32,
        step: u64,
        logged_epoch: Option<u64>,
    ) -> (usize, u64) {
        let segments = &mut self.file.segments;
        let (latest, start) = self.latest.entry((owner, rank)).or_insert((segments.len(), step));
        let (mut epoch, mut redone) = (logged_epoch.unwrap_or(0), false);
        if let Some(before) = segments.get(*latest) {
            if matches!(owner, Owner::Disk { .. }) {
                // Each dataset of a blend counts its own samples, in the one file.
                return (*latest, step.max(before.last.saturating_add(1)));
            }
            let went_back = step < before.last;
            let began_again =
                went_back && owner == Owner::Plain && (step == 0 || (step == 1 && *start == 1));
            epoch = logged_epoch.unwrap_or(before.epoch + u64::from(began_again));
            if epoch == before.epoch && !went_back {
                return (*latest, step);
            }
            redone = epoch <= before.epoch;
        }
        *latest = segments.len();
        segments.push(Segment {
            owner,
            rank,
            first: step,
            last: step,
            epoch,
            epoch_is_logged: logged_epoch.is_some(),
            redone,
            made_before: 0,
            workers: BTreeSet::new(),
            chunks: Vec::new(),
        });
        (*latest, step)
    }

    fn spool(&mut self) -> Result<()> {
        let mut numbers = Vec::with_capacity(self.keys.len());
        self.tally.known.number(&self.keys, &mut numbers)?;
        self.tally.deliveries += numbers.len() as u64;
        // Epochs are only compared, so their low bits will do.
        let epochs: Vec<u32> = self.keys.epochs().iter().map(|&epoch| epoch as u32).collect();
        self.waiting.sort_by_key(|batch| batch.segment);
        let mut words = Vec::new();
        for batches in self.waiting.chunk_by(|a, b| a.segment == b.segment) {
            words.clear();
            for batch in batches {
                let (keys, epochs) = (&numbers[batch.keys.clone()], &epochs[batch.epochs.clone()]);
                Record { step: batch.step, keys, epochs }.write(&mut words);
            }
            let keys = batches.iter().map(|batch| batch.keys.len()).sum();
            self.file.segments[batches[0].segment].chunks.push(self.shared.spool.write(
                &words,
                keys,
                self.tally.thread,
            )?);
        }
        self.keys.clear();
        self.waiting.clear();
        Ok(())
    }
}

impl Segment {
    /// Whether its epoch was inferred from steps that began again, rather than logged.
    pub(crate) fn epoch_is_inferred(&self) -> bool {
        self.epoch > 0 && !self.epoch_is_logged
    }

    /// Whether Energon restored the loader here, and counts its batches from 0 again.
    pub(crate) fn is_restored(&self) -> bool {
        self.made_before > self.first
    }
}
