//! Which rows of which lane make up each step, when the batch changes or steps are skipped.

use alloc::vec::Vec;
use core::ops::Range;

use crate::{Error, Finite, Layout, Place, Remainder, Result};

/// No run reaches this many rows, so counts of them cannot overflow.
const MAX_ROWS: u128 = 1 << 62;

/// Cuts the lanes' endless sequences of rows into steps.
///
/// The lanes take *turns*: turn t is the next row of lane t mod L. A step takes as many turns as
/// its batch has rows, and holds them lane by lane. So the batch may change to any size at any
/// step, and every lane goes on from where it was.
///
/// ```
/// use feedline_core::{Layout, Timeline};
///
/// let mut timeline = Timeline::new(Layout::new(8)?.with_lanes(4)?);
/// timeline.add_phase(10, 16, 0)?;
/// timeline.add_phase(20, 16, 5)?;
/// assert_eq!(timeline.lane_rows(0, 9), 18..20);
/// assert_eq!(timeline.lane_rows(0, 10), 20..24);
/// assert_eq!(timeline.lane_rows(0, 20), 80..84);
/// # Ok::<(), feedline_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timeline {
    layout: Layout,
    /// The first starts at step 0.
    spans: Vec<Span>,
}

/// Steps with one batch size, and no gap between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Span {
    from_step: u64,
    batch: usize,
    /// The steps whose turns are passed over before `from_step`.
    skip: u64,
    /// The turns before those.
    start: u128,
}

impl Span {
    fn first_turn(&self, step: u64) -> u128 {
        let steps = u128::from(self.skip) + u128::from(step - self.from_step);
        self.start + steps * self.batch as u128
    }
}

impl Timeline {
    /// Steps that all have the batch of `layout`.
    pub fn new(layout: Layout) -> Self {
        let span = Span { from_step: 0, batch: layout.batch(), skip: 0, start: 0 };
        Self { layout, spans: alloc::vec![span] }
    }

    /// From `from_step` on, a step has `batch` rows. Before it, `skip` such steps are passed over.
    /// Phases must be added in the order of their steps.
    pub fn add_phase(&mut self, from_step: u64, batch: usize, skip: u64) -> Result<()> {
        Layout::new(batch)?;
        let last = self.spans[self.spans.len() - 1];
        if from_step < last.from_step || from_step == last.from_step && last.skip > 0 {
            return Err(Error::new("phases must be in the order of their steps"));
        }
        let span = Span { from_step, batch, skip, start: last.first_turn(from_step) };
        if span.first_turn(from_step) > MAX_ROWS {
            return Err(Error::new("a phase must start within 2^62 rows"));
        }
        if (from_step, last.skip) == (last.from_step, 0) {
            self.spans.pop();
        }
        self.spans.push(span);
        Ok(())
    }

    /// Makes `step` go on from turn `turn`, since a run that ended before it had padding.
    pub fn restart(&mut self, step: u64, turn: u128) {
        let (mut at, span) = (self.span_number(step), self.span(step));
        if span.from_step < step {
            at += 1;
            self.spans.insert(at, Span { from_step: step, skip: 0, ..span });
        }
        self.spans[at].start = turn;
        for at in at + 1..self.spans.len() {
            self.spans[at].start = self.spans[at - 1].first_turn(self.spans[at].from_step);
        }
    }

    fn span_number(&self, step: u64) -> usize {
        self.spans.partition_point(|span| span.from_step <= step) - 1
    }

    fn span(&self, step: u64) -> Span {
        self.spans[self.span_number(step)]
    }

    /// The lanes, and the batch by which the orders deal their positions to them.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The rows of the global batch at `step`.
    pub fn batch(&self, step: u64) -> usize {
        self.span(step).batch
    }

    /// The batch at `steps.start`, and each one that begins later in `steps`.
    pub fn batches(&self, steps: Range<u64>) -> impl Iterator<Item = usize> {
        let (first, later) = (self.batch(steps.start), self.span_number(steps.start) + 1);
        let later = self.spans[later..].iter().take_while(move |span| span.from_step < steps.end);
        [first].into_iter().chain(later.map(|span| span.batch))
    }

    /// The turns that `step` takes.
    pub fn turns(&self, step: u64) -> Range<u128> {
        let span = self.span(step);
        span.first_turn(step)..span.first_turn(step) + span.batch as u128
    }

    /// The turns that are taken once the steps before `step` are, without a skip at `step`.
    pub fn turns_before(&self, step: u64) -> u128 {
        let span = self.span(step);
        if span.from_step == step { span.start } else { span.first_turn(step) }
    }

