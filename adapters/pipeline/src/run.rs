//! A run with no model: what `feedline run` does.

use std::fmt;
use std::io::Write;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use feedline_core::{Error, Result, State};
use feedline_formats::npy;
use feedline_loader::{Arrays, Batch, Batches, Checkpoints, Description, Stats, World};
use feedline_logs::{Format, Recorder};
use feedline_monitor::{Diagnosis, Input, Monitor};
use feedline_storage::file;

use crate::log::recorder;
use crate::record::CRC32;

/// How long a stopped rank stays. `mpirun` kills all ranks once one has ended, saved or not.
const GRACE: Duration = Duration::from_millis(500);
/// In a shorter run, the wait for the first batch is most of the time, and says nothing of the rest.
const MIN_STEPS_TO_DIAGNOSE: u64 = 10;

/// Streams one rank's batches to the end, and prints, dumps, logs and checkpoints them on the way.
///
/// ```
/// use feedline::{Config, Run, World};
///
/// # std::env::set_current_dir("../..").unwrap();
/// let batches = Config::new(["data/digits/train"])?.batch(64).open()?.epochs(2);
/// let summary = Run::new(batches, World::from_env()?).finish()?;
/// assert_eq!(summary.stats().samples(), 2880);
/// # Ok::<(), feedline::Error>(())
/// ```
#[must_use]
pub struct Run<'a> {
    batches: Batches<Arrays>,
    world: World,
    print: Option<Box<dyn Write + 'a>>,
    dump: Option<PathBuf>,
    log: Option<(PathBuf, Format)>,
    save: Option<Checkpoints>,
    save_every: Option<NonZeroU64>,
    monitor: Option<Monitor>,
}

impl<'a> Run<'a> {
    /// A run of these batches.
    pub fn new(batches: Batches<Arrays>, world: World) -> Self {
        Self {
            batches,
            world,
            print: None,
            dump: None,
            log: None,
            save: None,
            save_every: None,
            monitor: None,
        }
    }

    /// Writes a JSON line a step to `out`, with the keys and any checksums.
    pub fn print(self, out: impl Write + 'a) -> Self {
        Self { batches: self.batches.keys(), print: Some(Box::new(out)), ..self }
    }

    /// Writes each batch's arrays to `folder`, as `step-000007.npz`, or on several ranks as
    /// `step-000007.rank-1.npz`.
    pub fn dump(self, folder: impl Into<PathBuf>) -> Self {
        Self { dump: Some(folder.into()), ..self }
    }

    /// Records what is delivered in `folder`.
    pub fn log(self, folder: impl Into<PathBuf>, format: Format) -> Self {
        let batches = if format.needs_keys() { self.batches.keys() } else { self.batches };
        Self { batches, log: Some((folder.into(), format)), ..self }
    }

    /// Saves a checkpoint at the end or the stop, and at the start unless that is step 0.
    pub fn save(self, checkpoints: Checkpoints) -> Self {
        Self { save: Some(checkpoints), ..self }
    }

    /// Makes [`Run::save`] also save at each multiple of `steps`.
    pub fn save_every(self, steps: NonZeroU64) -> Self {
        Self { save_every: Some(steps), ..self }
    }

    /// Tells `monitor` of each finished step.
    pub fn monitor(self, monitor: Monitor) -> Self {
        Self { monitor: Some(monitor), ..self }
    }

    /// Runs to the last step.
    pub fn finish(mut self) -> Result<Summary> {
        let mut loader = self.batches.start(self.world.clone())?;
        let (run, probe) = (loader.describe(), loader.probe());
        let mut log = self.prepare(&run, &loader.state())?;
        self.monitor.iter_mut().for_each(|monitor| monitor.watch(probe.clone()));
        let (mut line, mut saved) = (Vec::new(), None);
        let checkpoints = self.save;
        let mut save = |state: &State, log: &mut Option<Recorder>| {
            // So that a resumed run's log has no hole.
            log.iter_mut().try_for_each(Recorder::flush)?;
            let place = Some((state.step(), state.is_stopped()));
            let new = std::mem::replace(&mut saved, place) != place;
            checkpoints.iter().filter(|_| new).try_for_each(|folder| folder.save(state))
        };
        if run.start > 0 {
            // Lanes that run ahead of a stop are replayed from here, not from step 0.
            save(&loader.state(), &mut log)?;
        }
        let last = loop {
            let unprinted = (self.print.is_some() && checkpoints.is_some()).then(|| loader.state());
            let Some(batch) = loader.next().transpose()? else { break loader.state() };
            if let Some(out) = &mut self.print {
                json_line(&batch, run.packed, &mut line);
                if let Err(error) = out.write_all(&line).and_then(|()| out.flush()) {
                    // A signal to the whole process group also ends the reader of the pipe.
                    let state = unprinted.filter(|_| loader.state().is_stopped());
                    break state.ok_or_else(|| Error::at("printing", error))?.stopped();
                }
            }
            if let Some(folder) = &self.dump {
                npy::write_npz(&batch, folder.join(dump_name(batch.step(), &self.world)))?;
            }
            log.iter_mut()
                .try_for_each(|log| log.record(batch.step(), batch.ids(), batch.keys()))?;
            self.monitor.iter_mut().try_for_each(|monitor| monitor.step(loader.step()))?;
            if self.save_every.is_some_and(|every| loader.step() % every == 0) {
                save(&loader.state(), &mut log)?;
            }
        };
        save(&last, &mut log)?;
        let (stats, diagnosis) = (probe.stats(), probe.usage().diagnose());
        self.monitor.into_iter().try_for_each(Monitor::finish)?;
        if self.world.ranks() > 1 && last.is_stopped() {
            std::thread::sleep(GRACE);
        }
        Ok(Summary { stats, diagnosis, run, step: last.step() })
    }

