//! Stops a scan once it has read enough.

use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use feedline_core::Result;
use feedline_storage::{Blob, Reader};

use crate::stream::{self, Compression, Input};

/// The most that a seek costs, in bytes read.
const DISK_SEEK_BYTES: u64 = 4 << 10;
const STORE_SEEK_BYTES: u64 = 4 << 20;

#[derive(Debug, Default)]
struct Gauge {
    position: AtomicU64,
    cost: AtomicU64,
    is_stopped: AtomicBool,
}

/// Gives streams that fail once they have cost `limit` bytes, as stored or as decompressed.
#[derive(Debug)]
pub(crate) struct Meter {
    limit: u64,
    stored: Arc<Gauge>,
    decompressed: Arc<Gauge>,
}

impl Meter {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, stored: Arc::default(), decompressed: Arc::default() }
    }

    fn watch(&self, input: Box<dyn Input>, gauge: &Arc<Gauge>, seek_bytes: Option<u64>) -> Metered {
        Metered { input, gauge: Arc::clone(gauge), limit: self.limit, seek_bytes }
    }

    fn open(&self, blob: &Arc<Blob>) -> Result<Metered> {
        let reader = Reader::new(Arc::clone(blob), Arc::new(|| Ok(())))?;
        let seek_bytes = if blob.is_remote() { STORE_SEEK_BYTES } else { DISK_SEEK_BYTES };
        Ok(self.watch(Box::new(reader), &self.stored, Some(seek_bytes)))
    }

    pub(crate) fn stored(&self, blob: &Arc<Blob>) -> Result<Box<dyn Input>> {
        Ok(Box::new(self.open(blob)?))
    }

    pub(crate) fn stream(&self, blob: &Arc<Blob>) -> Result<(Box<dyn Input>, Option<Compression>)> {
        Ok(match stream::decompress(self.open(blob)?)? {
            (input, None) => (input, None),
            (input, kind) => (Box::new(self.watch(input, &self.decompressed, None)), kind),
        })
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.stored.is_stopped.load(Relaxed) || self.decompressed.is_stopped.load(Relaxed)
    }

    pub(super) fn cost(&self) -> u64 {
        self.stored.cost.load(Relaxed).max(self.decompressed.cost.load(Relaxed))
    }

    /// About how long the stream of a file of `file_bytes` is, if all is compressed as its start.
    pub(super) fn stream_bytes(&self, file_bytes: u64) -> u64 {
        match (self.stored.position.load(Relaxed), self.decompressed.position.load(Relaxed)) {
            (_, 0) => file_bytes,
            (stored, read) => {
                ((file_bytes as f64 / stored.max(1) as f64 * read as f64) as u64).max(read + 1)
            }
        }
    }
}

struct Metered {
    input: Box<dyn Input>,
    gauge: Arc<Gauge>,
    limit: u64,
    /// What a seek costs at most, if the input can seek.
    seek_bytes: Option<u64>,
}

impl Metered {
    fn check(&self) -> io::Result<()> {
        if self.gauge.cost.load(Relaxed) <= self.limit {
            return Ok(());
        }
        self.gauge.is_stopped.store(true, Relaxed);
        Err(io::Error::other("the scan was stopped"))
    }

    fn advance(&self, bytes: u64, cost: u64) {
        self.gauge.position.fetch_add(bytes, Relaxed);
        self.gauge.cost.fetch_add(cost, Relaxed);
    }
}

impl Read for Metered {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.check()?;
        self.input.read(bytes).inspect(|&len| self.advance(len as u64, len as u64))
    }
}

impl BufRead for Metered {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.check()?;
        self.input.fill_buf()
    }

    fn consume(&mut self, len: usize) {
        self.advance(len as u64, len as u64);
        self.input.consume(len);
    }
}

impl Input for Metered {
    fn skip(&mut self, bytes: u64) -> io::Result<u64> {
        match self.seek_bytes {
            Some(most) => self.input.skip(bytes).inspect(|&len| self.advance(len, len.min(most))),
            None => io::copy(&mut self.take(bytes), &mut io::sink()),
        }
    }
}
