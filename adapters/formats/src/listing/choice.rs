//! Narrowing a listing to the split that is wanted.

use feedline_core::{Error, Result};
use feedline_storage::{Location, warn};

use super::Listing;
use super::splits::{self, ALL, TRAIN, Wanted};
use crate::format::{Listed, Splits};

impl Listing {
    /// Takes its shards from the splits that the format's metadata lists.
    pub(super) fn with_own_splits(mut self, splits: Splits, wanted: Wanted<'_>) -> Result<Self> {
        (self.is_split, self.is_complete) = (true, false);
        self.choose(splits, wanted, |splits| splits.into_values().flatten().collect())?;
        for shard in self.shards.iter_mut().filter(|shard| shard.name.is_empty()) {
            shard.name = shard.location.name_in(self.folder.as_ref())?;
        }
        Ok(self)
    }

    /// Keeps the shards whose names show that they are of the wanted split.
    pub(super) fn with_named_splits(mut self, wanted: Wanted<'_>, is_whole: bool) -> Result<Self> {
        if self.format.split("", 0, TRAIN).is_some() {
            return Ok(self);
        }
        let (all, is_tar) = (std::mem::take(&mut self.shards), self.format.name() == "webdataset");
        let mut splits = splits::group(&all);
        if wanted == Wanted::Default && splits.len() > 1 {
            let names = splits::of_each(&all);
            let unnamed = names.iter().position(Option::is_none);
            let held_out = splits.iter().find(|(name, _)| *name != TRAIN);
            match (unnamed, held_out) {
                // Version 1 of the order took all tar shards. That stays, unless it plainly mixed splits.
                (None, _) if is_tar && is_whole && splits.contains_key(TRAIN) => {
                    self.read_together = Some(all.clone())
                }
                _ if is_tar => splits = Splits::from([(TRAIN.into(), all.clone())]),
                (Some(unnamed), Some((split, files))) => {
                    let (named, unnamed) = (&files[0].location, &all[unnamed].location);
                    return Err(Error::new(format!(
                        "{named} is named for the split {split}, and {unnamed} for none"
                    ))
                    .cure("give `split`: train leaves the first out, and all reads both"));
                }
                _ => {}
            }
        }
        // One file is whatever split its user takes it for.
        if let (1, Wanted::Named(TRAIN), false) = (splits.len(), wanted, is_whole) {
            splits = Splits::from([(TRAIN.into(), all.clone())]);
        }
        let found = all.len();
        self.choose(splits, wanted, |_| all)?;
        self.is_complete &= self.shards.len() == found;
        if is_whole && !is_tar {
            splits::check_series(&self.shards)?;
        }
        Ok(self)
    }

    /// Takes the wanted one of `splits`, or what `all` makes of them.
    fn choose(
        &mut self,
        mut splits: Splits,
        wanted: Wanted<'_>,
        all: impl FnOnce(Splits) -> Vec<Listed>,
    ) -> Result<()> {
        self.splits = splits.keys().cloned().collect();
        let first = splits.values().flatten().next().map(|file| &file.location);
        let place =
            match self.folder.as_ref().filter(|_| splits.values().flatten().nth(1).is_some()) {
                Some(folder) => folder.to_string(),
                None => first.or(self.folder.as_ref()).map(Location::to_string).unwrap_or_default(),
            };
        let named = match wanted {
            Wanted::Named(name) if name != ALL || splits.contains_key(ALL) => Some(name),
            Wanted::Default => None,
            _ => {
                (self.split, self.shards) = (Some(ALL.into()), all(splits));
                return Ok(());
            }
        };
        let name = splits::choose(&self.splits, named).map_err(|error| error.context(&place))?;
        if self.splits.len() > 1 {
            // The other splits' shards stay in the manifest.
            self.listed.clear();
            if named.is_none() {
                let all = self.splits.join(", ");
                warn(format_args!(
                    "{place} has the splits {all} and none is named, so {name} is used"
                ));
            }
        }
        (self.split, self.shards) = (Some(name.into()), splits.remove(name).unwrap_or_default());
        self.others = splits;
        match self.shards.is_empty() {
            true => Err(Error::new(format!("{place}: the split {name} has no file"))),
            false => Ok(()),
        }
    }
}
