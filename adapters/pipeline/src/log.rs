//! The log of a loader's run.

use std::path::Path;

use feedline_core::Result;
use feedline_loader::Description;
use feedline_logs::{Format, Header, Recorder, SourceInfo};

/// Starts a log in `folder` of the run that a loader describes, for `feedline audit` to read.
///
/// ```
/// use feedline::logs::Format;
/// use feedline::{Memory, Pipeline, World};
///
/// # let folder = tempfile::tempdir().unwrap();
/// let loader = Pipeline::new(Memory::new(vec![0; 100])).batch(8).steps(50).start(World::single())?;
/// let mut log = feedline::recorder(folder.path(), &loader.describe(), Format::Native)?;
/// for batch in loader {
///     let batch = batch?;
///     log.record(batch.step(), batch.ids(), batch.keys())?;
/// }
/// log.flush()?;
/// # Ok::<(), feedline::Error>(())
/// ```
pub fn recorder(folder: impl AsRef<Path>, run: &Description, format: Format) -> Result<Recorder> {
    let mut shuffles: Vec<&str> = run.sources.iter().map(|source| source.shuffle.name()).collect();
    shuffles.sort_unstable();
    shuffles.dedup();
    let mut header = Header::new(run.layout.batch() as u64)
        .rank(run.world.rank() as u32, run.world.ranks() as u32)
        .rows(run.rows.iter().map(|rows| rows.start as u64..rows.end as u64))
        .first_step(run.start)
        .seed(run.seed)
        .shuffle(shuffles.join(" and "))
        .fingerprint(run.fingerprint)
        .training(!run.eval)
        .pieces(run.splits)
        .filtered(run.sources.iter().any(|source| source.selective));
    for number in 0..=run.sources.last().map_or(0, |source| source.number) {
        header = header.source(match run.sources.iter().find(|source| source.number == number) {
            Some(source) => {
                SourceInfo::new(source.name.clone().unwrap_or_default(), source.info.samples())
                    .weight(source.share)
                    .parts(source.info.parts().iter().cloned())
            }
            None => SourceInfo::new("", 0).weight(0.0),
        });
    }
    Recorder::create(folder, &header, format)
}
