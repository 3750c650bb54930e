//! Finds the loaders that wrote a set of files.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use feedline_core::log::EnergonLoader;

use crate::scan::{Owner, Scanned};

/// One loader whose batches are in the logs. It displays as `0: train /data/cats, steps up to 35`.
#[derive(Clone, Debug)]
pub struct Loader {
    id: u64,
    training: Option<bool>,
    name: String,
    steps: u64,
    /// Each file that names it, and its owner there.
    pub(crate) files: Vec<(usize, Owner)>,
    pub(crate) energon: Option<EnergonLoader>,
}

impl Loader {
    /// Energon's id for it. Other loaders get the lowest free numbers, in order of file name.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// `train`, `val`, or `unknown` if the log does not say.
    pub fn modality(&self) -> &'static str {
        self.training.map_or("unknown", |training| if training { "train" } else { "val" })
    }

    fn new(id: u64, training: Option<bool>, name: &str) -> Self {
        Self { id, training, name: name.into(), steps: 0, files: Vec::new(), energon: None }
    }

    /// All that Energon's workers read from disk, as if it were one loader.
    pub(crate) fn of_disk(files: &[Scanned]) -> Self {
        let mut loader = Self::new(0, None, "loading order");
        for (place, file) in files.iter().enumerate() {
            for segment in &file.segments {
                loader.files.push((place, segment.owner));
                loader.steps = loader.steps.max(segment.last.saturating_add(1));
            }
        }
        loader.files.sort_unstable();
        loader.files.dedup();
        loader
    }
}

impl Display for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { id, steps, .. }, name) = (self, self.name.replace(char::is_control, " "));
        write!(f, "{id}: {} {name:.200}, steps up to {}", self.modality(), steps.saturating_sub(1))
    }
}

pub(crate) fn find(files: &[Scanned]) -> Vec<Loader> {
    // Each loader, and whether its id is its own.
    let mut found: Vec<(Loader, bool)> = Vec::new();
    for (place, file) in files.iter().enumerate() {
        let mut steps: BTreeMap<Owner, u64> =
            file.loaders.iter().map(|loader| (Owner::Energon(loader.id), 0)).collect();
        for segment in &file.segments {
            let steps = steps.entry(segment.owner).or_default();
            *steps = segment.last.saturating_add(1).max(*steps);
        }
        for (owner, steps) in steps {
            let new = describe(file, owner);
            let has_id = matches!(owner, Owner::Energon(_));
            let same = |(known, known_has_id): &(Loader, bool)| {
                let alike = (known.training, &known.name) == (new.training, &new.name);
                // A file whose first line is lost has only the id to go by.
                let undescribed = known.training.is_none() || new.training.is_none();
                *known_has_id == has_id && known.id == new.id && (alike || (has_id && undescribed))
            };
            let at = found.iter().position(same).unwrap_or_else(|| {
                found.push((new.clone(), has_id));
                found.len() - 1
            });
            let known = &mut found[at].0;
            if known.training.is_none() {
                (known.training, known.name, known.energon) = (new.training, new.name, new.energon);
            }
            known.steps = known.steps.max(steps);
            known.files.push((place, owner));
        }
    }
    found.sort_by_key(|(loader, has_id)| (!has_id, loader.id));
    let claimed: Vec<u64> =
        found.iter().filter(|(_, has_id)| *has_id).map(|(loader, _)| loader.id).collect();
    let mut free = (0..).filter(|id| claimed.binary_search(id).is_err());
    let mut previous = None;
    let number = |(mut loader, has_id): (Loader, bool)| {
        if !has_id || previous.replace(loader.id) == Some(loader.id) {
            loader.id = free.next().unwrap_or(loader.id);
        }
        loader
    };
    found.into_iter().map(number).collect()
}

fn describe(file: &Scanned, owner: Owner) -> Loader {
    match owner {
        Owner::Feedline(run) => {
            Loader::new(0, Some(file.runs[run].is_training()), &file.runs[run].describe())
        }
        Owner::Energon(id) => match file.loaders.iter().find(|loader| loader.id == id) {
            Some(first) => Loader {
                energon: Some(first.clone()),
                ..Loader::new(id, first.training, &first.path)
            },
            None => Loader::new(id, None, "(its first line is lost)"),
        },
        Owner::Plain | Owner::Disk { .. } => Loader::new(0, Some(true), "plain log"),
    }
}
