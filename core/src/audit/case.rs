//! What the rules judge by, and what they have found so far.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::advice::Cause;
use super::census::Census;
use super::{Facts, Figure, Finding, Intended, Kind, Verdict, Writer};
use crate::log::{Key, Keys};

/// How many keys a finding names.
pub(super) const EXAMPLES: usize = 3;

/// What a finding rests on.
#[derive(Debug, Default)]
pub(super) struct Evidence {
    pub(super) ranks: Vec<u32>,
    pub(super) steps: [u64; 2],
    pub(super) keys: Vec<u32>,
    pub(super) affected: u64,
    pub(super) figures: Vec<Figure>,
}

pub(super) struct Case<'a> {
    pub(super) facts: &'a Facts,
    pub(super) census: &'a Census,
    /// The keys that were delivered, in storage order.
    pub(super) stored: &'a [u32],
    pub(super) keys: &'a Keys,
    pub(super) notes: Vec<String>,
    /// The keys that a blend repeats, which the counts leave out.
    pub(super) upsampled: u64,
    /// The samples that were never delivered, where their number is known.
    pub(super) unseen: u64,
    /// The root cause first.
    pub(super) findings: Vec<Finding>,
}

impl<'a> Case<'a> {
    pub(super) fn new(
        facts: &'a Facts,
        census: &'a Census,
        stored: &'a [u32],
        keys: &'a Keys,
    ) -> Self {
        let (notes, findings) = (Vec::new(), Vec::new());
        Self { facts, census, stored, keys, notes, upsampled: 0, unseen: 0, findings }
    }

    pub(super) fn has(&self, kinds: &[Kind]) -> bool {
        self.findings.iter().any(|finding| kinds.contains(&finding.kind))
    }

    pub(super) fn intends(&self, intended: Intended) -> bool {
        self.facts.intended.contains(&intended)
    }

    /// The keys that a whole epoch holds, of those that are counted.
    pub(super) fn epoch_size(&self) -> Option<u64> {
        let size = self.facts.samples.filter(|_| self.facts.intended.is_empty())?;
        Some((size >> self.facts.halvings).saturating_sub(self.upsampled).clamp(1, u64::MAX >> 2))
    }

    /// Evidence that concerns every rank and step.
    pub(super) fn everywhere(&self, affected: u64) -> Evidence {
        let ranks = self.census.active().map(|(rank, _)| rank).collect();
        let steps = [self.census.first_step, self.census.clock.step];
        Evidence { ranks, steps, affected, ..Evidence::default() }
    }

    pub(super) fn report(
        &mut self,
        kind: Kind,
        seen: String,
        cause: Cause,
        evidence: Evidence,
    ) -> &mut Finding {
        let Evidence { ranks, steps, keys, affected, figures } = evidence;
        let ranks = ranks.iter().map(|&rank| self.rank_name(rank)).collect();
        let examples = keys.iter().take(EXAMPLES).map(|&key| self.key_name(key)).collect();
        let (cause, cure, affected) =
            (cause.text().into(), cause.cure(self.writer()), self.scaled(affected));
        let finding =
            Finding { kind, seen, cause, cure, ranks, steps, examples, affected, figures };
        self.findings.push_mut(finding)
    }

    fn writer(&self) -> Writer {
        let is_index = |&key: &u32| match self.keys.get(key) {
            Key::Text(text) => text.parse::<u64>().is_ok_and(|index| index.to_string() == text),
            Key::Stored { .. } => false,
        };
        match self.facts.writer {
            Some(writer) => writer,
            None if self.stored.iter().take(EXAMPLES).all(is_index) => Writer::Sampler,
            None => Writer::Stream,
        }
    }

    pub(super) fn rank_name(&self, rank: u32) -> String {
        self.facts.rank_names.get(rank as usize).cloned().unwrap_or_else(|| rank.to_string())
    }

    /// `rank 2`, `ranks 0, 1` or `all 64 ranks`.
    pub(super) fn ranks(&self, ranks: &[u32]) -> String {
        let names: Vec<_> = ranks.iter().take(8).map(|&rank| self.rank_name(rank)).collect();
        match ranks.len() {
            1 => format!("rank {}", names[0]),
            all @ 3.. if all == self.census.active().count() => format!("all {all} ranks"),
            ..=8 => format!("ranks {}", names.join(", ")),
            many => format!("ranks {} and {} more", names.join(", "), many - 8),
        }
    }

    fn key_name(&self, key: u32) -> String {
        match (self.keys.get(key), &self.facts.run) {
            (Key::Text(text), _) => format!("{text:.200}"),
            (Key::Stored { source, index }, Some(run)) => run.sample_name(source, index),
            (Key::Stored { source, index }, None) => format!("source {source}, sample {index}"),
        }
    }

    /// A count of the sampled keys, as one of all keys.
    pub(super) fn scaled(&self, count: u64) -> u64 {
        count.saturating_mul(1 << self.facts.halvings)
    }

    /// `480`, or `about 7680` if keys are sampled.
    pub(super) fn number(&self, count: u64) -> String {
        format!("{}{}", if self.facts.halvings > 0 { "about " } else { "" }, self.scaled(count))
    }

    /// `480 of 6012 deliveries (8.0%)`.
    pub(super) fn share(&self, part: u64, all: u64) -> String {
        let percent = 100.0 * part as f64 / all.max(1) as f64;
        format!("{} of {} deliveries ({percent:.1}%)", self.number(part), self.scaled(all))
    }

    pub(super) fn close(mut self, shuffle_score: f64, overview: Option<Figure>) -> Verdict {
        let mut times_seen = BTreeMap::from_iter((self.unseen > 0).then_some((0, self.unseen)));
        let key_sampling = self.scaled(1);
        self.census
            .counts()
            .for_each(|count| *times_seen.entry(count).or_default() += key_sampling);
        if key_sampling > 1 {
            self.notes.push(format!("The log is so large that only one key in {key_sampling} was audited, chosen by hash. Counts are estimates, and a fault in just a few samples may be missed."));
        }
        Verdict {
            deliveries: self.scaled(self.census.deliveries()),
            unique_keys: self.scaled(self.census.distinct()),
            logged_steps: self.census.clock.tick,
            ranks: self.census.active().count() as u64,
            findings: self.findings,
            notes: self.notes,
            shuffle_score,
            times_seen,
            key_sampling,
            overview,
        }
    }
}
