use feedline_core::{Error, Fingerprint, Result};

use super::{Info, Request, Source};

/// Samples held in a vector, and cloned when read.
#[derive(Clone, Debug)]
pub struct Memory<T> {
    samples: Vec<T>,
    fingerprint: Fingerprint,
}

impl<T> Memory<T> {
    /// A source of these samples. A checkpoint knows them by their number alone.
    pub fn new(samples: Vec<T>) -> Self {
        Self { samples, fingerprint: Fingerprint::new() }
    }

    /// Describes the contents, so that a checkpoint is refused on as many other samples.
    #[must_use]
    pub fn with_fingerprint(self, fingerprint: Fingerprint) -> Self {
        Self { fingerprint, ..self }
    }
}

impl<T: Clone + Send + Sync + 'static> Source for Memory<T> {
    type Sample = T;

    fn info(&self) -> Info {
        Info::new(self.samples.len() as u64, self.fingerprint)
    }

    fn read(&self, request: &mut Request<'_>, out: &mut Vec<T>) -> Result<()> {
        for &index in request.indices() {
            let sample = self.samples.get(index as usize);
            out.push(
                sample.ok_or_else(|| Error::new(format!("there is no sample {index}")))?.clone(),
            );
        }
        Ok(())
    }
}
