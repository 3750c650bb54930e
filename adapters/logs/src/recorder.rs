mod ranks;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use feedline_core::log::{EnergonEncoder, Header, NativeEncoder};
use feedline_core::{Error, Result, SampleId};

use crate::EXTENSIONS;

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
    ///
    /// It fails if another rank of the job has started a log there with other data or settings.
    pub fn create(dir: impl AsRef<Path>, run: &Header, format: Format) -> Result<Self> {
        let dir = dir.as_ref();
        let mut buffer = Vec::new();
        let (encoder, extension) = match format {
            Format::Native => (Encoder::Native(NativeEncoder::start(run, &mut buffer)?), "feedlog"),
            Format::Energon => {
                (Encoder::Energon(EnergonEncoder::start(run, &mut buffer)?), "jsonl")
            }
        };
        feedline_storage::file::create_folder(dir)?;
        let (rank, mut attempt) = (run.process().rank, 0u64);
        let (path, file) = loop {
            let named = |end| dir.join(format!("rank-{rank:05}-{attempt:04}.{end}"));
            // No number is reused: readers order runs by it, and treat `x.gz` as a copy of `x`.
            if !EXTENSIONS.iter().any(|end| named(*end).exists()) {
                let path = named(extension);
                match File::create_new(&path) {
                    Ok(file) => break (path, file),
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                    Err(error) => return Err(Error::at(path.display(), error)),
                }
            }
            attempt += 1;
        };
        let mut recorder = Self { path, file, encoder, buffer };
        // Writing comes first, so that of two ranks that start at once, at least one sees the other.
        recorder.flush()?;
        if let Err(error) = ranks::compare(dir, run) {
            // Otherwise this rank's next attempt would look like part of a later job.
            let _ = fs::remove_file(&recorder.path);
            return Err(error);
        }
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
    ///
    /// What a full disk refuses stays buffered, so a later call that succeeds leaves the log whole.
    pub fn flush(&mut self) -> Result<()> {
        drain(&mut self.buffer, &mut self.file)
            .map_err(|error| Error::at(self.path.display(), error))
    }
}

/// Unlike `write_all`, it leaves in `buffer` exactly what was not written.
fn drain(buffer: &mut Vec<u8>, out: &mut impl Write) -> io::Result<()> {
    while !buffer.is_empty() {
        match out.write(buffer) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => drop(buffer.drain(..written)),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // A drop cannot report, and a reader treats a short log as torn.
        let _ = self.flush();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_runs_out_of_room_keeps_the_rest() {
        let (mut buffer, mut disk) = (b"abcde".to_vec(), [0; 3]);
        assert!(drain(&mut buffer, &mut &mut disk[..]).is_err());
        assert_eq!((&disk, &buffer[..]), (b"abc", &b"de"[..]));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_full_disk_is_an_error_that_names_the_log_and_loses_no_step() {
        let dir = tempfile::tempdir().unwrap();
        let mut recorder = Recorder::create(&dir, &Header::new(1), Format::Native).unwrap();
        let full = File::options().write(true).open("/dev/full").unwrap();
        let own = std::mem::replace(&mut recorder.file, full);
        recorder.record(0, &[SampleId::default()], [""; 0]).unwrap();
        let error = recorder.flush().unwrap_err().to_string();
        assert!(error.contains("rank-00000-0000.feedlog: No space left"), "{error}");
        recorder.file = own;
        recorder.flush().unwrap();
        let log = crate::Reader::new([dir.path()]).read().unwrap();
        assert_eq!(log.audit(None).unwrap().deliveries, 1);
    }
}
