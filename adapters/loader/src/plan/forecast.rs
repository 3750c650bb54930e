//! How much of each source a row takes, on average.

use feedline_core::lane::{PackMode, Weigh};

use super::schedule::PlannedPhase;
use super::{Plan, PlannedSource};

/// What a phase takes from one source. For packed documents it is an estimate, which only
/// [`Batches::estimate`](crate::Batches::estimate) makes, and which takes the rows to be full.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// Its share of the weights, from 0 to 1.
    pub share: f64,
    /// The samples that are used up for each row of a batch. A filter that was not tried adds more.
    pub samples_per_row: Option<f64>,
    /// The tokens that it gives for each row of a batch.
    pub tokens_per_row: Option<f64>,
}

/// Sums over some documents of a source.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lengths {
    pub(crate) read: u64,
    pub(crate) kept: u64,
    pub(crate) tokens: u64,
    /// The rows that they take if each has rows of its own.
    pub(crate) rows: u64,
}

/// The means for a sample that is kept.
#[derive(Clone, Copy)]
struct Mean {
    read: f64,
    tokens: f64,
    rows: f64,
}

impl Plan {
    /// What `phase` takes from each slot.
    pub(super) fn forecast(
        &self,
        phase: &PlannedPhase,
        lengths: &[Option<Lengths>],
    ) -> Vec<Forecast> {
        let slots = 0..self.sources.len();
        let share = |slot: usize| match self.settings.eval {
            true => self.sources[slot].config.info.samples() as f64 / self.samples().max(1) as f64,
            false => phase.share(slot),
        };
        let shares: Vec<f64> = slots.clone().map(share).collect();
        let mean = |slot: usize| match shares[slot] > 0.0 {
            true => self.mean(&self.sources[slot], lengths.get(slot).copied().flatten()),
            false => Some(Mean { read: 1.0, tokens: 1.0, rows: 1.0 }),
        };
        let Some(means) = slots.clone().map(mean).collect::<Option<Vec<Mean>>>() else {
            let unknown = |share| Forecast { share, samples_per_row: None, tokens_per_row: None };
            return shares.into_iter().map(unknown).collect();
        };

        // The sources that share a packer have their weights' sum of the rows.
        let sharing = slots.clone().filter(|&slot| self.sources[slot].shared_packer().is_some());
        let shared_weight: f64 = sharing.clone().map(|slot| shares[slot]).sum();
        let shared_rows: f64 = sharing.map(|slot| shares[slot] * means[slot].rows).sum();
        let kept = |slot: usize| match self.settings.weigh() {
            _ if self.settings.eval || shares[slot] == 0.0 => shares[slot],
            Weigh::Tokens => shares[slot] / means[slot].tokens,
            _ if self.sources[slot].shared_packer().is_some() => {
                shares[slot] * shared_weight / shared_rows
            }
            _ => shares[slot] / means[slot].rows,
        };
        let rows: f64 = slots.clone().map(|slot| kept(slot) * means[slot].rows).sum();
        let forecast = |slot: usize| {
            let (kept, mean) = (kept(slot) / rows.max(f64::MIN_POSITIVE), means[slot]);
            Forecast {
                share: shares[slot],
                samples_per_row: Some(kept * mean.read),
                tokens_per_row: self.row_cells().map(|_| kept * mean.tokens),
            }
        };
        slots.map(forecast).collect()
    }

    fn mean(&self, source: &PlannedSource, lengths: Option<Lengths>) -> Option<Mean> {
        let cells = self.row_cells().unwrap_or(1) as f64;
        if self.settings.packing.is_none() || source.config.info.row_tokens().is_some() {
            return Some(Mean { read: 1.0, tokens: cells, rows: 1.0 });
        }
        let lengths = lengths.filter(|lengths| lengths.tokens > 0)?;
        let mean = |sum: u64| sum as f64 / lengths.kept as f64;
        let rows = match source.packer.as_ref().map(|packer| packer.mode()) {
            None | Some(PackMode::Single) => mean(lengths.rows),
            Some(_) => mean(lengths.tokens) / cells,
        };
        Some(Mean { read: mean(lengths.read), tokens: mean(lengths.tokens), rows })
    }
}
