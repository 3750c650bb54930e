//! The trait that a source implements, and the requests that it is given.

use std::any::Any;

use feedline_core::{Error, Result};

use super::Info;
use crate::Arrays;
use crate::stop::CancelToken;

/// A fixed set of samples, numbered from 0 in storage order. Many threads read it at once.
///
/// ```
/// use feedline_core::{Fingerprint, Result};
/// use feedline_loader::{Info, Pipeline, Request, Source, World};
///
/// struct Squares;
///
/// impl Source for Squares {
///     type Sample = u64;
///
///     fn info(&self) -> Info {
///         Info::new(100, Fingerprint::new().bytes(b"squares"))
///     }
///
///     fn read(&self, request: &mut Request, out: &mut Vec<u64>) -> Result<()> {
///         out.extend(request.indices().iter().map(|index| index * index));
///         Ok(())
///     }
/// }
///
/// let mut loader = Pipeline::new(Squares).batch(4).eval().start(World::single())?;
/// assert_eq!(*loader.next().unwrap()?, [0, 1, 4, 9]);
/// # Ok::<(), feedline_core::Error>(())
/// ```
pub trait Source: Send + Sync + 'static {
    /// One sample, as stored.
    type Sample: Send + 'static;

    /// The size of the set, and how it can be read.
    fn info(&self) -> Info;

    /// Appends a sample to `out` for each of the request's indices, in that order.
    ///
    /// An error ends the run even with `skip_errors`, so leave decoding to a map.
    fn read(&self, request: &mut Request<'_>, out: &mut Vec<Self::Sample>) -> Result<()>;

    /// Says that these samples will be read within a few steps. A loader calls it on a thread of
    /// its own, and only while reads go to a disk. `feedline_storage::will_read` passes it on.
    fn will_read(&self, _indices: &[u64]) {}

    /// Appends the name by which people know a sample. The default is its index.
    fn key(&self, index: u64, _sample: &Self::Sample, out: &mut String) {
        out.push_str(itoa::Buffer::new().format(index));
    }

    /// The samples whose [`Source::key`] is `key`.
    fn find(&self, key: &str) -> Result<Vec<u64>> {
        Ok(key.parse().into_iter().filter(|&index| index < self.info().samples()).collect())
    }

    /// Writes a whole batch straight into arrays, with no value for each sample, if
    /// [`Info::columnar`] says that it can. The result must equal reading and then collating.
    ///
    /// The batch has `rows` rows, of which those past the request's are padding, to be zeroed.
    fn fill(&self, _request: &mut Request<'_>, _rows: usize, _out: &mut Arrays) -> Result<()> {
        Err(Error::new("the source says that it is columnar, but does not implement `fill`"))
    }
}

/// What a source keeps between the reads of one stream.
pub(crate) type ReadState = Option<Box<dyn Any + Send>>;

/// The samples that a loader wants from a [`Source`].
#[derive(Debug)]
pub struct Request<'a> {
    indices: &'a [u64],
    pub(super) cursor: ReadState,
    pub(super) cancel: Option<&'a CancelToken>,
    pub(crate) shared_bytes: u64,
}

impl<'a> Request<'a> {
    /// A request for these samples, for reading a source without a loader.
    pub fn new(indices: &'a [u64]) -> Self {
        Self { indices, cursor: None, cancel: None, shared_bytes: 0 }
    }

    /// Calls `read` with a request that goes on from `cursor`.
    pub(crate) fn with<R>(
        indices: &[u64],
        cursor: &mut ReadState,
        cancel: Option<&CancelToken>,
        read: impl FnOnce(&mut Request<'_>) -> R,
    ) -> R {
        let mut request = Request { indices, cursor: cursor.take(), cancel, shared_bytes: 0 };
        let result = read(&mut request);
        *cursor = request.cursor;
        result
    }

    /// The samples' indices.
    pub fn indices(&self) -> &'a [u64] {
        self.indices
    }

    /// A value that a sequential source keeps from one request of a stream to the next, such as an
    /// open file. Within a part, a stream's indices ascend, perhaps with gaps; one that goes back
    /// means starting the part again. A loader has one stream, or one for each lane.
    pub fn cursor<C: Default + Send + 'static>(&mut self) -> &mut C {
        downcast_state(&mut self.cursor)
    }

    /// If this is not 0, other lanes will ask a sequential source for the samples between these. It
    /// should then keep about this many bytes of what it has decoded for them.
    pub fn shared_bytes(&self) -> u64 {
        self.shared_bytes
    }

    /// A check that fails once the loader is dropped or stopped. Call it now and then during a long seek.
    pub fn still_wanted(&self) -> impl Fn() -> Result<()> + Clone + Send + Sync + use<> {
        let cancel = self.cancel.cloned();
        move || cancel.as_ref().map_or(Ok(()), CancelToken::still_wanted)
    }
}

pub(crate) fn downcast_state<C: Default + Send + 'static>(cursor: &mut ReadState) -> &mut C {
    cursor.take_if(|held| !held.is::<C>());
    let held = cursor.get_or_insert_with(|| Box::new(C::default()));
    held.downcast_mut().expect("a cursor of another type was just replaced")
}
