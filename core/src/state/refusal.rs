//! Why a checkpoint does not fit a pipeline, and what would make it fit.

use alloc::format;
use alloc::string::String;

use super::Identity;
use super::setting::Change;
use crate::{Error, Result};

/// Refuses `now` unless it gives the same steps before `step` as `saved` did.
pub(super) fn check(saved: &Identity, now: &Identity, step: u64) -> Result<()> {
    match saved.differences(now, step).join("; ") {
        found if found.is_empty() => Ok(()),
        found => Err(Error::new(format_args!("the checkpoint was saved with {found}"))
            .cure(cure(saved, now, step))),
    }
}

fn cure(saved: &Identity, now: &Identity, step: u64) -> String {
    let changes = saved.changes(now, step);
    let mut keys = String::new();
    if saved.batch != now.batch {
        keys += &format!("\n    batch = {}", now.batch);
    }
    let is_weights = |change: &&Change| {
        let setting = change.setting();
        setting.name == "weights"
            && setting.phase.is_none()
            && !matches!(change, Change::Removed(_))
    };
    if let Some(weights) = changes.iter().find(is_weights) {
        keys += &format!("\n    weights = {}", weights.setting().shown);
    }
    if !keys.is_empty() {
        return format!(
            "to change that from here on, put the old values back (a new source goes last, with a weight of 0), and add a phase:\n    [[phase]]\n    from_step = {step}{keys}"
        );
    }
    match changes.first().and_then(|change| change.setting().phase) {
        Some(phase) => format!(
            "it is at step {step}, so only phases from there on may change; start the phase at step {step} or later, or resume from a checkpoint up to step {phase}"
        ),
        None => format!(
            "resume with the settings and data of that run, or start a new order from step {step}"
        ),
    }
}
