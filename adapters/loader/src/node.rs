//! A source and its stages, with their types erased, working on a chunk of samples at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use feedline_core::{Error, Result, SampleId};

use crate::batch::Keys;
use crate::pool::catch_panic;
use crate::source::Cursor;
use crate::stats::{Counters, FETCH, READ};
use crate::stop::Halt;
use crate::{Arrays, Info, Request, Source};

/// A fetch that fails only after this long has met an outage, and not a bad sample.
const OUTAGE: Duration = Duration::from_secs(10);

/// What every job of one loader shares.
pub(crate) struct Context {
    pub(crate) seed: u64,
    pub(crate) eval: bool,
    /// Whether chunks carry keys: for the user, or to name a sample that fails in a stage.
    pub(crate) keyed: bool,
    /// What each source's keys start with.
    pub(crate) prefixes: Vec<String>,
    pub(crate) halt: Halt,
    pub(crate) counters: Arc<Counters>,
}

impl Context {
    pub(crate) fn still_wanted(&self) -> Result<()> {
        self.halt.still_wanted()
    }

    /// How an error names a sample that could not be read.
    fn name(&self, id: SampleId) -> String {
        format!("{}sample {}", self.prefixes[id.source as usize], id.index)
    }

    pub(crate) fn push_key(&self, keys: &mut Keys, id: SampleId, write: impl FnOnce(&mut String)) {
        keys.push_with(|text| {
            text.push_str(&self.prefixes[id.source as usize]);
            write(text);
        });
    }
}

/// What the stages made of a sample.
pub(crate) enum Outcome<T> {
    Kept(T),
    Filtered,
    /// A map's error, which `skip_errors` passes over.
    Failed(Error),
    Fatal(Error),
}

pub(crate) struct Chunk<T> {
    pub(crate) ids: Vec<SampleId>,
    /// The indices that were asked for, if a shuffle buffer put other samples in their places.
    pub(crate) places: Vec<u64>,
    pub(crate) keys: Keys,
    pub(crate) outcomes: Vec<Outcome<T>>,
}

impl<T> Chunk<T> {
    /// Whether its last sample ends the run.
    pub(crate) fn is_fatal(&self) -> bool {
        matches!(self.outcomes.last(), Some(Outcome::Fatal(_)))
    }
}

impl<T> Default for Chunk<T> {
    fn default() -> Self {
        Self { ids: Vec::new(), places: Vec::new(), keys: Keys::default(), outcomes: Vec::new() }
    }
}

type Stages<T> = Box<dyn FnOnce(&Context) -> Chunk<T> + Send>;

/// Samples that have been read, and whose stages any thread can run.
pub(crate) struct Deferred<T> {
    pub(crate) len: usize,
    run: Stages<T>,
}

impl<T: Send + 'static> Deferred<T> {
    pub(crate) fn ready(chunk: Chunk<T>) -> Self {
        Self { len: chunk.ids.len(), run: Box::new(|_| chunk) }
    }

    pub(crate) fn run(self, context: &Context) -> Chunk<T> {
        (self.run)(context)
    }
}

/// One read from one source.
#[derive(Clone, Copy)]
pub(crate) struct Read<'a> {
    pub(crate) ids: &'a [SampleId],
    /// Which of `ids` to deliver, in order. The default is all, as read.
    pub(crate) picks: Option<&'a [usize]>,
    /// The most samples in a chunk.
    pub(crate) piece: usize,
}

pub(crate) trait Node<T>: Send + Sync {
    fn read(
        &self,
        context: &Context,
        read: Read<'_>,
        cursor: &mut Cursor,
    ) -> Result<Vec<Deferred<T>>>;

    fn find(&self, key: &str) -> Result<Vec<u64>>;

    fn fill(
        &self,
        _: &Context,
        _indices: &[u64],
        _rows: usize,
        _: &mut Cursor,
        _: &mut Arrays,
    ) -> Result<()> {
        Err(Error::new("only a source with no stages fills arrays"))
    }
}

pub(crate) struct SourceNode<S> {
    source: S,
    stage: &'static str,
}

impl<S: Source> SourceNode<S> {
    pub(crate) fn new(source: S, info: &Info) -> Self {
        let stage = if info.is_remote() { FETCH } else { READ };
        Self { source, stage }
    }

