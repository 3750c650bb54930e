//! Writes a run as the lines that Energon's main process logs.

use alloc::format;
use alloc::vec::Vec;

use serde_json::json;

use super::Run;
use super::native::to_words;
use crate::{Error, Result, SampleId};

/// Turns a run and its steps into the lines of an Energon debug log.
///
/// Energon's own reader looks for `"t": "..."` with that very space, so the start of each line is
/// spelled out here. Two fields that it ignores carry all that the native log does.
#[derive(Debug)]
pub struct EnergonEncoder {
    rank: u32,
}

impl EnergonEncoder {
    /// Appends the first line of a log to `out`.
    pub fn start(run: &Run, out: &mut Vec<u8>) -> Result<Self> {
        let config = json!({"map_fn_config": {"training": run.training, "_path": "feedline"}});
        let (rank, run) = (run.rank, serde_json::to_string(run).map_err(Error::new)?);
        let line = format!(
            "{{\"t\": \"SavableLoader.__init__\", \"r\": {rank}, \"w\": null, \"id\": 0, \
             \"config\": {config}, \"feedline\": {run}}}\n"
        );
        out.extend_from_slice(line.as_bytes());
        Ok(Self { rank })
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
        to_words(samples, &mut words)?;
        let keys: Vec<_> = keys.into_iter().collect();
        let keys: Vec<&str> = keys.iter().map(AsRef::as_ref).collect();
        let (rank, keys) = (self.rank, serde_json::to_string(&keys).map_err(Error::new)?);
        let line = format!(
            "{{\"t\": \"SavableDataLoader.yield\", \"r\": {rank}, \"w\": null, \"id\": 0, \
             \"iter_id\": 0, \"worker_id\": 0, \"worker_idx\": {step}, \"idx\": {step}, \
             \"iter_idx\": {step}, \"global_idx\": {step}, \"keys\": {keys}, \
             \"feedline_ids\": {words:?}}}\n"
        );
        out.extend_from_slice(line.as_bytes());
        Ok(())
    }
}
