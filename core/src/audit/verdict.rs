//! The outcome of an audit.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Display};

use serde::{Serialize, Serializer};

use super::Figure;

/// What can be wrong with an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Ranks deliver the same samples within one epoch.
    RanksOverlap,
    /// A rank delivers the same sample again within one epoch.
    Repeats,
    /// An epoch repeats an earlier one's order.
    SameOrder,
    /// In mid-epoch the data jumps back, or goes on in another order.
    Replayed,
    /// Samples never appear, though the run was long enough.
    Missing,
    /// Ranks end at different steps, which hangs a collective.
    UnevenRanks,
    /// Samples that are stored together arrive together, or epochs resemble each other.
    PoorShuffle,
    /// Finished epochs hold far fewer samples than the dataset, or than the other epochs.
    ShortEpoch,
}

impl Kind {
    /// Whether it is an error rather than a warning.
    pub fn is_error(self) -> bool {
        self < Self::UnevenRanks
    }

    /// `error` or `warning`.
    pub fn level(self) -> &'static str {
        if self.is_error() { "error" } else { "warning" }
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::RanksOverlap => "ranks-overlap",
            Self::Repeats => "repeats",
            Self::SameOrder => "same-order",
            Self::Replayed => "replayed",
            Self::Missing => "missing",
            Self::UnevenRanks => "uneven-ranks",
            Self::PoorShuffle => "poor-shuffle",
            Self::ShortEpoch => "short-epoch",
        })
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub kind: Kind,
    /// What was seen, in a sentence.
    pub seen: String,
    /// The likely cause.
    pub cause: String,
    /// What to do.
    pub cure: String,
    /// The ranks concerned.
    pub ranks: Vec<String>,
    /// The first and the last step concerned.
    pub steps: [u64; 2],
    /// A few of the keys concerned.
    pub examples: Vec<String>,
    /// How many deliveries it affects; for `missing`, how many samples.
    pub affected: u64,
    /// Pictures that show it.
    #[serde(skip)]
    pub figures: Vec<Figure>,
}

/// The outcome of an audit. It displays as the `feedline audit` command prints it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// What is wrong, the root cause first.
    pub findings: Vec<Finding>,
    /// From 0 for storage order or a repeated order, to 1 for a uniform shuffle.
    pub shuffle_score: f64,
    /// What the log cannot show.
    pub notes: Vec<String>,
    /// The samples delivered, repeats included.
    pub deliveries: u64,
    /// The distinct samples among them.
    pub unique_keys: u64,
    /// The steps that the log holds.
    pub logged_steps: u64,
    /// The ranks that it holds.
    pub ranks: u64,
    /// For each number of deliveries, how many samples had that many.
    pub times_seen: BTreeMap<u32, u64>,
    /// The audit took one key in this many, and multiplied its counts by that. It is 1 unless the
    /// log is very large.
    pub key_sampling: u64,
    /// The size of each epoch, where the epochs are known.
    #[serde(skip)]
    pub overview: Option<Figure>,
}

impl Verdict {
    /// Whether any finding is an error.
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| finding.kind.is_error())
    }

    /// The verdict in a few words: `Nothing wrong found`, or `1 error, 2 warnings`.
    pub fn headline(&self) -> String {
        let count = |level| self.findings.iter().filter(|f| f.kind.level() == level).count();
        let levels = ["error", "warning"].into_iter().filter(|&level| count(level) > 0);
        let counts: Vec<_> = levels.map(|level| counted(count(level) as u64, level)).collect();
        if counts.is_empty() { "Nothing wrong found".into() } else { counts.join(", ") }
    }

    /// The size of the run, in a line.
    pub fn summary(&self) -> String {
        let (ranks, steps) = (counted(self.ranks, "rank"), counted(self.logged_steps, "step"));
        let samples = counted(self.unique_keys, "distinct sample");
        let about = if self.key_sampling > 1 { "about " } else { "" };
        format!("{ranks}, {steps}, {about}{} delivered, {about}{samples}", self.deliveries)
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { kind, seen, cause, cure, examples, .. } in &self.findings {
            writeln!(f, "{}: {kind}\n  seen:  {seen}", kind.level())?;
            if !examples.is_empty() {
                writeln!(f, "  keys:  {examples:?}")?;
            }
            writeln!(f, "  cause: {cause}\n  cure:  {cure}\n")?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        let (headline, summary) = (self.headline(), self.summary());
        write!(f, "{headline}. Shuffle score {:.2}. {summary}.", self.shuffle_score)
    }
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
