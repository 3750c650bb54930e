//! The settings and the data that a checkpoint belongs to.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::setting::{Change, Setting};
use crate::lane::PackLong;
use crate::{Fingerprint, Layout, Order, Shuffle};

/// The most settings that one message names.
const MAX_NAMED: usize = 4;

/// What an order depends on. A [`State`](super::State) resumes only a pipeline with the same identity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub(super) seed: u64,
    pub(super) batch: usize,
    /// 0 where the order does not depend on the lanes.
    pub(super) lanes: usize,
    /// Each different shuffle among the sources.
    pub(super) shuffles: Vec<String>,
    pub(super) samples: u64,
    pub(super) data: u64,
    pub(super) pipeline: u64,
    /// Absent with no packer, and in a checkpoint of version 1.
    pub(super) long: Option<PackLong>,
    /// A hash of all of each source's samples, where that is known.
    pub(super) contents: Vec<Option<u64>>,
    /// The phases so far, and the names of what the hashes above cover.
    pub(super) settings: Vec<Setting>,
}

impl Identity {
    /// The identity of a pipeline with no source yet. `pipeline` covers its mix, filters and packer.
    pub fn new(seed: u64, layout: Layout, pipeline: Fingerprint) -> Self {
        let (batch, pipeline) = (layout.batch(), pipeline.finish());
        Self {
            seed,
            batch,
            lanes: 0,
            shuffles: Vec::new(),
            samples: 0,
            data: 0,
            pipeline,
            long: None,
            contents: Vec::new(),
            settings: Vec::new(),
        }
    }

    /// Adds a source: its order, and a fingerprint of its data.
    #[must_use]
    pub fn source(mut self, order: &Order, data: Fingerprint) -> Self {
        let shuffle = order.shuffle();
        if !self.shuffles.iter().any(|name| name == shuffle.name()) {
            self.shuffles.push(shuffle.name().into());
        }
        let mut pipeline = Fingerprint::new().word(self.pipeline).bytes(shuffle.name().as_bytes());
        if shuffle == Shuffle::Window {
            self.lanes = order.layout().lanes();
            pipeline = pipeline.word(order.window_samples());
        }
        self.pipeline = pipeline.finish();
        self.samples = self.samples.saturating_add(order.samples());
        self.data = data.word(order.samples()).word(self.data).finish();
        self
    }

    /// Adds a hash of all of each source's samples. One that is not known matches any.
    #[must_use]
    pub fn contents(self, contents: Vec<Option<u64>>) -> Self {
        Self { contents, ..self }
    }

    /// Adds settings by name. Those of no phase only serve messages, so the hashes must cover them.
    #[must_use]
    pub fn settings(mut self, settings: impl IntoIterator<Item = Setting>) -> Self {
        self.settings.extend(settings);
        self
    }

    /// The identity without the phases that start at `step` or later.
    #[must_use]
    pub fn before(mut self, step: u64) -> Self {
        self.settings.retain(|setting| setting.holds_before(step));
        self
    }

    /// The identity with the hashes of only the first `count` sources' contents.
    #[must_use]
    pub fn contents_of_first(mut self, count: usize) -> Self {
        self.contents.truncate(count);
        self
    }

    /// Takes from `other` the hashes of contents that are not known here.
    pub(super) fn learn_contents(&mut self, other: &Self) {
        self.contents
            .iter_mut()
            .zip(&other.contents)
            .for_each(|(own, other)| *own = own.or(*other));
    }

    /// Says that lanes carry state of their own, so that their number matters.
    #[must_use]
    pub fn stateful_lanes(self, layout: Layout) -> Self {
        Self { lanes: layout.lanes(), ..self }
    }

    /// Says what the packer does with long documents.
    #[must_use]
    pub fn pack_long(self, long: PackLong) -> Self {
        Self { long: Some(long), ..self }
    }

    /// A hash of everything except the lanes, the contents and the phases.
    pub fn fingerprint(&self) -> u64 {
        let hash = Fingerprint::new().word(self.seed).word(self.batch as u64);
        let hash = hash.word(self.data).word(self.pipeline);
        match self.long {
            None | Some(PackLong::Truncate) => hash.finish(),
            Some(PackLong::Split) => hash.word(1).finish(),
            Some(PackLong::Drop) => hash.word(2).finish(),
        }
    }

    /// The named settings in which a saved identity and `now` differ before `step`.
    pub(super) fn changes<'a>(&'a self, now: &'a Self, step: u64) -> Vec<Change<'a>> {
        let starts_alike = (self.pipeline, self.data) == (now.pipeline, now.data);
        Change::all(&self.settings, &now.settings, |setting| {
            setting.holds_before(step) && (setting.phase.is_some() || !starts_alike)
        })
    }

    /// What differs between a saved identity and `now` before `step`, a phrase each.
    pub(super) fn differences(&self, now: &Self, step: u64) -> Vec<String> {
        let mut found = Vec::new();
        let mut compare = |what: &str, then: String, now: String| {
            if then != now {
                found.push(format!("{what} {then}, not {now}"));
            }
        };
        compare("seed", format!("{}", self.seed), format!("{}", now.seed));
        compare("batch size", format!("{}", self.batch), format!("{}", now.batch));
        compare("shuffle", self.shuffles.join(" and "), now.shuffles.join(" and "));
        if self.lanes != 0 && now.lanes != 0 {
            compare("lanes", format!("{}", self.lanes), format!("{}", now.lanes));
        }
        if let Some((then, now)) = self.long.zip(now.long) {
            compare("pack_long", format!("{then}"), format!("{now}"));
        }
        let changes = self.changes(now, step);
        let mut phrases: Vec<_> = changes.iter().map(|it| it.phrase(&self.settings)).collect();
        phrases.dedup();
        found.extend(phrases.into_iter().take(MAX_NAMED));
        let mut contents = self.contents.iter().zip(&now.contents).filter_map(|(a, b)| a.zip(*b));
        if self.samples != now.samples {
            found.push(format!("other data ({} samples, not {})", self.samples, now.samples));
        } else if self.data != now.data || contents.any(|(then, now)| then != now) {
            found.push("other data (as many samples, but other contents)".into());
        }
        if found.is_empty() && self.pipeline != now.pipeline {
            found.push("another pipeline (its weights, filters, packing or block size)".into());
        }
        found
    }
}
