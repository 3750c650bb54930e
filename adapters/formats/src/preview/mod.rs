//! A quick look at a set of any size: its splits, their sizes, and a few samples.

mod budget;
mod count;
mod file;
pub(crate) mod meter;
mod pick;
mod shards;

pub use self::count::{Count, SplitSize};
pub use self::shards::{Picked, Preview};
