//! A lane's readers: one for each stream that it draws from, while that source has a weight.

use std::sync::Arc;

use feedline_core::Result;

use super::document::Document;
use super::lane_reader::LaneReader;
use super::sources::Sources;

pub(super) struct Readers<T> {
    sources: Arc<Sources<T>>,
    lane: usize,
    /// For each slot, a reader of each of the lane's streams, or none.
    slots: Vec<Vec<LaneReader<T>>>,
}

impl<T: Send + 'static> Readers<T> {
    pub(super) fn new(sources: &Arc<Sources<T>>, lane: usize) -> Self {
        let slots = sources.nodes.iter().map(|_| Vec::new()).collect();
        Self { sources: Arc::clone(sources), lane, slots }
    }

    /// Starts to read a source from `cursor`, unless it is being read. A step is expected to use
    /// `usual` of its samples.
    pub(super) fn start(&mut self, slot: usize, cursor: u64, usual: usize) {
        let plan = &self.sources.runtime.plan;
        let streams = plan.streams_per_lane();
        for stream in self.slots[slot].len()..streams {
            let (next, usual) = (plan.stream_cursor(stream, cursor), usual.div_ceil(streams));
            self.slots[slot].push(LaneReader::start(
                &self.sources,
                self.lane + stream,
                slot,
                next,
                usual,
            ));
        }
    }

    /// Drops what has been read ahead of a source.
    pub(super) fn stop(&mut self, slot: usize) {
        self.slots[slot].clear();
    }

    pub(super) fn stop_all(&mut self) {
        self.slots.iter_mut().for_each(Vec::clear);
    }

    /// Waits for the sample at `cursor`, which is the next of its source.
    pub(super) fn pop(&mut self, slot: usize, cursor: u64) -> Result<Document<T>> {
        if self.slots[slot].is_empty() {
            self.start(slot, cursor, 1);
        }
        self.slots[slot][self.sources.runtime.plan.stream_of(cursor)].pop()
    }

    pub(super) fn end_step(&mut self) {
        self.slots.iter_mut().flatten().for_each(LaneReader::end_step);
    }
}
