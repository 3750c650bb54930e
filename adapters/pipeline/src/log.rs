//! The log of a loader's run.

use std::path::Path;

use feedline_core::Result;
use feedline_loader::{Description, PhaseDescription, SourceDescription};
use feedline_logs::{Format, Header, PhaseInfo, Recorder, SourceInfo};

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
    // A later phase may add a source, and the job's logs must still be those of one order.
    let first =
        run.sources.iter().zip(&run.phases[0].sources).filter(|(_, it)| it.share > 0.0 || run.eval);
    let mut shuffles: Vec<&str> = first.map(|(source, _)| source.shuffle.name()).collect();
    shuffles.sort_unstable();
    shuffles.dedup();
    let mut header = Header::new(run.timeline.batch(run.start) as u64)
        .rank(run.world.rank() as u32, run.world.ranks() as u32)
        .rows(run.rows.iter().map(|rows| rows.start as u64..rows.end as u64))
        .first_step(run.start)
        .seed(run.seed)
        .shuffle(shuffles.join(" and "))
        .fingerprint(run.fingerprint)
        .training(!run.eval)
        .pieces(run.pieces)
        .filtered(run.sources.iter().any(|source| source.selective));
    if run.phases.len() > 1 || run.phases[0].skip > 0 {
        header = header.phases(run.phases.iter().map(|phase| phase_info(run, phase)));
    }
    for number in 0..=run.sources.last().map_or(0, |source| source.number) {
        header = header.source(match run.sources.iter().position(|it| it.number == number) {
            Some(at) => {
                let SourceDescription { name, info, .. } = &run.sources[at];
                let shares = run.phases.iter().map(|phase| phase.sources[at].share);
                SourceInfo::new(name.clone().unwrap_or_default(), info.samples())
                    .weight(shares.fold(0.0, f64::max))
                    .parts(info.parts().iter().cloned())
            }
            None => SourceInfo::new("", 0).weight(0.0),
        });
    }
    Recorder::create(folder, &header, format)
}

fn phase_info(run: &Description, phase: &PhaseDescription) -> PhaseInfo {
    let shares = run.sources.iter().zip(&phase.sources).map(|(it, own)| (it.number, own.share));
    PhaseInfo {
        from_step: phase.from_step,
        batch: phase.batch as u64,
        skip: phase.skip,
        shares: shares.filter(|&(_, share)| share > 0.0).collect(),
    }
}
