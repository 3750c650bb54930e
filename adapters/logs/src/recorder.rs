use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use feedline_core::log::{EnergonEncoder, NativeEncoder, Run};
use feedline_core::{Error, Result, SampleId};

/// Steps are written once this many bytes wait.
const BUFFER_BYTES: usize = 64 << 10;

/// The kind of log that a [`Recorder`] writes. It parses from `native` or `energon`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Checksummed frames of sample ids: small, and cheap enough to leave on.
    #[default]
    Native,
    /// Energon's JSON lines, which its `analyze-debug` can draw.
    Energon,
}

impl Format {
    /// Whether [`Recorder::record`] looks at its `keys`.
    pub fn needs_keys(self) -> bool {
        self == Self::Energon
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "native" => Ok(Self::Native),
            "energon" => Ok(Self::Energon),
            _ => Err(Error::new(format!("`{name}` is not a log format: use native or energon"))),
        }
    }
}

#[derive(Debug)]
enum Encoder {
    Native(NativeEncoder),
    Energon(EnergonEncoder),
}

/// Writes what one rank delivers to a new file of a log folder.
///
/// Dropping it writes what is still buffered; call [`Recorder::flush`] to learn of a failure.
#[derive(Debug)]
pub struct Recorder {
    path: PathBuf,
    file: File,
    encoder: Encoder,
    buffer: Vec<u8>,
}

impl Recorder {
    /// Starts a log in `dir`, which is made if need be. No earlier log is overwritten.
    pub fn create(dir: impl AsRef<Path>, run: &Run, format: Format) -> Result<Self> {
        let dir = dir.as_ref();
        let mut buffer = Vec::new();
        let (encoder, extension) = match format {
            Format::Native => (Encoder::Native(NativeEncoder::start(run, &mut buffer)?), "feedlog"),
            Format::Energon => {
                (Encoder::Energon(EnergonEncoder::start(run, &mut buffer)?), "jsonl")
            }
        };
        fs::create_dir_all(dir).map_err(|error| Error::at(dir.display(), error))?;
        let (rank, mut attempt) = (run.writer().rank, 0u64);
        let (path, file) = loop {
            let path = dir.join(format!("rank-{rank:05}-{attempt:04}.{extension}"));
            match File::create_new(&path) {
                Ok(file) => break (path, file),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
                Err(error) => return Err(Error::at(path.display(), error)),
            }
        };
        let mut recorder = Self { path, file, encoder, buffer };
        recorder.flush()?;
        Ok(recorder)
    }

    /// The file being written.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Records the samples of `step`, without padding.
    ///
    /// `keys` names them in the same order. It is read only if [`Format::needs_keys`], so a lazy
    /// iterator costs nothing otherwise, and `[""; 0]` will do.
    pub fn record(
        &mut self,
        step: u64,
        samples: &[SampleId],
        keys: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<()> {
        match &mut self.encoder {
            Encoder::Native(encoder) => encoder.step(step, samples, &mut self.buffer),
            Encoder::Energon(encoder) => encoder.step(step, samples, keys, &mut self.buffer),
        }
        .map_err(|error| error.context(self.path.display()))?;
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    /// Hands every recorded step to the operating system, so that it survives `kill -9`.
    /// Call it before each checkpoint, and a resumed run's log has no hole.
    pub fn flush(&mut self) -> Result<()> {
        let written = self.file.write_all(&self.buffer);
        self.buffer.clear();
        written.map_err(|error| Error::at(self.path.display(), error))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // A drop cannot report, and a reader treats a short log as torn.
        let _ = self.flush();
    }
}
