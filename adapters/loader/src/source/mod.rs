//! What a loader reads from.

mod cached;
mod info;
mod interface;
mod memory;

pub use self::cached::Cached;
pub use self::info::Info;
pub(crate) use self::interface::{ReadState, downcast_state};
pub use self::interface::{Request, Source};
pub use self::memory::Memory;
