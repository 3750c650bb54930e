//! Settings by name, so that a refused checkpoint can say which one has changed.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::Fingerprint;

/// The most characters of a value that are kept for messages.
const MAX_SHOWN: usize = 200;

/// One setting of a pipeline, of one of its sources, or of a phase.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub(super) name: String,
    source: Option<u32>,
    /// The step of its phase. One without holds from the start, and is in the fingerprint too.
    pub(super) phase: Option<u64>,
    /// How messages show the value. Only the hash is compared.
    pub(super) shown: String,
    hash: u64,
}

impl Setting {
    /// The setting `name`, with a value that is compared as it is shown.
    pub fn new(name: &str, value: impl ToString) -> Self {
        let mut shown = value.to_string();
        let hash = Fingerprint::new().bytes(shown.as_bytes()).finish();
        if let Some((end, _)) = shown.char_indices().nth(MAX_SHOWN) {
            shown.replace_range(end.., "...");
        }
        Self { name: name.into(), source: None, phase: None, shown, hash }
    }

    /// Compares the value by `hash`.
    #[must_use]
    pub fn hashed(self, hash: Fingerprint) -> Self {
        Self { hash: hash.finish(), ..self }
    }

    /// Makes it a setting of the source with this number.
    #[must_use]
    pub fn of_source(self, number: u32) -> Self {
        Self { source: Some(number), ..self }
    }

    /// Makes it a setting of the phase that starts at `step`.
    #[must_use]
    pub fn in_phase(self, step: u64) -> Self {
        Self { phase: Some(step), ..self }
    }

    /// Adds its name, its source and its value to `hash`.
    pub fn fingerprint(&self, hash: Fingerprint) -> Fingerprint {
        let source = self.source.map_or(u64::MAX, u64::from);
        hash.bytes(self.name.as_bytes()).word(source).word(self.hash)
    }

    /// Whether any step before `step` depends on it.
    pub(super) fn holds_before(&self, step: u64) -> bool {
        self.phase.is_none_or(|from| from < step)
    }

    fn key(&self) -> (Option<u64>, Option<u32>, &str) {
        (self.phase, self.source, &self.name)
    }
}

/// A setting that a saved pipeline and another do not share.
pub(super) enum Change<'a> {
    Added(&'a Setting),
    Removed(&'a Setting),
    Changed { then: &'a Setting, now: &'a Setting },
}

impl<'a> Change<'a> {
    /// The changes among the settings that are `wanted`, in the order of their phases.
    pub(super) fn all(
        then: &'a [Setting],
        now: &'a [Setting],
        wanted: impl Fn(&Setting) -> bool,
    ) -> Vec<Self> {
        // Settings with the same key are paired in their order.
        let by_key = |settings: &'a [Setting]| {
            let mut settings: Vec<&Setting> = settings.iter().filter(|it| wanted(it)).collect();
            settings.sort_by_key(|setting| setting.key());
            let alike = settings.chunk_by(|a, b| a.key() == b.key());
            let numbered = alike.flat_map(|alike| alike.iter().enumerate());
            BTreeMap::from_iter(numbered.map(|(number, &it)| ((it.key(), number), it)))
        };
        let (then, now) = (by_key(then), by_key(now));
        let added = now.iter().filter(|it| !then.contains_key(it.0)).map(|it| Self::Added(it.1));
        let changed = then.iter().filter_map(|(key, &then)| match now.get(key) {
            Some(&now) => (now.hash != then.hash).then_some(Self::Changed { then, now }),
            None => Some(Self::Removed(then)),
        });
        let mut changes: Vec<Self> = changed.chain(added).collect();
        changes.sort_by_key(|change| change.setting().phase);
        changes
    }

    /// The setting as it is now, unless it is gone.
    pub(super) fn setting(&self) -> &'a Setting {
        match self {
            Self::Added(setting) | Self::Removed(setting) | Self::Changed { now: setting, .. } => {
                setting
            }
        }
    }

    /// What follows "saved with". All settings of a phase that `saved` lacks give the same phrase.
    pub(super) fn phrase(&self, saved: &[Setting]) -> String {
        let Setting { name, source, phase, shown, .. } = self.setting();
        if let Some(step) = phase.filter(|_| saved.iter().all(|it| it.phase != *phase)) {
            return format!("no phase from step {step}");
        }
        let source = source.map(|it| format!(" in source number {}", u64::from(it) + 1));
        let phase = phase.map(|step| format!(" from step {step}"));
        let place = source.unwrap_or_default() + &phase.unwrap_or_default();
        match self {
            Self::Added(_) => format!("no {name} {shown}{place}"),
            Self::Removed(_) => format!("{name} {shown}{place}, which is gone"),
            Self::Changed { then, .. } if then.shown == *shown => {
                format!("{name} {shown}{place}, but with other contents or settings")
            }
            Self::Changed { then, .. } => format!("{name} {}{place}, not {shown}", then.shown),
        }
    }
}
