use std::collections::HashSet;
use std::num::NonZero;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, thread};

use feedline_core::log::Keys;
use feedline_core::{Error, Result};
use feedline_loader::parallel_map;

use crate::EXTENSIONS;
use crate::loaders::{self, LoggedLoader, Modality};
use crate::log::Log;
use crate::scan::{Limit, Owner, Scanned, Shared, Tally, scan};
use crate::spool::Spool;
use crate::timeline::Timeline;

/// Each thread holds the keys that it has seen, so more would cost memory.
const MAX_THREADS: usize = 4;
/// The bytes of keys that an audit can take within 2 GB, with all that it keeps for each key.
const KEY_MEMORY: usize = 320 << 20;

type Choose<'a> = Box<dyn FnMut(&[&LoggedLoader]) -> Result<u64> + 'a>;

/// Reads the logs of one loader from files and folders.
#[derive(derive_more::Debug)]
#[debug("Reader {{ paths: {paths:?}, .. }}")]
pub struct Reader<'a> {
    paths: Vec<PathBuf>,
    modalities: Vec<Modality>,
    loader: Option<u64>,
    loading_order: bool,
    key_memory: usize,
    choose: Option<Choose<'a>>,
    progress: Box<dyn Fn(u64, u64) + Sync + 'a>,
}

