//! What a node is asked for, and the chunks of samples that it gives.

use std::sync::Arc;

use feedline_core::{Error, Result, SampleId};

use crate::batch::Keys;
use crate::source::ReadState;
use crate::stats::Counters;
use crate::stop::CancelToken;
use crate::{Arrays, Request};

/// A source, with the stages that follow it.
pub(crate) trait Node<T>: Send + Sync {
    /// Reads now, and leaves the stages for later. A failure takes its sample's place as the last
    /// outcome, so it ends the run at the step that needs that sample, however early it was read.
    fn read(&self, read: Read<'_>, state: &mut ReadState) -> Vec<Deferred<T>>;

    fn find(&self, key: &str) -> Result<Vec<u64>>;

    /// See [`Source::will_read`](crate::Source::will_read).
    fn will_read(&self, _indices: &[u64]) {}

    /// See [`Source::fill`](crate::Source::fill).
    fn fill(&self, _: &mut Request<'_>, _rows: usize, _: &mut Arrays) -> Result<()> {
        Err(Error::new("only a source with no stages fills arrays"))
    }
}

/// What the nodes of one loader share.
pub(crate) struct Context {
    pub(crate) seed: u64,
    pub(crate) eval: bool,
    /// Whether chunks carry keys: for the user, or to name a sample that fails in a stage.
    pub(crate) keyed: bool,
    /// What each source's keys start with.
    pub(crate) prefixes: Vec<String>,
    /// Each source's [`Request::shared_bytes`].
    pub(crate) shared_bytes: Vec<u64>,
    pub(crate) cancel: CancelToken,
    pub(crate) counters: Arc<Counters>,
}

/// One read from one source.
#[derive(Clone, Copy)]
pub(crate) struct Read<'a> {
    pub(crate) context: &'a Context,
    /// The samples, in the order of delivery.
    pub(crate) ids: &'a [SampleId],
    /// The places in `ids`, in the order in which to read them, if that is another order.
    pub(crate) order: Option<&'a [usize]>,
    /// The most samples in a chunk.
    pub(crate) chunk: usize,
}

/// A sample, or why it is not delivered.
pub(crate) type Outcome<T> = Result<T, Rejection>;

pub(crate) enum Rejection {
    Filtered,
    /// A map's error, which `skip_errors` passes over.
    Failed(Error),
    /// A failed read or a panic, which always ends the run.
    Fatal(Error),
}

/// One or more samples of one source.
pub(crate) struct Chunk<T> {
    pub(crate) ids: Vec<SampleId>,
    /// The indices that were asked for, if a shuffle buffer put other samples in their places.
    pub(crate) asked: Vec<u64>,
    pub(crate) keys: Keys,
    pub(crate) outcomes: Vec<Outcome<T>>,
}

impl<T> Chunk<T> {
    /// The outcomes of the first of `ids`, unless there are none. `key` writes a sample's key.
    pub(super) fn new(
        context: &Context,
        ids: &[SampleId],
        outcomes: Vec<Outcome<T>>,
        key: impl Fn(u64, &T, &mut String),
    ) -> Option<Self> {
        let (ids, mut keys) = (ids[..outcomes.len()].to_vec(), Keys::default());
        let prefix = &context.prefixes[ids.first()?.source as usize];
        if context.keyed {
            keys.reserve(ids.len());
            for (id, outcome) in ids.iter().zip(&outcomes) {
                keys.push_with(|text| {
                    text.push_str(prefix);
                    if let Ok(sample) = outcome {
                        key(id.index, sample, text);
                    }
                });
            }
        }
        Some(Self { ids, asked: Vec::new(), keys, outcomes })
    }

    /// Whether its last sample ends the run.
    pub(crate) fn is_fatal(&self) -> bool {
        matches!(self.outcomes.last(), Some(Err(Rejection::Fatal(_))))
    }
}

type Stages<T> = Box<dyn FnOnce(&Context) -> Chunk<T> + Send>;

/// A chunk that has been read, and whose stages any thread can run. A window waits in this form,
/// since decoded samples may be many times as large.
pub(crate) struct Deferred<T> {
    pub(crate) len: usize,
    pub(crate) run: Stages<T>,
}

impl<T: Send + 'static> Deferred<T> {
    pub(super) fn ready(chunk: Chunk<T>) -> Self {
        Self { len: chunk.ids.len(), run: Box::new(|_| chunk) }
    }
}
