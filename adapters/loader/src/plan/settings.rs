//! What the user has asked of a run, before any of it is checked.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use feedline_core::lane::{PackLong, PackMode, Weigh};
use feedline_core::{Error, Fingerprint, History, Remainder, Setting, Shuffle, State};

use super::{Packing, Phase};
use crate::{Info, Stop};

/// A source as its pipeline has set it up.
#[derive(Clone, Debug)]
pub(crate) struct SourceConfig {
    /// Its place in the mix, counting sources of weight 0.
    pub(crate) number: u32,
    pub(crate) name: Option<String>,
    pub(crate) weight: f64,
    pub(crate) info: Info,
    pub(crate) shuffle: Option<Shuffle>,
    pub(crate) block: Option<u64>,
    pub(crate) stream: bool,
    pub(crate) stages: Vec<&'static str>,
    pub(crate) maps: u32,
    pub(crate) filters: bool,
    pub(crate) skip_errors: bool,
    pub(crate) tag: Fingerprint,
    /// Like the tag, but a refused checkpoint names the one that differs.
    pub(crate) settings: Vec<Setting>,
    /// How its rows are filled, if it shares none with other sources.
    pub(crate) pack_alone: Option<PackMode>,
}

impl SourceConfig {
    /// How messages name the source.
    pub(crate) fn title(&self) -> String {
        self.name.as_ref().map_or("the source".into(), |name| format!("source {name}"))
    }

    pub(crate) fn keeps_nothing(&self, how: impl Display) -> Error {
        Error::new(format!("{} keeps nothing: {how}", self.title()))
    }

    pub(crate) fn drops_all(&self) -> Error {
        self.keeps_nothing("all samples were dropped").cure("check its filters and maps")
    }

    /// How `packing` fills its rows, unless its samples are finished rows.
    pub(crate) fn pack_mode(&self, packing: &Packing) -> Option<PackMode> {
        self.info.row_tokens().is_none().then(|| self.pack_alone.unwrap_or(packing.mode))
    }

    /// Whether some of its samples may be filtered out or skipped.
    pub(crate) fn selects(&self) -> bool {
        self.filters || self.skip_errors
    }
}

type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) seed: u64,
    pub(crate) sources: Vec<SourceConfig>,
    pub(crate) batch: usize,
    pub(crate) lanes: Option<usize>,
    pub(crate) packing: Option<Packing>,
    pub(crate) phases: Vec<Phase>,
    pub(crate) epochs: Option<u64>,
    pub(crate) remainder: Remainder,
    pub(crate) eval: bool,
    pub(crate) host_samples: Option<Vec<u64>>,
    pub(crate) end: Option<u64>,
    pub(crate) start: u64,
    pub(crate) state: Option<State>,
    /// The history of a job that is run from a step before its checkpoint, to locate a sample.
    pub(crate) history: Option<History>,
    pub(crate) threads: Option<usize>,
    pub(crate) prefetch: Option<usize>,
    pub(crate) read_ahead: Option<u64>,
    pub(crate) keys: bool,
    pub(crate) warn_after: Option<Duration>,
    pub(crate) on_replay: Option<Progress>,
    pub(crate) stop: Option<Stop>,
}

impl Settings {
    /// Whether the job that the run belongs to began in version 1 of the order.
    pub(crate) fn began_in_version_1(&self) -> bool {
        match &self.state {
            Some(state) => state.history().is_none_or(|history| history.began_in_version_1),
            None => self.history.as_ref().is_some_and(|history| history.began_in_version_1),
        }
    }

    /// Whether the run is an evaluation whose rows hold several documents. Hosts with examples of
    /// their own could not know each other's numbers of such rows.
    pub(crate) fn packs_eval(&self) -> bool {
        let packs = |packing: &Packing| {
            let sources = self.sources.iter().filter(|source| source.weight > 0.0);
            let mut modes = sources.filter_map(|source| source.pack_mode(packing));
            modes.any(|mode| packing.long != PackLong::Truncate || mode == PackMode::Concat)
        };
        self.eval && self.packing.as_ref().is_some_and(packs) && self.host_samples.is_none()
    }

    /// Whether the run packs whole epochs. Its end is known only when it comes.
    pub(crate) fn packs_epochs(&self) -> bool {
        let has_documents = self.sources.iter().any(|source| source.info.row_tokens().is_none());
        self.epochs.is_some() && !self.eval && self.packing.is_some() && has_documents
    }

    /// Whether the run packs, and has an end of its own. Every rank then runs the same one lane.
    pub(crate) fn packs_passes(&self) -> bool {
        self.packs_eval() || self.packs_epochs()
    }

    pub(crate) fn is_endless(&self) -> bool {
        !self.eval && self.epochs.is_none()
    }

    pub(crate) fn weigh(&self) -> Weigh {
        self.packing.as_ref().map_or(Weigh::default(), |packing| packing.weigh)
    }

    pub(crate) fn report_replay(&self, done: u64, total: u64) {
        if let Some(progress) = &self.on_replay {
            progress(done, total);
        }
    }
}
