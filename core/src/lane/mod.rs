//! Mixing, filtering and packing within one lane, as a state machine that asks for its samples.
//!
//! A lane sees nothing of the others, so its rows are the same whichever rank runs it.
//!
//! ```
//! use feedline_core::SampleId;
//! use feedline_core::lane::{Lane, Mix, Supply};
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
//!     fn split(&mut self, document: &mut SampleId, _length: usize) -> SampleId {
//!         *document
//!     }
//! }
//!
//! let mut lane = Lane::new(0, Mix::new(&[3.0, 1.0])?, None);
//! let mut rows = Vec::new();
//! for _ in 0..400 {
//!     lane.next_row(&mut Numbers, &mut rows)?;
//! }
//! assert_eq!(rows.iter().filter(|sample| sample.source == 1).count(), 100);
//! # Ok::<(), feedline_core::Error>(())
//! ```

mod mix;
mod pack;
mod pool;
mod supply;

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

pub use self::mix::Mix;
pub use self::pack::{PackLong, Packer};
use self::pool::Pool;
pub use self::supply::Supply;
use crate::{Error, Result, SampleId};

/// A document that waits in a packer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    /// Which sample it is.
    pub id: SampleId,
    /// The number of its tokens that earlier rows hold.
    pub offset: u64,
}

/// All that a lane needs to go on. It holds no sample data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneState {
    pub(crate) lane: usize,
    pub(crate) cursors: Vec<u64>,
    pub(crate) kept: Vec<u64>,
    pub(crate) waiting: Vec<Waiting>,
}

impl LaneState {
    /// A lane of one source that has delivered `count` samples and skipped none.
    pub fn unskipped(lane: usize, count: u64) -> Self {
        Self { lane, cursors: alloc::vec![count], kept: alloc::vec![count], waiting: Vec::new() }
    }

    /// The lane's number.
    pub fn lane(&self) -> usize {
        self.lane
    }

    /// The next position of the lane's stream of each source.
    pub fn cursors(&self) -> &[u64] {
        &self.cursors
    }

    /// The documents that wait in the packer, oldest first.
    pub fn waiting(&self) -> &[Waiting] {
        &self.waiting
    }

    /// Whether the lane has dropped any sample of `source`.
    pub fn has_dropped(&self, source: usize) -> bool {
        self.cursors.get(source) != self.kept.get(source)
    }
}

/// One lane's mixer and packer.
#[derive(Clone, Debug)]
pub struct Lane<D> {
    number: usize,
    mix: Mix,
    packer: Option<Packer>,
    cursors: Vec<u64>,
    kept: Vec<u64>,
    pool: Pool<D>,
}

impl<D> Lane<D> {
    /// Lane `number` at step 0. Without a packer, a row is one sample.
    pub fn new(number: usize, mix: Mix, packer: Option<Packer>) -> Self {
        let zeros = alloc::vec![0; mix.sources()];
        Self { number, mix, packer, cursors: zeros.clone(), kept: zeros, pool: Pool::new() }
    }

    /// Moves the lane to `state`. `load` reads what is left of [`LaneState::waiting`] again.
    pub fn restore<S: Supply<Document = D>>(
        &mut self,
        state: &LaneState,
        supply: &S,
        load: impl FnOnce() -> Result<Vec<D>>,
    ) -> Result<()> {
        let sources = self.mix.sources();
        let fits = state.lane == self.number
            && state.cursors.len() == sources
            && state.cursors.iter().all(|&cursor| cursor < u64::MAX / 2)
            && self.mix.allows(&state.kept)
            && state.waiting.len() <= self.packer.as_ref().map_or(0, Packer::pool);
        if !fits {
            return Err(Error::new(format_args!(
                "the state of lane {} is not one that this pipeline can reach",
                self.number
            )));
        }
        self.cursors.clone_from(&state.cursors);
        self.kept.clone_from(&state.kept);
        self.pool = Pool::new();
        if let Some(packer) = &self.packer {
            for document in load()? {
                self.pool.push(packer, document, supply);
            }
        }
        Ok(())
    }

    /// Moves on by `rows` without asking for a sample: for a lane that neither skips nor packs.
    /// It takes time in proportion to `rows` modulo [`Mix::period`].
    pub fn skip(&mut self, rows: u64) {
        let before = self.kept.clone();
        self.mix.advance(self.number, &mut self.kept, rows);
        for ((cursor, kept), before) in self.cursors.iter_mut().zip(&self.kept).zip(before) {
            *cursor += kept - before;
        }
    }

    /// The lane's state between two rows. `waiting` says what a document in the pool is.
    pub fn state(&self, waiting: impl Fn(&D) -> Waiting) -> LaneState {
        LaneState {
            lane: self.number,
            cursors: self.cursors.clone(),
            kept: self.kept.clone(),
            waiting: self.pool.documents().map(waiting).collect(),
        }
    }

    /// Appends the documents of the next row to `row`. After an error the lane cannot go on.
    pub fn next_row<S: Supply<Document = D>>(
        &mut self,
        supply: &mut S,
        row: &mut impl Extend<D>,
    ) -> Result<()> {
        let Self { number, mix, packer, cursors, kept, pool } = self;
        let mut draw = |supply: &mut S| {
            let source = mix.next(*number, kept);
            while !supply.ends_before(cursors[source]) {
                cursors[source] += 1;
                if let Some(document) = supply.draw(source, cursors[source] - 1)? {
                    kept[source] += 1;
                    return Ok(Some(document));
                }
            }
            Ok::<_, Error>(None)
        };
        let Some(packer) = packer else {
            row.extend(draw(supply)?);
            return Ok(());
        };
        let mut open = false;
        loop {
            while pool.has_room(packer)
                && let Some(document) = draw(supply)?
            {
                pool.push(packer, document, supply);
            }
            if !open && let Some(piece) = pool.cut_row(packer, supply) {
                row.extend([piece]);
                return Ok(());
            }
            let next = if open { pool.take_best() } else { pool.open_row(packer) };
            let Some(document) = next else { return Ok(()) };
            row.extend([document]);
            open = true;
        }
    }
}
