//! The part of feedline that decides, with no file, thread or clock: `no_std`, on `alloc`.
//!
//! An [`Order`] says which sample is in which row of which step. It is computed, never stored, so
//! any step of any epoch takes constant time, and ranks agree without communicating:
//!
//! ```
//! use feedline_core::{Layout, Order};
//!
//! let layout = Layout::new(8)?;
//! let order = Order::builder(1_000_000_000_000, layout).seed(7).build()?;
//!
//! // The rows of rank 1 of 2 at step 81,250.
//! let rows = layout.rank_rows(1, 2)?;
//! let mut indices = [0; 4];
//! order.fill(81_250, rows.start, &mut indices);
//!
//! // And back: where does that sample come up in epoch 0?
//! let place = order.locate(indices[0], 0).unwrap();
//! assert_eq!((place.step, place.row), (81_250, 4));
//! # Ok::<(), feedline_core::Error>(())
//! ```
//!
//! | Item | What it decides |
//! | --- | --- |
//! | [`Order`], [`Layout`], [`Finite`] | The samples of each step, each rank's rows, and a run's end |
//! | [`Timeline`] | Phases: the rows of each step when the batch changes or steps are skipped |
//! | [`lane`] | Mixing, filtering and packing, the same on every world size |
//! | [`State`] | Where a run is, for resuming it |
//! | [`mesh`] | The slice of an array on each device, and the rows that each host loads |
//! | [`nemo`] | NeMo's order of shards |
//! | [`log`], [`heatmap`], [`audit`] | What a loader delivered, and what is wrong with it |
//! | [`periodic`] | When to report, and when to profile |

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(test)]
extern crate std;

pub mod audit;
mod error;
pub mod heatmap;
pub mod lane;
pub mod log;
pub mod mesh;
pub mod nemo;
mod order;
pub mod periodic;
mod random;
mod sample;
mod state;
mod timeline;

pub use error::{Error, Result};
pub use order::{
    Finite, Layout, Order, OrderBuilder, Place, Remainder, Shuffle, ShuffleBuffer, Window,
    join_rows,
};
pub use random::{Fingerprint, SampleRng};
pub use sample::SampleId;
pub use state::{History, Identity, Setting, State};
pub use timeline::Timeline;