impl<'a> Reader<'a> {
    /// A folder stands for its `.feedlog` and `.jsonl` files, gzipped or not, in name order.
    /// A file that is named twice is read once.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            paths: paths.into_iter().map(Into::into).collect(),
            modalities: vec![Modality::Train],
            loader: None,
            loading_order: false,
            key_memory: KEY_MEMORY,
            choose: None,
            progress: Box::new(|_, _| {}),
        }
    }

    /// The kinds of loader to pick from. The default is [`Modality::Train`].
    #[must_use]
    pub fn modalities(self, modalities: impl IntoIterator<Item = Modality>) -> Self {
        Self { modalities: modalities.into_iter().collect(), ..self }
    }

    /// Picks the loader with this [`LoggedLoader::id`], whatever its modality.
    #[must_use]
    pub fn loader(self, id: impl Into<Option<u64>>) -> Self {
        Self { loader: id.into(), ..self }
    }

    /// Takes the order in which Energon's workers read from disk, in place of batches.
    #[must_use]
    pub fn loading_order(self, loading_order: bool) -> Self {
        Self { loading_order, ..self }
    }

    /// The most bytes that the distinct keys may take, and the most deliveries that are kept in a
    /// temporary file. The default is 320 Mi, or about 8 million short keys. Of logs with more, only
    /// a sample of the keys is read, and [`Verdict::key_sampling`](crate::Verdict) says how sparse.
    #[must_use]
    pub fn key_memory(self, key_memory: usize) -> Self {
        Self { key_memory, ..self }
    }

    /// Asks `choose` for an id when several loaders fit. Without it, that is an error.
    #[must_use]
    pub fn choose(self, choose: impl FnMut(&[&LoggedLoader]) -> Result<u64> + 'a) -> Self {
        Self { choose: Some(Box::new(choose)), ..self }
    }

    /// Calls `progress` with the bytes read so far and the bytes in all.
    #[must_use]
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Sync + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Reads every file once, and picks the loader.
    pub fn read(mut self) -> Result<Log> {
        let paths = self.paths.iter().map(|path| list(path)).collect::<Result<Vec<_>>>()?.concat();
        let (paths, mut notes) = (without_duplicates(paths), Vec::new());
        if !self.loading_order {
            let (files, keys, spool) = self.scan_all(&paths, false)?;
            let loaders = loaders::find(&files);
            if let Some(loader) = self.pick(&loaders, &mut notes)?.cloned() {
                if loaders.len() > 1 {
                    notes.push(format!("Of {} loaders, this is {loader}.", loaders.len()));
                }
                let timeline = Timeline::new(&files, &paths, &loader);
                if timeline.has_keys() && !keys.is_empty() {
                    return Ok(Log::new(files, keys, spool, timeline, loader, notes));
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
        let loader = LoggedLoader::of_disk(&files);
        let timeline = Timeline::new(&files, &paths, &loader);
        Ok(Log::new(files, keys, spool, timeline, loader, notes))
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
        loaders: &'l [LoggedLoader],
        notes: &mut Vec<String>,
    ) -> Result<Option<&'l LoggedLoader>> {
        let all = || loaders.iter();
        let mut fitting: Vec<_> =
            all().filter(|loader| self.modalities.contains(&loader.modality())).collect();
        if fitting.is_empty() {
            fitting = all().filter(|loader| loader.modality() == Modality::Unknown).collect();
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
            (_, [], [only]) if self.modalities == [Modality::Train] => {
                notes.push("No loader trains, so the one that evaluates is read.".into());
                only.id()
            }
            (_, [], _) => {
                let wanted: Vec<_> = self.modalities.iter().map(Modality::to_string).collect();
                return Err(refusal(&format!("no loader is for {}", wanted.join(" or "))));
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
        let size = |path: &PathBuf| fs::metadata(path).map_or(0, |file| file.len());
        let sizes: Vec<u64> = paths.iter().map(size).collect();
        let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        let shares: Vec<_> = share_out(&sizes, threads).into_iter().enumerate().collect();
        let key_bytes = (self.key_memory / shares.len().max(1)).max(1 << 12);
        let (limit, mut halvings) = (Limit { key_bytes, deliveries: key_bytes as u64 }, 0);
        loop {
            let (done, total, progress) = (AtomicU64::new(0), sizes.iter().sum(), &self.progress);
            let on_bytes = &|count| progress(done.fetch_add(count, Relaxed) + count, total);
            let shared = Shared { spool: Spool::new(halvings), loading_order, on_bytes, limit };
            let parts = parallel_map(&shares, threads, |(thread, share)| {
                let (mut tally, mut files) = (Tally::new(*thread), Vec::new());
                for path in &paths[share.clone()] {
                    files.push(scan(path, &shared, &mut tally)?);
                    if tally.exceeds(limit) {
                        // The rest of the files will hold as much for each byte.
                        let all: u64 = sizes[share.clone()].iter().sum();
                        return Ok(Err(all
                            .div_ceil(tally.bytes.max(1))
                            .max(2)
                            .next_power_of_two()
                            .ilog2()));
                    }
                }
                Ok(Ok((files, tally.known)))
            })?;
            if let Some(more) = parts.iter().filter_map(|part| part.as_ref().err()).max() {
                halvings += more;
                if halvings > 32 {
                    return Err(Error::new(format!("{}: the logs are too large", self.names())));
                }
                continue;
            }
            let (files, keys): (Vec<_>, Vec<_>) = parts.into_iter().flatten().unzip();
            let ((keys, numbers), mut spool) = (Keys::merge(keys), shared.spool);
            spool.numbers = numbers;
            return Ok((files.into_iter().flatten().collect(), keys, spool));
        }
    }
}

/// Cuts the files into stretches of about equal size, one for each thread. Keys then get the same
/// numbers whatever the threads do, and so does the audit's sample of them.
fn share_out(sizes: &[u64], threads: usize) -> Vec<Range<usize>> {
    let (total, mut before) = (sizes.iter().sum::<u64>(), 0);
    let thread_of = |&size: &u64| {
        before += size;
        (before - size / 2).saturating_sub(1) / total.div_ceil(threads as u64).max(1)
    };
    let (owners, mut end) = (sizes.iter().map(thread_of).collect::<Vec<_>>(), 0);
    let stretch = |files: &[u64]| {
        end += files.len();
        end - files.len()..end
    };
    owners.chunk_by(|a, b| a == b).map(stretch).collect()
}

/// Leaves out a file's second mention, and the twin that `gzip -k` leaves: either would look like
/// two ranks that overlap.
fn without_duplicates(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let mut named = HashSet::new();
    paths.retain(|path| named.insert(real(path)));
    paths.retain(|path| {
        path.extension().is_none_or(|end| end != "gz")
            || !named.contains(&real(&path.with_extension("")))
    });
    paths
}

fn list(path: &Path) -> Result<Vec<PathBuf>> {
    let failed = |error| Error::at(path.display(), error);
    if !fs::metadata(feedline_storage::file::local(path)?).map_err(failed)?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut paths = Vec::new();
    for entry in fs::read_dir(path).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let ends_in = |end: &&str| name.strip_suffix(end).is_some_and(|stem| stem.ends_with('.'));
        if EXTENSIONS.iter().any(ends_in) && !name.starts_with('.') {
            paths.push(entry.path());
        }
    }
    if paths.is_empty() {
        return Err(Error::new("the folder has no .feedlog or .jsonl file").context(path.display()));
    }
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_shared_out_in_order_by_their_size() {
        assert_eq!(share_out(&[5; 8], 4), [0..2, 2..4, 4..6, 6..8]);
        assert_eq!(share_out(&[90, 0, 30, 30, 30, 0], 2), [0..2, 2..6]);
        assert_eq!(share_out(&[0, 0], 2).len(), 1);
    }
}
