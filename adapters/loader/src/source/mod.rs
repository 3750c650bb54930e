//! What a loader reads from.

mod cached;
mod memory;
mod stream;

use std::any::Any;
use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result, Shuffle};

pub use self::cached::{Cached, Footprint};
pub use self::memory::Memory;
pub use self::stream::Stream;
use crate::Arrays;
use crate::stop::Halt;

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

/// What a loader must know of a [`Source`] before it reads.
#[derive(Clone, Debug)]
pub struct Info {
    samples: u64,
    fingerprint: Fingerprint,
    contents: Option<u64>,
    bytes: u64,
    parts: Arc<[(String, u64)]>,
    sequential: bool,
    columnar: bool,
    remote: bool,
    shuffle: Option<Shuffle>,
    misread: Option<Arc<(Info, String)>>,
}

impl Info {
    /// A set that can be read in any order. The fingerprint should follow the contents and not the
    /// place, so that a checkpoint is refused on other data and survives a move.
    pub fn new(samples: u64, fingerprint: Fingerprint) -> Self {
        let [sequential, columnar, remote] = [false; 3];
        Self {
            samples,
            fingerprint,
            contents: None,
            bytes: 0,
            parts: [].into(),
            sequential,
            columnar,
            remote,
            shuffle: None,
            misread: None,
        }
    }

    /// A hash of every byte of every sample, where that is known without reading them. A resume is
    /// refused if the checkpoint has another, and goes on if either has none.
    #[must_use]
    pub fn with_contents(self, hash: u64) -> Self {
        Self { contents: Some(hash), ..self }
    }

    /// The size of all samples, not compressed. It sets the size of reads and of a window's blocks.
    #[must_use]
    pub fn with_bytes(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }

    /// The files that the set is stored in: each one's name and number of samples.
    #[must_use]
    pub fn with_parts(self, parts: impl IntoIterator<Item = (String, u64)>) -> Self {
        Self { parts: parts.into_iter().collect(), ..self }
    }

    /// Says that each part can only be read from its start. See [`Request::cursor`].
    #[must_use]
    pub fn sequential(self) -> Self {
        Self { sequential: true, ..self }
    }

    /// Says that [`Source::fill`] works. It is used for arrays when a pipeline has no stages,
    /// unless the source is sequential or remote and takes the `window` shuffle.
    #[must_use]
    pub fn columnar(self) -> Self {
        Self { columnar: true, ..self }
    }

    /// Says that a read mostly waits, as on a network. The loader then asks for a whole window or
    /// step in each request, and has many under way on threads of their own. No batch changes.
    #[must_use]
    pub fn remote(self) -> Self {
        Self { remote: true, ..self }
    }

    /// The shuffle of a pipeline that names none, in place of `full` (`window` if sequential).
    #[must_use]
    pub fn with_shuffle(self, shuffle: Shuffle) -> Self {
        Self { shuffle: Some(shuffle), ..self }
    }

    /// Says that version 1 of the order misread this data: it saw it as `then`, because of `fault`.
    /// A checkpoint from such a run still resumes at its step, with a warning that holds `fault`.
    #[doc(hidden)]
    #[must_use]
    pub fn misread_as(self, then: Self, fault: impl Into<String>) -> Self {
        Self { misread: Some(Arc::new((then, fault.into()))), ..self }
    }

    /// What [`Info::misread_as`] was given.
    #[doc(hidden)]
    pub fn misread(&self) -> Option<(&Self, &str)> {
        self.misread.as_deref().map(|(then, fault)| (then, fault.as_str()))
    }

    /// The number of samples.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The size of all samples, or 0 if it is not known.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Each file's name and number of samples.
    pub fn parts(&self) -> &[(String, u64)] {
        &self.parts
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    pub(crate) fn contents(&self) -> Option<u64> {
        self.contents
    }

    pub(crate) fn is_sequential(&self) -> bool {
        self.sequential
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.remote
    }

    /// Whether it is read in large requests, apart from the stages, and not a chunk at a time.
    pub(crate) fn reads_in_bulk(&self) -> bool {
        self.sequential || self.remote
    }

    pub(crate) fn is_columnar(&self) -> bool {
        self.columnar
    }

    pub(crate) fn default_shuffle(&self) -> Shuffle {
        self.shuffle.unwrap_or(if self.sequential { Shuffle::Window } else { Shuffle::Full })
    }
}

/// What a source keeps between the reads of one stream.
pub(crate) type Cursor = Option<Box<dyn Any + Send>>;

/// The samples that a loader wants from a [`Source`].
#[derive(Debug)]
pub struct Request<'a> {
    indices: &'a [u64],
    cursor: Cursor,
    halt: Option<&'a Halt>,
}

impl<'a> Request<'a> {
    /// A request for these samples, for reading a source without a loader.
    pub fn new(indices: &'a [u64]) -> Self {
        Self { indices, cursor: None, halt: None }
    }

    /// Calls `read` with a request that goes on from `cursor`.
    pub(crate) fn with<R>(
        indices: &[u64],
        cursor: &mut Cursor,
        halt: Option<&Halt>,
        read: impl FnOnce(&mut Request<'_>) -> R,
    ) -> R {
        let mut request = Request { indices, cursor: cursor.take(), halt };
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
        cursor_of(&mut self.cursor)
    }

    /// A check that fails once the loader is dropped or stopped. Call it now and then during a long seek.
    pub fn still_wanted(&self) -> impl Fn() -> Result<()> + Clone + Send + Sync + use<> {
        let halt = self.halt.cloned();
        move || halt.as_ref().map_or(Ok(()), Halt::still_wanted)
    }
}

pub(crate) fn cursor_of<C: Default + Send + 'static>(cursor: &mut Cursor) -> &mut C {
    cursor.take_if(|held| !held.is::<C>());
    let held = cursor.get_or_insert_with(|| Box::new(C::default()));
    held.downcast_mut().expect("a cursor of another type was just replaced")
}