    fn samples(
        &self,
        context: &Context,
        indices: &[u64],
        cursor: &mut Cursor,
    ) -> Result<Vec<S::Sample>> {
        let mut samples = Vec::with_capacity(indices.len());
        let read = |request: &mut Request<'_>| self.source.read(request, &mut samples);
        catch_panic(|| Request::with(indices, cursor, Some(&context.halt), read)).flatten()?;
        if samples.len() != indices.len() {
            let (got, wanted) = (samples.len(), indices.len());
            return Err(Error::new(format!(
                "the source gave {got} samples when asked for {wanted}"
            )));
        }
        Ok(samples)
    }

    /// After a read has failed with `error`: the samples that come before the first bad one in the
    /// order of delivery, and then its error. So the run ends at the step that needs that sample,
    /// however far ahead it was read. It halves the read until it has found the sample.
    fn up_to_failure(
        &self,
        context: &Context,
        read: Read<'_>,
        error: Error,
    ) -> Result<Vec<(SampleId, Outcome<S::Sample>)>> {
        let wanted = read.picks.map_or_else(|| (0..read.ids.len()).collect(), <[usize]>::to_vec);
        let (mut found, mut end) = (Vec::new(), wanted.len());
        while found.len() < end {
            context.still_wanted()?;
            // The first is tried alone, which is all that it takes if the whole file is gone.
            let count = if found.is_empty() { 1 } else { (end - found.len()).div_ceil(2) };
            let part = &wanted[found.len()..][..count];
            let mut in_storage = part.to_vec();
            in_storage.sort_unstable();
            let indices: Vec<u64> = in_storage.iter().map(|&at| read.ids[at].index).collect();
            match self.samples(context, &indices, &mut None) {
                Ok(samples) => {
                    let mut samples: HashMap<_, _> = in_storage.into_iter().zip(samples).collect();
                    let take = |at| Some((read.ids[at], Outcome::Kept(samples.remove(&at)?)));
                    found.extend(part.iter().copied().filter_map(take));
                }
                Err(error) if count == 1 => {
                    let id = read.ids[part[0]];
                    found.push((id, Outcome::Fatal(error.context(context.name(id)))));
                    return Ok(found);
                }
                Err(_) => end = found.len() + count,
            }
        }
        // The bad sample may be one of the window's that was delivered before a resume.
        if found.len() == wanted.len() && wanted.len() < read.ids.len() {
            return Ok(found);
        }
        Err(unplaced(context, read, error))
    }

    /// Cuts samples into chunks of `piece`.
    fn chunks(
        &self,
        context: &Context,
        piece: usize,
        samples: impl ExactSizeIterator<Item = (SampleId, Outcome<S::Sample>)>,
    ) -> Vec<Deferred<S::Sample>> {
        let (mut pieces, mut chunk, mut left) = (Vec::new(), Chunk::default(), samples.len());
        for (id, outcome) in samples {
            if chunk.ids.is_empty() {
                chunk.ids.reserve_exact(left.min(piece));
                chunk.outcomes.reserve_exact(left.min(piece));
                if context.keyed {
                    chunk.keys.reserve(left.min(piece));
                }
            }
            if context.keyed {
                context.push_key(&mut chunk.keys, id, |key| {
                    if let Outcome::Kept(sample) = &outcome {
                        self.source.key(id.index, sample, key);
                    }
                });
            }
            chunk.ids.push(id);
            chunk.outcomes.push(outcome);
            left -= 1;
            if chunk.ids.len() == piece || left == 0 {
                pieces.push(Deferred::ready(std::mem::take(&mut chunk)));
            }
        }
        pieces
    }
}

/// The error of a read, where the sample that caused it is not known.
fn unplaced(context: &Context, read: Read<'_>, error: Error) -> Error {
    match read.ids {
        [] => error,
        [id] => error.context(context.name(*id)),
        [first, ..] => error.context(format!("{} or one read after it", context.name(*first))),
    }
}

