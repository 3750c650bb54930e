//! A source and its stages with their types erased, working on a chunk of samples at a time.

mod chunk;
mod source;
mod stage;
mod stream;

pub(crate) use self::chunk::{Chunk, Context, Deferred, Node, Outcome, Read, Rejection};
pub(crate) use self::source::SourceNode;
pub(crate) use self::stage::StageNode;
pub use self::stream::Stream;
