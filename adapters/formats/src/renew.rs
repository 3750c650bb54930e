//! The manifests that indexing writes, and those that it must not leave stale.

use std::collections::BTreeMap;
use std::iter::successors;

use feedline_core::Result;
use feedline_loader::warn;
use feedline_storage::Location;

use crate::index::manifest::{MANIFEST, Manifest, is_within};
use crate::index::summary::Summary;
use crate::listing::{Listing, MANIFEST_FOLDERS, energon};

/// Writes a manifest in the shards' common folder and in each folder that was listed, and renews
/// any other that has these shards. Shards that were not looked for stay in each. Says where the
/// first is.
pub(crate) fn manifests(listing: &Listing, summaries: &[Summary]) -> Result<Option<String>> {
    let is_root = |folder: &Location| *folder == Location::Path("/".into());
    let Some(common) = listing.folder.as_ref().filter(|folder| !is_root(folder)) else {
        return Ok(None);
    };
    // Folders are known by their paths from the highest in which a reader looks for a manifest.
    let from_root = Location::common_folder([&common.join(MANIFEST)])?;
    let above = successors(from_root, Location::parent).take(MANIFEST_FOLDERS);
    let top = above.filter(|folder| !is_root(folder)).last().unwrap_or_else(|| common.clone());
    let path = |folder: &Location| -> Result<String> {
        let name = folder.name_in(Some(&top))?;
        Ok(name.split_terminator('/').flat_map(|part| [part, "/"]).collect())
    };
    let (own, listed) =
        (path(common)?, listing.listed.iter().map(path).collect::<Result<Vec<_>>>()?);

    let mut held = BTreeMap::<String, Vec<_>>::from([(own.clone(), Vec::new())]);
    for (shard, summary) in listing.shards.iter().zip(summaries) {
        let name = format!("{own}{}", shard.name);
        let folders = [0].into_iter().chain(name.match_indices('/').map(|(at, _)| at + 1));
        for at in folders.filter(|_| is_within(&name)) {
            held.entry(name[..at].into()).or_default().push((name[at..].to_owned(), *summary));
        }
    }
    let was_listed = |path: &str| listed.iter().any(|folder| path.starts_with(folder));
    for (within, summaries) in held {
        // Through the name given, which may be a link.
        let folder =
            within.strip_prefix(&own).map_or_else(|| top.join(&within), |it| common.join(it));
        let is_named = listed.contains(&within);
        let found = if is_named { None } else { Manifest::find(&folder)? };
        let wanted = is_named || within == own;
        let Some(mut manifest) = found.or_else(|| wanted.then(Manifest::default)) else { continue };
        manifest.whole |= was_listed(&within);
        manifest.has_splits = energon::split_file(&folder)?.is_some();
        manifest.shards.retain(|name, _| !was_listed(&format!("{within}{name}")));
        manifest.shards.extend(summaries);
        match folder.join(MANIFEST).write(manifest.to_bytes()) {
            Err(error) if !wanted => warn(format_args!("a manifest is left stale: {error}")),
            written => written?,
        }
    }
    Ok(Some(common.join(MANIFEST).to_string()))
}
