//! Mixing, filtering and packing within one lane, as a state machine that asks for its samples.
//!
//! A lane makes an endless sequence of rows by the [`Rules`] of its run, and sees nothing of the
//! other lanes. So its rows are the same whichever rank runs it.
//!
//! ```
//! use feedline_core::lane::{Lane, Rules, Supply};
//! use feedline_core::{Layout, SampleId, Timeline};
//!
//! /// Sources in storage order, of which every third sample is filtered out.
//! struct Numbers;
//!
//! impl Supply for Numbers {
//!     type Document = SampleId;
//!
//!     fn draw(&mut self, source: usize, cursor: u64) -> feedline_core::Result<Option<SampleId>> {
//!         Ok((cursor % 3 != 0).then_some(SampleId { source: source as u32, epoch: 0, index: cursor }))
//!     }
//!
//!     fn source(&self, document: &SampleId) -> usize {
//!         document.source as usize
//!     }
//!
//!     fn split(&mut self, document: &mut SampleId, _length: usize) -> SampleId {
//!         *document
//!     }
//! }
//!
//! let rules = Rules::builder(Timeline::new(Layout::new(1)?), 2)
//!     .weights(0, &[3.0, 1.0])
//!     .weights(400, &[0.0, 1.0]);
//! let mut lane = Lane::new(0, rules.build()?);
//! let mut rows = Vec::new();
//! for _ in 0..450 {
//!     lane.next_row(&mut Numbers, &mut rows)?;
//! }
//! assert_eq!(rows.iter().filter(|sample| sample.source == 1).count(), 100 + 50);
//! # Ok::<(), feedline_core::Error>(())
//! ```

mod machine;
mod mix;
mod pack;
mod pool;
mod row;
mod rules;
mod state;
mod supply;

pub use self::machine::Lane;
pub use self::mix::{Mix, Weigh};
pub use self::pack::{PackLong, PackMode, Packer};
pub use self::rules::{Rules, RulesBuilder};
pub use self::state::{LaneState, Waiting};
pub use self::supply::Supply;
