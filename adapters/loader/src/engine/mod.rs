//! How steps get made.
//!
//! - [`direct`]: Where a step's samples follow from its number, workers make steps independently,
//!   and split a costly one.
//! - [`ordering`]: With a filter, a mix or packing, a row depends on its lane's history. Workers read
//!   and map each lane's stream ahead, an ordering thread for every eight workers runs a group of
//!   the lanes' state machines, and a worker collates. Windows of compressed or remote data go
//!   this way too, and wait undecoded until they are due.

mod advance;
mod collate;
mod direct;
mod document;
mod hints;
mod lane_reader;
mod lanes;
mod measure;
mod ordering;
mod readers;
mod restore;
mod runtime;
mod sources;
mod supply;
mod tally;

use std::sync::Arc;

use feedline_core::Result;
use feedline_core::lane::LaneState;

use self::collate::{AsArrays, CollateFn, Collator};
pub(crate) use self::collate::{Engine, Finished};
pub(crate) use self::document::DocumentOps;
use self::runtime::Runtime;
pub(crate) use self::runtime::{Threads, worker_lost};
use self::sources::Sources;
pub(crate) use self::tally::Tally;
use crate::Recycler;
use crate::node::Node;
use crate::plan::Lengths;

/// The code of a pipeline: each source with its stages, and the collation.
pub(crate) struct Recipe<T, B> {
    pub(crate) nodes: Vec<Arc<dyn Node<T>>>,
    pub(crate) collate: CollateFn<T, B>,
    pub(crate) as_arrays: Option<AsArrays<B>>,
    pub(crate) document_ops: Option<Arc<DocumentOps<T>>>,
}

/// A [`Recipe`] without its sample type.
pub(crate) trait Launch<B>: Send + Sync {
    fn find(&self, node: usize, key: &str) -> Result<Vec<u64>>;

    fn makes_arrays(&self) -> bool;

    /// The engine, and the lanes' states at the first step.
    fn launch(&self, runtime: &Arc<Runtime>) -> Result<(Engine<B>, Vec<LaneState>)>
    where
        B: Default;

    /// The rows of a packed evaluation.
    fn count_rows(&self, runtime: &Arc<Runtime>) -> Result<u64>;

    /// The lengths of some documents of each slot.
    fn measure(&self, runtime: &Arc<Runtime>) -> Result<Vec<Option<Lengths>>>;
}

impl<T: Send + 'static, B> Recipe<T, B> {
    fn sources(&self, runtime: &Arc<Runtime>) -> Arc<Sources<T>> {
        let nodes =
            runtime.plan.sources.iter().map(|it| Arc::clone(&self.nodes[it.node])).collect();
        let document_ops = self.document_ops.clone();
        Arc::new(Sources { runtime: runtime.clone(), nodes, document_ops, sample_nanos: 0.into() })
    }
}

impl<T: Send + 'static, B: Default + Send + 'static> Launch<B> for Recipe<T, B> {
    fn find(&self, node: usize, key: &str) -> Result<Vec<u64>> {
        self.nodes[node].find(key)
    }

    fn makes_arrays(&self) -> bool {
        self.as_arrays.is_some()
    }

    fn launch(&self, runtime: &Arc<Runtime>) -> Result<(Engine<B>, Vec<LaneState>)> {
        let collator = Arc::new(Collator {
            sources: self.sources(runtime),
            collate: Arc::clone(&self.collate),
            as_arrays: self.as_arrays,
            recycler: Recycler::new(runtime.budget.prefetch + 4),
        });
        if !runtime.plan.runs_lanes() {
            return Ok((direct::engine(collator), Vec::new()));
        }
        let lanes = restore::lanes_at_first_step(Arc::clone(&collator.sources))?;
        let states = lanes.states();
        Ok((ordering::engine(lanes, collator), states))
    }

    fn count_rows(&self, runtime: &Arc<Runtime>) -> Result<u64> {
        restore::lanes_at_first_step(self.sources(runtime))?.count_rows()
    }

    fn measure(&self, runtime: &Arc<Runtime>) -> Result<Vec<Option<Lengths>>> {
        measure::lengths(&self.sources(runtime))
    }
}
