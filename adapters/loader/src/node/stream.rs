//! A plain iterator as the start of a pipeline.

use std::fmt;

use feedline_core::{Error, Result, SampleId, ShuffleBuffer};

use super::chunk::{Chunk, Context, Deferred, Node, Read, Rejection};
use crate::panics::catch_panic;
use crate::source::{ReadState, downcast_state};
use crate::stats::read_stage;

type Items<T> = Box<dyn Iterator<Item = T> + Send>;

/// Samples that come only as an iterator, with a seeded shuffle buffer.
///
/// The iterator must give the same items each time it is made. Every rank runs all of it and keeps
/// its own rows, and a resume runs it from the start of the epoch, without the maps. With a filter, a
/// mix or a packer, each lane runs an iterator and a buffer of its own, so use few lanes.
///
/// ```
/// use feedline_loader::{Pipeline, Stream, World};
///
/// let words = Stream::counted(|| "a b c d e f g h".split(' ')).shuffle_buffer(4);
/// let mut loader = Pipeline::stream(words).seed(7).batch(8).start(World::single())?;
/// assert_ne!(loader.next().unwrap()?.concat(), "abcdefgh");
/// # Ok::<(), feedline_core::Error>(())
/// ```
pub struct Stream<T> {
    open: Box<dyn Fn() -> Items<T> + Send + Sync>,
    pub(crate) samples: u64,
    pub(crate) buffer: usize,
}

impl<T: Send + 'static> Stream<T> {
    /// An epoch is the first `samples` items of the iterator that `open` makes. Fewer is an error.
    pub fn new<I>(samples: u64, open: impl Fn() -> I + Send + Sync + 'static) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: Send + 'static>,
    {
        Self { open: Box::new(move || Box::new(open().into_iter())), samples, buffer: 1 }
    }

    /// As [`Stream::new`], after one pass to count the items.
    pub fn counted<I>(open: impl Fn() -> I + Send + Sync + 'static) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: Send + 'static>,
    {
        Self::new(open().into_iter().count() as u64, open)
    }

    /// Shuffles through a buffer of this many samples, except in evaluation.
    #[must_use]
    pub fn shuffle_buffer(self, samples: usize) -> Self {
        Self { buffer: samples, ..self }
    }

    /// The item at place `id.index` of the shuffled epoch, and its number in the iterator.
    fn item(
        &self,
        context: &Context,
        id: SampleId,
        pass: &mut Option<Pass<T>>,
    ) -> Result<(u64, T)> {
        pass.take_if(|pass| pass.epoch != id.epoch || pass.place > id.index);
        let pass = pass.get_or_insert_with(|| {
            let items: Items<(u64, T)> = Box::new((0..self.samples).zip((self.open)()));
            let size = if context.eval { 1 } else { self.buffer };
            let items = ShuffleBuffer::new(items, size, context.seed, id.source, id.epoch);
            Pass { epoch: id.epoch, place: 0, items }
        });
        loop {
            context.cancel.still_wanted()?;
            let Some(item) = pass.items.next() else {
                let (place, samples) = (pass.place, self.samples);
                return Err(Error::new(format!(
                    "the iterator ended after {place} of its {samples} items"
                )));
            };
            pass.place += 1;
            if pass.place > id.index {
                return Ok(item);
            }
        }
    }
}

struct Pass<T> {
    epoch: u64,
    place: u64,
    items: ShuffleBuffer<Items<(u64, T)>>,
}

impl<T: Send + 'static> Node<T> for Stream<T> {
    fn read(&self, read: Read<'_>, state: &mut ReadState) -> Vec<Deferred<T>> {
        let (context, pass, mut failed) = (read.context, downcast_state(state), false);
        let chunk = |asked: &[SampleId]| {
            let next = |&id: &SampleId| {
                // A failure keeps its place, so that it comes at the step that needs the item.
                let item =
                    (!failed).then(|| catch_panic(|| self.item(context, id, pass)))?.flatten();
                failed = item.is_err();
                Some(match item {
                    Ok((index, item)) => (SampleId { index, ..id }, Ok(item)),
                    Err(error) => (id, Err(Rejection::Fatal(error))),
                })
            };
            let (ids, outcomes): (Vec<_>, _) = asked.iter().map_while(next).unzip();
            let key =
                |index, _: &T, key: &mut String| key.push_str(itoa::Buffer::new().format(index));
            let mut chunk = Chunk::new(context, &ids, outcomes, key)?;
            chunk.asked = asked.iter().map(|id| id.index).collect();
            Some(Deferred::ready(chunk))
        };
        let chunks = read.ids.chunks(read.chunk).map_while(chunk);
        context.counters.time(read_stage(false), || chunks.collect())
    }

    fn find(&self, _key: &str) -> Result<Vec<u64>> {
        Err(Error::new("a stream's samples cannot be located"))
    }
}

impl<T> fmt::Debug for Stream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("samples", &self.samples).finish_non_exhaustive()
    }
}
