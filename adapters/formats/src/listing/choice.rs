//! Narrowing a listing to the split that is wanted.

use feedline_core::{Error, Result};
use feedline_storage::{Location, warn};

use super::Listing;
use super::card::{self, Chosen};
use super::detect::check_no_side_file;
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

    /// Keeps the shards that the folder's card gives to its default configuration.
    pub(super) fn with_card(mut self, wanted: Wanted<'_>) -> Result<Self> {
        let folder = self.folder.as_ref().filter(|_| self.format.split("", 0, TRAIN).is_none());
        let Some(chosen) = folder.map_or(Ok(None), |it| card::choose(it, &self.shards))? else {
            return self.with_named_splits(wanted, true);
        };
        let (all, is_tar) = (std::mem::take(&mut self.shards), self.format.name() == "webdataset");
        match chosen {
            Chosen::Files(files) => {
                self = Self { shards: files, ..self }.with_named_splits(wanted, true)?;
            }
            Chosen::Splits(splits) => {
                self.choose(splits, wanted, |splits| {
                    let mut files: Vec<Listed> = splits.into_values().flatten().collect();
                    files.sort_by_key(|file| file.found_at);
                    files.dedup_by_key(|file| file.found_at);
                    files
                })?;
                if !is_tar {
                    splits::check_series(&self.shards)?;
                }
            }
        }
        if self.shards.len() < all.len() {
            self.is_complete = false;
            self.read_together = (is_tar && wanted == Wanted::Default).then_some(all);
        }
        Ok(self)
    }

    /// Keeps the shards whose names show that they are of the wanted split.
    pub(super) fn with_named_splits(mut self, wanted: Wanted<'_>, is_whole: bool) -> Result<Self> {
        if self.format.split("", 0, TRAIN).is_some() {
            return Ok(self);
        }
        let (all, is_tar) = (std::mem::take(&mut self.shards), self.format.name() == "webdataset");
        let names = splits::of_each(&all);
        let mut splits = splits::group(&all, &names);
        let named = all.iter().zip(&names).find(|(_, name)| name.is_some());
        let unnamed = all.iter().zip(&names).find(|(_, name)| name.is_none());
        match (wanted, named.zip(unnamed)) {
            (Wanted::Everything | Wanted::Named(ALL), _) => {}
            // Version 1 of the order took all tar shards. That stays, unless it plainly mixed splits.
            (Wanted::Default, both) if is_tar && splits.len() > 1 => {
                match both.is_none()
                    && is_whole
                    && splits::check_folders_agree(&all).is_ok()
                    && splits::choose(&Vec::from_iter(splits.keys().cloned()), None).is_ok()
                {
                    true => self.read_together = Some(all.clone()),
                    false => splits = Splits::from([(TRAIN.into(), all.clone())]),
                }
            }
            (Wanted::Default, Some(((named, _), (unnamed, _)))) => {
                let (named, unnamed) = (&named.location, &unnamed.location);
                let all = Vec::from_iter(splits.keys().map(String::as_str)).join(", ");
                return Err(Error::new(format!(
                    "{named} is named for a split, and {unnamed} for none"
                ))
                .cure(format!("give `split`: one of {all}, or all")));
            }
            (Wanted::Default, None) if is_tar => {}
            // A manifest may list only the split that was indexed.
            (Wanted::Default, None) if is_whole && all.iter().all(|it| it.summary.is_some()) => {
                let names = Vec::from_iter(splits.keys().cloned());
                splits::choose(&names, Some(TRAIN)).map_err(|it| it.context("the manifest"))?;
            }
            _ => splits::check_folders_agree(&all)?,
        }
        let found = all.len();
        self.choose(splits, wanted, |_| all)?;
        self.is_complete &= self.shards.len() == found;
        if is_whole && !is_tar {
            splits::check_series(&self.shards)?;
            if !matches!(wanted, Wanted::Everything | Wanted::Named(ALL)) {
                check_no_side_file(&self.shards)?;
            }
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