    /// Makes the outputs' folders, so that a wrong path, or a rank with other data, shows now
    /// and not at the end.
    fn prepare(&self, run: &Description, state: &State) -> Result<Option<Recorder>> {
        let checkpoints = self.save.as_ref();
        for folder in self.dump.as_deref().into_iter().chain(checkpoints.map(Checkpoints::folder)) {
            file::create_folder(folder)?;
        }
        if let Some(checkpoints) = checkpoints {
            checkpoints.start(state)?;
        }
        self.log.as_ref().map(|(folder, format)| recorder(folder, run, *format)).transpose()
    }
}

fn dump_name(step: u64, world: &World) -> String {
    match world.ranks() {
        1 => format!("step-{step:06}.npz"),
        _ => format!("step-{step:06}.rank-{}.npz", world.rank()),
    }
}

fn json_line(batch: &Batch<Arrays>, packed: bool, line: &mut Vec<u8>) {
    fn list<T>(
        line: &mut Vec<u8>,
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Vec<u8>, T),
    ) {
        line.push(b'[');
        for (at, item) in items.enumerate() {
            line.extend_from_slice(if at > 0 { b", " } else { b"" });
            write(line, item);
        }
        line.push(b']');
    }
    let number = |line: &mut Vec<u8>, number: u64| {
        line.extend_from_slice(itoa::Buffer::new().format(number).as_bytes())
    };
    let string = |line: &mut Vec<u8>, key: Option<&str>| {
        serde_json::to_writer(line, &key).expect("a vector takes any text")
    };

    line.clear();
    line.extend_from_slice(b"{\"step\": ");
    number(line, batch.step());
    line.extend_from_slice(b", \"keys\": ");
    let mut keys = batch.keys();
    list(line, (0..batch.rows()).map(|row| batch.row(row)), |line, samples| match packed {
        true => list(line, samples, |line, _| string(line, keys.next())),
        false => string(line, samples.last().and_then(|_| keys.next())),
    });
    let offsets = batch.piece_offsets();
    if offsets.iter().any(|&offset| offset > 0) {
        line.extend_from_slice(b", \"piece_offsets\": ");
        list(line, (0..batch.rows()).map(|row| &offsets[batch.row(row)]), |line, offsets| {
            list(line, offsets.iter().copied(), number);
        });
    }
    if let Some(Ok(checksums)) = batch.get(CRC32).map(|_| batch.array(CRC32)?.values::<u32>()) {
        line.extend_from_slice(b", \"crc32\": ");
        list(line, checksums.iter().zip(batch.mask()), |line, (&checksum, real)| match real {
            true => number(line, checksum.into()),
            false => line.extend_from_slice(b"null"),
        });
    }
    line.extend_from_slice(b"}\n");
}

impl fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("batches", &self.batches)
            .field("world", &self.world)
            .finish_non_exhaustive()
    }
}

/// How a [`Run`] went. It displays as the throughput, what was dropped, the tokens, and what the loop waited for.
#[derive(Clone, Debug)]
pub struct Summary {
    stats: Stats,
    diagnosis: Diagnosis,
    run: Description,
    step: u64,
}

impl Summary {
    /// The step that the run ended before, which is also the number of finished steps.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The loader's counters at the end.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stats = &self.stats;
        let (steps, samples, seconds) =
            (stats.steps(), stats.samples(), stats.elapsed().as_secs_f64());
        let sizes = self
            .run
            .sources
            .iter()
            .map(|one| one.share * one.info.bytes() as f64 / one.info.samples() as f64);
        let rate = samples as f64 / seconds;
        let plural = |count: u64| if count == 1 { "" } else { "s" };
        write!(f, "{steps} step{}, {samples} sample{}", plural(steps), plural(samples))?;
        write!(f, " in {seconds:.3} s: {rate:.0} samples/s")?;
        write!(f, ", about {:.0} MB/s of stored data", rate * sizes.sum::<f64>() / 1e6)?;
        let counts = [
            (stats.filtered(), "filtered out"),
            (stats.skipped(), "skipped"),
            (stats.split(), "split"),
            (stats.truncated(), "truncated"),
        ];
        for (count, what) in counts.into_iter().filter(|&(count, _)| count > 0) {
            write!(f, "; {count} {what}")?;
        }
        if let Some(padding) = stats.padding() {
            let all: u64 = stats.tokens().map(|(_, tokens)| tokens).sum();
            write!(f, "\n{all} tokens, {:.2}% padding", 100.0 * padding)?;
            for (at, (name, tokens)) in stats.tokens().enumerate() {
                let (lead, share) =
                    (if at == 0 { ":" } else { "," }, 100.0 * tokens as f64 / all.max(1) as f64);
                name.iter()
                    .try_for_each(|name| write!(f, "{lead} {tokens} from {name} ({share:.1}%)"))?;
            }
        }
        if steps >= MIN_STEPS_TO_DIAGNOSE { write!(f, "\n{}", self.diagnosis) } else { Ok(()) }
    }
}
