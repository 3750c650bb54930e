//! Writes a run as the lines that Energon's main process logs.
//!
//! Extra fields carry what the native log does:
//!
//! | Field | Line | Value |
//! | --- | --- | --- |
//! | `feedline_version` | The first | The native log's version. A newer one is refused. |
//! | `feedline` | The first | The run, as an object with the fields of `native.rs`. A row range has `start` and `end`; a source has `name`, `samples`, `weight` and `parts`. |
//! | `feedline_details` | The first, in version 2 | An object with `pieces` and `phases` |
//! | `feedline_ids` | Each step | The step's words |

use alloc::format;
use alloc::vec::Vec;

use super::native::{to_words, version_of};
use super::{Header, MAX_RECORD_BYTES};
use crate::{Error, Result, SampleId};

/// Turns a run and its steps into the lines of an Energon debug log.
///
/// Energon's own reader looks for `"t": "..."` with that very space, so the start of each line is
/// spelled out here. Fields that it ignores carry all that the native log does.
#[derive(Debug)]
pub struct EnergonEncoder {
    rank: u32,
}

impl EnergonEncoder {
    /// Appends the first line of a log to `out`.
    pub fn start(run: &Header, out: &mut Vec<u8>) -> Result<Self> {
        let config =
            format!(r#"{{"map_fn_config":{{"_path":"feedline","training":{}}}}}"#, run.training);
        let version = version_of(run);
        let details = serde_json::to_string(&run.details).map_err(Error::new)?;
        let details =
            if version > 1 { format!(", \"feedline_details\": {details}") } else { "".into() };
        let (rank, run) = (run.rank, serde_json::to_string(run).map_err(Error::new)?);
        let line = format!(
            "{{\"t\": \"SavableLoader.__init__\", \"r\": {rank}, \"w\": null, \"id\": 0, \
             \"config\": {config}, \"feedline_version\": {version}, \"feedline\": {run}{details}}}\n"
        );
        push_line(&line, out).map(|()| Self { rank })
    }

    /// Appends to `out` the samples that were delivered at `step`, and their keys.
    pub fn step(
        &mut self,
        step: u64,
        samples: &[SampleId],
        keys: impl IntoIterator<Item = impl AsRef<str>>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut words = Vec::new();
        to_words(step, samples, &mut words)?;
        let keys: Vec<_> = keys.into_iter().collect();
        let keys: Vec<&str> = keys.iter().map(AsRef::as_ref).collect();
        if keys.len() != samples.len() {
            let message =
                format!("step {step} has {} samples and {} keys", samples.len(), keys.len());
            return Err(Error::new(message).cure("Energon's format needs each sample's key"));
        }
        let (rank, keys) = (self.rank, serde_json::to_string(&keys).map_err(Error::new)?);
        let line = format!(
            "{{\"t\": \"SavableDataLoader.yield\", \"r\": {rank}, \"w\": null, \"id\": 0, \
             \"iter_id\": 0, \"worker_id\": 0, \"worker_idx\": {step}, \"idx\": {step}, \
             \"iter_idx\": {step}, \"global_idx\": {step}, \"keys\": {keys}, \
             \"feedline_ids\": {words:?}}}\n"
        );
        push_line(&line, out)
    }
}

fn push_line(line: &str, out: &mut Vec<u8>) -> Result<()> {
    if line.len() > MAX_RECORD_BYTES {
        return Err(Error::new(format!("a line is over {} MiB", MAX_RECORD_BYTES >> 20)));
    }
    out.extend_from_slice(line.as_bytes());
    Ok(())
}