impl<S: Source> Node<S::Sample> for SourceNode<S> {
    fn read(
        &self,
        context: &Context,
        read: Read<'_>,
        cursor: &mut Cursor,
    ) -> Result<Vec<Deferred<S::Sample>>> {
        let indices: Vec<u64> = read.ids.iter().map(|id| id.index).collect();
        let started = Instant::now();
        let samples =
            match context.counters.time(self.stage, || self.samples(context, &indices, cursor)) {
                Ok(samples) => samples,
                Err(error) if self.stage == FETCH && started.elapsed() > OUTAGE => {
                    return Err(unplaced(context, read, error));
                }
                Err(error) => {
                    *cursor = None;
                    let found = self.up_to_failure(context, read, error)?;
                    return Ok(self.chunks(context, read.piece, found.into_iter()));
                }
            };
        let Some(picks) = read.picks else {
            let samples = read.ids.iter().copied().zip(samples.into_iter().map(Outcome::Kept));
            return Ok(self.chunks(context, read.piece, samples));
        };
        let mut samples: Vec<_> = samples.into_iter().map(Some).collect();
        let picked = picks.iter().map(|&pick| {
            let sample = samples[pick].take().expect("a window picks a sample once");
            (read.ids[pick], Outcome::Kept(sample))
        });
        Ok(self.chunks(context, read.piece, picked))
    }

    fn find(&self, key: &str) -> Result<Vec<u64>> {
        self.source.find(key)
    }

    fn fill(
        &self,
        context: &Context,
        indices: &[u64],
        rows: usize,
        cursor: &mut Cursor,
        out: &mut Arrays,
    ) -> Result<()> {
        let fill = |request: &mut Request<'_>| self.source.fill(request, rows, out);
        let fill = || Request::with(indices, cursor, Some(&context.halt), fill);
        context.counters.time(self.stage, || catch_panic(fill)).flatten()
    }
}

/// A filter or a map. `apply` is given the seed and the sample's id.
pub(crate) struct StageNode<T, F> {
    pub(crate) before: Arc<dyn Node<T>>,
    pub(crate) name: &'static str,
    pub(crate) apply: Arc<F>,
}

impl<T, U, F> Node<U> for StageNode<T, F>
where
    T: Send + 'static,
    U: Send + 'static,
    F: Fn(T, u64, SampleId) -> Result<Option<U>> + Send + Sync + 'static,
{
    fn read(
        &self,
        context: &Context,
        read: Read<'_>,
        cursor: &mut Cursor,
    ) -> Result<Vec<Deferred<U>>> {
        let wrap = |before: Deferred<T>| {
            let (name, apply, len) = (self.name, Arc::clone(&self.apply), before.len);
            let run = move |context: &Context| {
                let chunk = before.run(context);
                context.counters.time(name, || run_stage(context, chunk, &*apply))
            };
            Deferred { len, run: Box::new(run) }
        };
        Ok(self.before.read(context, read, cursor)?.into_iter().map(wrap).collect())
    }

    fn find(&self, key: &str) -> Result<Vec<u64>> {
        self.before.find(key)
    }
}

fn run_stage<T, U>(
    context: &Context,
    chunk: Chunk<T>,
    apply: impl Fn(T, u64, SampleId) -> Result<Option<U>>,
) -> Chunk<U> {
    let Chunk { ids, places, keys, outcomes } = chunk;
    let one = |(at, outcome): (usize, Outcome<T>)| match outcome {
        Outcome::Kept(sample) => {
            match context
                .still_wanted()
                .and_then(|()| catch_panic(|| apply(sample, context.seed, ids[at])))
            {
                Ok(Ok(Some(sample))) => Outcome::Kept(sample),
                Ok(Ok(None)) => Outcome::Filtered,
                Ok(Err(error)) => {
                    Outcome::Failed(error.context(format!("sample {}", keys.get(at))))
                }
                Err(error) => Outcome::Fatal(error.context(format!("sample {}", keys.get(at)))),
            }
        }
        Outcome::Filtered => Outcome::Filtered,
        Outcome::Failed(error) => Outcome::Failed(error),
        Outcome::Fatal(error) => Outcome::Fatal(error),
    };
    let outcomes = outcomes.into_iter().enumerate().map(one).collect();
    Chunk { ids, places, keys, outcomes }
}
