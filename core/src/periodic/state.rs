use alloc::collections::BTreeMap;
use alloc::string::String;
use core::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};

const VERSION: u32 = 1;

/// A step, and the time at which it finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) step: u64,
    pub(super) time: Duration,
}

/// What periodic actions need to keep their schedule across a restart, as a serde value.
///
/// It has room for one state machine of each kind. It holds no settings, so a resumed run may
/// change them. The resumed run's time goes on from [`MonitorState::time`]: the time for which the job
/// was stopped does not count.
///
/// It is a stored format. Its fields, in this order, are version 1, and each time is serde's
/// `Duration`. Each mark is where that action last ran, or was first called.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MonitorState {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    time: Duration,
    pub(super) trigger: Option<Mark>,
    pub(super) progress: Option<Mark>,
    pub(super) profile: Option<Mark>,
    pub(super) all_hosts: Option<Mark>,
    pub(super) note: String,
    pub(super) sections: BTreeMap<String, Duration>,
}

impl MonitorState {
    /// An empty state at `time`, for the state machines' `save` to fill.
    pub fn at(time: Duration) -> Self {
        Self {
            version: VERSION,
            time,
            trigger: None,
            progress: None,
            profile: None,
            all_hosts: None,
            note: String::new(),
            sections: BTreeMap::new(),
        }
    }

    /// The run's time when this was saved.
    pub fn time(&self) -> Duration {
        self.time
    }
}

fn known_version<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    match u32::deserialize(input)? {
        VERSION => Ok(VERSION),
        other => Err(de::Error::custom(format_args!(
            "the state of periodic actions has version {other}, and this feedline reads version {VERSION}"
        ))),
    }
}
