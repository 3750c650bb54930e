//! What a checkpoint of the current version holds.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use serde::{Deserialize, Serialize};

use super::Identity;
use crate::lane::LaneState;

/// The choices that a job's earlier launches made about its order, which every later launch keeps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// The [`Identity::fingerprint`] with which the job began.
    pub fingerprint: u64,
    /// The sources whose orders are [rotated](crate::Order::rotated).
    pub rotated: Vec<u32>,
    /// The epochs that follow a padded step: see [`crate::Order::with_fresh_starts`].
    pub fresh_starts: Vec<u64>,
    /// Whether the job packs its small sources on one lane, which every rank runs.
    pub shared_lane: bool,
    /// The steps before this one were in version 1 of the order, where that differs. Otherwise 0.
    pub corrected_at: u64,
    /// Whether the job began in version 1 of the order, and so keeps its lanes out of teams.
    pub began_in_version_1: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fields {
    pub(super) identity: Identity,
    /// Absent if the state points into version 1 of the order.
    pub(super) history: Option<History>,
    pub(super) step: u64,
    pub(super) began: u64,
    /// The rows so far that lay past the end of a finite run.
    pub(super) padded: usize,
    /// Whether a signal ended the run here, so that other ranks may have got further.
    pub(super) stopped: bool,
    /// The batch that `rows` are of: the one at step `began`.
    pub(super) batch: usize,
    pub(super) rows: Vec<Range<usize>>,
    pub(super) lanes: Vec<LaneState>,
    /// The lanes that ran past `step`: each one's last earlier state, and the step of that.
    pub(super) earlier: Vec<(u64, LaneState)>,
}

impl Fields {
    pub(super) fn fingerprint(&self) -> u64 {
        self.history.as_ref().map_or_else(|| self.identity.fingerprint(), |it| it.fingerprint)
    }

    /// What differs between the two runs before `step`.
    pub(super) fn differences(&self, other: &Self, step: u64) -> Vec<String> {
        // A job resumed from version 1 keeps its fingerprint, though its identity may differ.
        let upgraded = self.history.is_some() != other.history.is_some()
            && self.fingerprint() == other.fingerprint()
            && self.identity.fingerprint() != other.identity.fingerprint();
        if upgraded { Vec::new() } else { self.identity.differences(&other.identity, step) }
    }

    /// Gives the rows as the same parts of `batch`, a multiple of their own.
    pub(super) fn scale_rows(&mut self, batch: usize) {
        let factor = batch / core::mem::replace(&mut self.batch, batch);
        self.rows.iter_mut().for_each(|rows| {
            *rows = rows.start.saturating_mul(factor)..rows.end.saturating_mul(factor);
        });
    }
}
