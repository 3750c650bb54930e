//! The `[[phase]]` tables of a pipeline file.

use std::collections::BTreeMap;

use feedline_loader::Phase;
use serde::{Deserialize, Serialize};

/// One phase of a [`Spec`](crate::Spec). See [`Phase`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PhaseSpec {
    /// Its first step.
    pub from_step: u64,
    /// The rows of the global batch.
    pub batch: Option<usize>,
    /// The sources' weights by name. One that is not named gets 0.
    pub weights: Option<BTreeMap<String, f64>>,
    /// The steps whose data is passed over before its first.
    pub skip: Option<u64>,
}

impl PhaseSpec {
    /// A phase that starts at `from_step`, and changes nothing yet.
    pub fn new(from_step: u64) -> Self {
        Self { from_step, batch: None, weights: None, skip: None }
    }

    /// Whether it gives the source of this name a weight above 0.
    pub(crate) fn uses(&self, name: &str) -> bool {
        self.weights.as_ref().and_then(|all| all.get(name)).is_some_and(|&weight| weight > 0.0)
    }

    /// The first key that cannot be used in a pipeline whose sources have these names, and why.
    pub(super) fn problem(&self, names: &[&str]) -> Option<(&'static str, String)> {
        if self.batch == Some(0) {
            return Some(("batch", "it must be at least 1".into()));
        }
        let weights = self.weights.as_ref()?;
        let message = if let Some(name) = weights.keys().find(|it| !names.contains(&it.as_str())) {
            match names {
                [] => format!("no source is named {name}, and the source has no name"),
                _ => format!("no source is named {name}, only: {}", names.join(", ")),
            }
        } else if weights.values().any(|weight| !(0.0..f64::INFINITY).contains(weight)) {
            "a weight must be 0 or more".into()
        } else if weights.values().all(|&weight| weight == 0.0) {
            "no source has a weight above 0".into()
        } else {
            return None;
        };
        Some(("weights", message))
    }

    pub(crate) fn to_phase(&self) -> Phase {
        let mut phase = Phase::from_step(self.from_step);
        if let Some(rows) = self.batch {
            phase = phase.batch(rows);
        }
        if let Some(weights) = &self.weights {
            phase = phase.weights(weights.clone());
        }
        match self.skip {
            Some(steps) => phase.skip(steps),
            None => phase,
        }
    }
}
