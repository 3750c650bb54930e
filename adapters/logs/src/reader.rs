use std::fmt;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::{fs, thread};

use feedline_core::log::Keys;
use feedline_core::{Error, Result};

use crate::loaders::{self, Loader};
use crate::log::Log;
use crate::scan::{Owner, Scanned, Shared, scan};
use crate::spool::Spool;
use crate::timeline::Timeline;

/// Each thread holds the keys that it has seen, so more would cost memory.
const MAX_THREADS: usize = 4;

type Choose<'a> = Box<dyn FnMut(&[&Loader]) -> Result<u64> + 'a>;

/// Reads the logs of one loader from files and folders.
pub struct Reader<'a> {
    paths: Vec<PathBuf>,
    modalities: Vec<String>,
    loader: Option<u64>,
    loading_order: bool,
    choose: Option<Choose<'a>>,
    progress: Box<dyn Fn(u64, u64) + Sync + 'a>,
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("paths", &self.paths).finish_non_exhaustive()
    }
}

impl<'a> Reader<'a> {
    /// A folder stands for its `.feedlog` and `.jsonl` files, gzipped or not, in name order.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            paths: paths.into_iter().map(Into::into).collect(),
            modalities: vec!["train".into()],
            loader: None,
            loading_order: false,
            choose: None,
            progress: Box::new(|_, _| {}),
        }
    }

    /// The kinds of loader to pick from: `train` (the default), `val` or both.
    #[must_use]
    pub fn modalities(self, modalities: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { modalities: modalities.into_iter().map(Into::into).collect(), ..self }
    }

    /// Picks the loader with this [`Loader::id`], whatever its modality.
    #[must_use]
    pub fn loader(self, id: impl Into<Option<u64>>) -> Self {
        Self { loader: id.into(), ..self }
    }

    /// Takes the order in which Energon's workers read from disk, in place of batches.
    #[must_use]
    pub fn loading_order(self, loading_order: bool) -> Self {
        Self { loading_order, ..self }
    }

    /// Asks `choose` for an id when several loaders fit. Without it, that is an error.
    #[must_use]
    pub fn choose(self, choose: impl FnMut(&[&Loader]) -> Result<u64> + 'a) -> Self {
        Self { choose: Some(Box::new(choose)), ..self }
    }

    /// Calls `progress` with the bytes read so far and the bytes in all.
    #[must_use]
    pub fn progress(self, progress: impl Fn(u64, u64) + Sync + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Reads every file once, and picks the loader.
    pub fn read(mut self) -> Result<Log> {
        let paths = self.paths.iter().map(|path| list(path)).collect::<Result<Vec<_>>>()?.concat();
        let mut notes = Vec::new();
        if !self.loading_order {
            let (files, keys, spool) = self.scan_all(&paths, false)?;
            let loaders = loaders::find(&files);
            if let Some(loader) = self.pick(&loaders, &mut notes)?.cloned() {
                let timeline = Timeline::new(&files, &paths, &loader);
                if timeline.has_keys() && !keys.is_empty() {
                    return Ok(Log::new(files, keys, spool, timeline, loaders, loader, notes));
                }
                if !matches!(loader.files[0].1, Owner::Energon(_)) {
                    return Err(self.no_samples());
                }
            }
            notes.push("The logs hold no batch with keys.".into());
        }
        let (files, keys, spool) = self.scan_all(&paths, true)?;
        if keys.is_empty() {
            return Err(self.no_samples());
        }
        notes.push("This is the order of reading from disk, by every loader: a step is one sample of a worker, before any shuffle buffer.".into());
        let loader = Loader::of_disk(&files);
        let timeline = Timeline::new(&files, &paths, &loader);
        Ok(Log::new(files, keys, spool, timeline, Vec::new(), loader, notes))
    }

    fn names(&self) -> String {
        let names: Vec<_> =
            self.paths.iter().take(3).map(|path| path.display().to_string()).collect();
        names.join(", ") + if self.paths.len() > 3 { ", ..." } else { "" }
    }

    fn no_samples(&self) -> Error {
        let error = Error::new(format!("{}: no delivered sample is logged", self.names()));
        if self.loading_order {
            return error.cure("only Energon logs a loading order, at worker_log_level 2 or more");
        }
        error
    }

    fn pick<'l>(
        &mut self,
        loaders: &'l [Loader],
        notes: &mut Vec<String>,
    ) -> Result<Option<&'l Loader>> {
        let all = || loaders.iter();
        let mut fitting: Vec<_> = all()
            .filter(|loader| self.modalities.iter().any(|name| name == loader.modality()))
            .collect();
        if fitting.is_empty() {
            fitting = all().filter(|loader| loader.modality() == "unknown").collect();
        }
        let names = self.names();
        let refusal = |why: &str| {
            let list: String = all().map(|loader| format!("\n  {loader}")).collect();
            Error::new(format!("{names}: {why}; the loaders are:{list}"))
                .cure("pick one with --loader ID")
        };
        let id = match (self.loader, &fitting[..], loaders) {
            (_, _, []) => return Ok(None),
            (Some(id), ..) => id,
            (_, [only], _) => only.id(),
            (_, [], [only]) if self.modalities == ["train"] => {
                notes.push("No loader trains, so the one that evaluates is read.".into());
                only.id()
            }
            (_, [], _) => {
                return Err(refusal(&format!("no loader is for {}", self.modalities.join(" or "))));
            }
            _ => self.choose.as_mut().ok_or_else(|| refusal("several loaders fit"))?(&fitting)?,
        };
        all()
            .find(|loader| loader.id() == id)
            .map(Some)
            .ok_or_else(|| refusal(&format!("no loader has id {id}")))
    }

    fn scan_all(
        &self,
        paths: &[PathBuf],
        loading_order: bool,
    ) -> Result<(Vec<Scanned>, Keys, Spool)> {
        let total =
            paths.iter().filter_map(|path| fs::metadata(path).ok()).map(|file| file.len()).sum();
        let (done, next, progress) = (AtomicU64::new(0), AtomicUsize::new(0), &self.progress);
        let on_bytes = &|count| progress(done.fetch_add(count, Relaxed) + count, total);
        let shared = Shared { spool: Spool::new(), loading_order, on_bytes };
        let work = |thread| {
            let mut known = Keys::new();
            let places = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            let scanned = places.map_while(|place| {
                Some((place, scan(paths.get(place)?, &shared, thread, &mut known)))
            });
            // Files are taken in order, so the first damaged one is always reached.
            let stop = |(_, file): &(usize, Result<Scanned>)| {
                if file.is_err() {
                    next.fetch_max(paths.len(), Relaxed);
                }
            };
            (scanned.inspect(stop).collect::<Vec<_>>(), known)
        };
        let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        let parts = thread::scope(|scope| {
            let workers: Vec<_> = (0..threads.min(paths.len()))
                .map(|thread| scope.spawn(move || work(thread)))
                .collect();
            workers.into_iter().map(|worker| worker.join()).collect::<Vec<_>>()
        });
        let (mut files, mut keys) = (Vec::new(), Vec::new());
        for part in parts {
            let (scanned, known) =
                part.map_err(|_| Error::new("a thread that read the logs panicked"))?;
            files.extend(scanned);
            keys.push(known);
        }
        files.sort_by_key(|(place, _)| *place);
        let files = files.into_iter().map(|(_, file)| file).collect::<Result<_>>()?;
        let ((keys, numbers), mut spool) = (Keys::merge(keys), shared.spool);
        spool.numbers = numbers;
        Ok((files, keys, spool))
    }
}

fn list(path: &Path) -> Result<Vec<PathBuf>> {
    let failed = |error| Error::at(path.display(), error);
    if !fs::metadata(path).map_err(failed)?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut paths = Vec::new();
    for entry in fs::read_dir(path).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let unzipped = name.strip_suffix(".gz").unwrap_or(&name);
        // `gzip -k` leaves both, and the same rank twice would look like overlap.
        let twin = unzipped != name && path.join(unzipped).exists();
        if [".jsonl", ".feedlog"].iter().any(|end| unzipped.ends_with(end))
            && !name.starts_with('.')
            && !twin
        {
            paths.push(entry.path());
        }
    }
    if paths.is_empty() {
        return Err(Error::new("the folder has no .feedlog or .jsonl file").context(path.display()));
    }
    paths.sort();
    Ok(paths)
}