    /// Whether a lane can count its rows up to `step`.
    pub fn reaches(&self, step: u64) -> bool {
        self.turns(step).start <= MAX_ROWS
    }

    /// The step of the orders that has the same samples in the same rows as `step`, if there is one.
    pub fn order_step(&self, step: u64) -> Option<u64> {
        let (span, batch) = (self.span(step), self.layout.batch() as u128);
        let turn = span.first_turn(step);
        let is_whole = span.batch as u128 == batch && turn.is_multiple_of(batch);
        (turn / batch).try_into().ok().filter(|_| is_whole)
    }

    /// How many of the first `turns` turns are those of `lane`.
    pub fn rows_in(&self, lane: usize, turns: u128) -> u64 {
        let lanes = self.layout.lanes();
        ((turns + (lanes - 1 - lane) as u128) / lanes as u128).try_into().unwrap_or(u64::MAX)
    }

    /// The numbers, among all the rows that `lane` makes, of those that `step` holds.
    pub fn lane_rows(&self, lane: usize, step: u64) -> Range<u64> {
        let turns = self.turns(step);
        self.rows_in(lane, turns.start)..self.rows_in(lane, turns.end)
    }

    /// Where those rows lie in the global batch.
    pub fn batch_rows(&self, lane: usize, step: u64) -> Range<usize> {
        let (turns, lanes) = (self.turns(step), self.layout.lanes() as u128);
        let start = |lane: usize| {
            let lower =
                |turns: u128| turns / lanes * lane as u128 + (turns % lanes).min(lane as u128);
            (lower(turns.end) - lower(turns.start)) as usize
        };
        start(lane)..start(lane + 1)
    }

    /// The lanes that have a row among `rows` of a batch of this size, at some step.
    pub fn lanes_of(
        &self,
        rows: &Range<usize>,
        batch: usize,
    ) -> impl Iterator<Item = usize> + use<> {
        let (lanes, Range { start, end }) = (self.layout.lanes(), rows.clone());
        // Each lane has `width` rows, and any `rest` adjacent ones, in a circle, have one more.
        let (width, rest) = (batch / lanes, batch % lanes);
        (0..lanes)
            .skip_while(move |lane| (lane + 1) * width + rest.min(lane + 1) <= start)
            .take_while(move |lane| lane * width + (rest + lane).saturating_sub(lanes) < end)
    }

    /// Where row number `row` of `lane` is delivered, unless it is skipped.
    pub fn locate(&self, lane: usize, row: u64) -> Option<Place> {
        let turn = self.turn(lane, row);
        let span = self.spans[self.spans.partition_point(|span| span.start <= turn) - 1];
        let steps = turn.checked_sub(span.first_turn(span.from_step))? / span.batch as u128;
        let step = span.from_step.checked_add(steps.try_into().ok()?)?;
        let before = (row - self.lane_rows(lane, step).start) as usize;
        Some(Place { step, row: self.batch_rows(lane, step).start + before })
    }

    fn turn(&self, lane: usize, row: u64) -> u128 {
        u128::from(row) * self.layout.lanes() as u128 + lane as u128
    }

    /// The steps of a run that ends where `finite` does in the orders. With [`Remainder::Drop`],
    /// it stops before the first step that has padding.
    pub fn steps(&self, finite: Finite, remainder: Remainder) -> u64 {
        let lanes = 0..self.layout.lanes();
        let ends = lanes.map(|lane| self.turn(lane, finite.lane_rows(self.layout, lane)));
        if remainder == Remainder::Drop {
            let padding = ends.min().unwrap_or(0);
            return self.first_step_where(|span| padding.saturating_sub(span.batch as u128 - 1));
        }
        // The last turn that holds a sample is one round before the last of the ends.
        let end = (ends.max().unwrap_or(0) + 1).saturating_sub(self.layout.lanes() as u128);
        self.first_step_from(end)
    }

    /// The first step whose turns start at `turn` or later.
    pub fn first_step_from(&self, turn: u128) -> u64 {
        self.first_step_where(|_| turn)
    }

    /// The first step that starts at `least_turn` of its span or later.
    fn first_step_where(&self, least_turn: impl Fn(&Span) -> u128) -> u64 {
        let ends = self.spans[1..].iter().map(|span| u128::from(span.from_step)).chain([u128::MAX]);
        let step = self.spans.iter().zip(ends).find_map(|(span, end)| {
            let turns = least_turn(span).saturating_sub(span.first_turn(span.from_step));
            let step = u128::from(span.from_step) + turns.div_ceil(span.batch as u128);
            (step < end).then_some(step)
        });
        step.and_then(|step| step.try_into().ok()).unwrap_or(u64::MAX)
    }
}
