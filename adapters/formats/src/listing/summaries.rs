//! What a manifest adds to a listing of remote shards.

use std::collections::HashSet;

use feedline_core::{Error, Result};
use feedline_storage::{Location, warn};

use super::names::ends_with;
use super::{Listing, MANIFEST_FOLDERS};
use crate::format::Listed;
use crate::index::manifest::{MANIFEST, Manifest};
use crate::index::summary::Summary;

impl Listing {
    /// Takes remote shards' summaries from the nearest manifest. It never decides which shards there
    /// are, so that one that was added later is not left out.
    pub(crate) fn consult_manifest(&mut self) -> Result<()> {
        let remote = self.folder.clone().filter(Location::is_remote);
        for folder in std::iter::successors(remote, Location::parent).take(MANIFEST_FOLDERS) {
            if self.shards.iter().all(|shard| shard.summary.is_some() || shard.members.is_some()) {
                break;
            }
            let Some(manifest) = Manifest::find(&folder)? else { continue };
            if self.listed.contains(&folder) && self.is_complete {
                manifest.check_no_splits(&folder)?;
                self.check_complete(&folder, &manifest)?;
            }
            for shard in self.shards.iter_mut().filter(|shard| shard.summary.is_none()) {
                let summary = manifest.shards.get(&shard.location.name_in(Some(&folder))?).copied();
                let fits = |it: &Summary| shard.size.is_none_or(|size| size == it.file_bytes);
                shard.summary = summary.filter(fits).map(Box::new);
            }
        }
        Ok(())
    }

    /// A store may end a listing early with no sign of it. A shard that was deleted is no fault.
    fn check_complete(&self, folder: &Location, manifest: &Manifest) -> Result<()> {
        let listed: HashSet<&Location> = self.shards.iter().map(Listed::location).collect();
        let is_hidden = |name: &str| name.split('/').any(|part| part.starts_with('.'));
        let names = manifest
            .shards
            .keys()
            .filter(|name| !is_hidden(name) && ends_with(name, self.format.endings()));
        let missing: Vec<Location> =
            names.map(|name| folder.join(name)).filter(|it| !listed.contains(it)).collect();
        let Some(last) = missing.last() else { return Ok(()) };
        match last.start(1) {
            Ok(_) => Err(Error::new(format!(
                "the store's listing of {folder} lacks {last}, which exists"
            ))
            .cure(format!("name the shards by a brace pattern or by their {MANIFEST}"))),
            Err(error) if last.is_absent(&error) => {
                let count = missing.len();
                warn(format_args!(
                    "shards that are in the manifest and not in the store: {count}, such as {last}; finish the upload, or run `feedline index --keep-indexes`"
                ));
                Ok(())
            }
            Err(error) => Err(error),
        }
    }
}
