//! A store's listing, page by page: all of it, or an error.

use std::collections::{BTreeMap, HashSet};

use feedline_core::{Error, Result};

use super::retry::retry;
use super::stores::Target;

/// A store may send empty pages while it passes over deleted objects, but not without end.
const MAX_EMPTY_PAGES: usize = 2000;

/// The paths and sizes of the objects under `target`, in name order and each once.
pub(super) async fn list(target: Target) -> Result<Vec<(String, u64)>> {
    let (mut found, mut token) = (BTreeMap::new(), None);
    let (mut tokens, mut empty_pages) = (HashSet::new(), 0);
    // By pages, so that a fault late in a long listing does not start it again.
    loop {
        let page = retry(&target, || target.page(token.clone())).await?;
        let before = found.len();
        found.extend(page.objects);
        empty_pages = if found.len() == before { empty_pages + 1 } else { 0 };

        let problem = match page.token.filter(|token| !token.trim().is_empty()) {
            None if !page.is_truncated => return Ok(found.into_iter().collect()),
            None => "says that it is truncated, and gives no continuation token",
            Some(token) if !tokens.insert(token.clone()) => "repeats a continuation token",
            Some(_) if empty_pages > MAX_EMPTY_PAGES => "goes on and on with no new object",
            next => {
                token = next;
                continue;
            }
        };
        let (url, count) = (&target.url, found.len());
        return Err(Error::new(format!("{url}: after {count} objects, the listing {problem}"))
            .cure("name the shards by a brace pattern or by their feedline.manifest"));
    }
}
