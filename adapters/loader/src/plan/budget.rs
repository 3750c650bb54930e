//! How a rank's read-ahead is shared among its batches, lanes and sources.
//!
//! The shares are fixed at the start, so no lane ever waits for another to free memory.
//!
//! With no filter, mix, packing or windows, batches have all of it.
//!
//! | Held ahead | Counted as | Minimum, whatever the budget |
//! | --- | --- | --- |
//! | Windows of remote or compressed data | The source's mean stored size a sample | Per lane, one window of a compressed source, or else one sample |
//! | Mapped samples, about two steps' worth | The same, whatever a map makes of them | Per lane, one step's rows and one more sample of each source |
//! | Batches, up to `prefetch` (8) | Their samples, plus the size of `Arrays`; for other types, their samples twice | Two |
//!
//! Without `Info::with_bytes`, a sample counts as one byte.

use feedline_core::Shuffle;

use super::{Plan, PlannedSource};

/// Enough for a default window in each of 64 lanes, since one fetched in parts is slow. Eight
/// ranks hold at most 6 GiB.
const DEFAULT_BYTES: u64 = 768 << 20;
const DEFAULT_PREFETCH: usize = 8;
/// The part of the budget that windows may take. Batches and mapped samples halve what is left.
const WINDOWS_SHARE: f64 = 0.75;
/// This much under way hides a store's latency, so a larger budget is not spent on more.
const FETCH_AHEAD_BYTES: f64 = (128 << 20) as f64;
const MAX_WINDOWS_AHEAD: f64 = 16.0;

pub(crate) struct Budget {
    /// The most batches that are ready or being made, whatever their size.
    pub(crate) prefetch: usize,
    bytes_for_batches: u64,
    /// The stored size of a step's samples on this rank.
    step_bytes: u64,
    /// What each lane may hold of each source, if the run has lanes.
    pub(crate) lanes: Vec<LaneBudget>,
    /// The budget that whole windows would need, if some must be fetched in parts.
    pub(super) needed_for_windows: Option<u64>,
}

/// Numbers of samples.
#[derive(Clone, Copy)]
pub(crate) struct LaneBudget {
    /// Those in one read: a window, unless that is over the budget.
    pub(crate) read: usize,
    /// Those that are being read, or wait for their stages.
    pub(crate) unmapped: usize,
    /// Those that are being mapped, or wait for their rows.
    pub(crate) mapped: usize,
}

impl Budget {
    pub(crate) fn new(plan: &Plan) -> Self {
        let total = plan.settings.read_ahead.unwrap_or(DEFAULT_BYTES);
        let threads = if plan.is_columnar() { plan.threads } else { 0 };
        let sources = plan.sources.iter().enumerate();
        let row_bytes: f64 = sources
            .map(|(slot, one)| plan.schedule.max_share(slot) * one.mean_bytes() as f64)
            .sum();
        let mut budget = Self {
            prefetch: plan.settings.prefetch.unwrap_or(DEFAULT_PREFETCH.max(2 * threads)),
            bytes_for_batches: total,
            step_bytes: (row_bytes * plan.max_local_rows() as f64) as u64,
            lanes: Vec::new(),
            needed_for_windows: None,
        };
        if plan.runs_lanes() {
            budget.share_with_lanes(plan, total as f64, row_bytes);
        }
        budget
    }

    fn share_with_lanes(&mut self, plan: &Plan, total: f64, row_bytes: f64) {
        let lanes = plan.streams() as f64;
        // For each source, the bytes of one window in every lane, and of those worth reading early.
        let sizes = |(slot, source): (usize, &PlannedSource)| {
            let info = &source.config.info;
            let windows = lanes * window_samples(plan, source) * source.mean_bytes() as f64;
            let early = match (info.remote, info.sequential) {
                (true, false) => (FETCH_AHEAD_BYTES * plan.schedule.max_share(slot) / windows)
                    .floor()
                    .clamp(1.0, MAX_WINDOWS_AHEAD),
                (true, true) => 1.0,
                (false, _) => 0.25,
            };
            (windows, windows * early)
        };
        let (windows, early): (Vec<f64>, Vec<f64>) =
            plan.sources.iter().enumerate().map(sizes).unzip();
        let (all_windows, all_early) = (windows.iter().sum::<f64>(), early.iter().sum::<f64>());
        let sources = || plan.sources.iter().zip(&windows);
        let compressed: f64 =
            sources().filter(|it| it.0.config.info.sequential).map(|it| it.1).sum();
        let for_windows = (WINDOWS_SHARE * total).min(all_windows + all_early).max(compressed);
        let half_of_rest = (total - for_windows).max(0.0) / 2.0;
        self.bytes_for_batches = half_of_rest as u64;

        for (slot, (source, &windows)) in sources().enumerate() {
            let held_windows = if for_windows > all_windows {
                1.0 + early[slot] / windows.max(1.0) * (for_windows - all_windows) / all_early
            } else if for_windows == all_windows || source.config.info.sequential {
                1.0
            } else {
                if source.config.info.remote && source.order.shuffle() == Shuffle::Window {
                    self.needed_for_windows = Some((all_windows / WINDOWS_SHARE).ceil() as u64);
                }
                (for_windows - compressed) / (all_windows - compressed)
            };
            let window = window_samples(plan, source);
            let unmapped = ((held_windows * window).round() as usize).max(1);
            self.lanes.push(LaneBudget {
                read: unmapped.min(window as usize),
                unmapped,
                mapped: (half_of_rest / row_bytes * plan.schedule.max_share(slot) / lanes) as usize,
            });
        }
    }

    /// How many batches may be ready or being made, if a finished one holds `batch_bytes`. Two are
    /// always allowed, so that the workers can start on one while they finish another.
    pub(crate) fn batches(&self, batch_bytes: Option<u64>) -> u64 {
        // A step in the making holds its samples, and a recycled batch.
        let bytes = self.step_bytes.saturating_add(batch_bytes.unwrap_or(self.step_bytes));
        let fit = self.bytes_for_batches / bytes.max(1);
        fit.max(2).min(self.prefetch as u64)
    }
}

/// The most samples that a lane reads at once ahead of their stages: a window, or with another
/// shuffle a chunk. A local source that can seek is read and mapped in one job, so it has none.
fn window_samples(plan: &Plan, source: &PlannedSource) -> f64 {
    let (order, layout) = (&source.order, plan.layout);
    let in_epoch = order.samples() / layout.lanes() as u64 + layout.lane_width() as u64;
    match order.shuffle() {
        _ if !source.config.info.reads_in_bulk() => 0.0,
        Shuffle::Window => {
            // A lane has its part of a team's window, in whole steps.
            let team = order.team_size() as u64;
            let rounding = if team > 1 { layout.lane_width() as u64 } else { 0 };
            (order.window_samples() / team + rounding).min(in_epoch) as f64
        }
        _ => source.chunk() as f64,
    }
}
