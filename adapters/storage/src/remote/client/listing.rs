//! A store's listing, page by page: all of it, or an error.

use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;
use feedline_core::{Error, Result};
use futures_util::TryStreamExt;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::list::PaginatedListOptions;

use super::failure::Failure;
use super::retry::retry;
use super::stores::Target;

/// A page of 1,000 of the longest keys has under 2 MiB.
const MAX_PAGE_BYTES: usize = 256 << 20;
/// A store may send empty pages while it passes over deleted objects, but not without end.
const MAX_EMPTY_PAGES: usize = 2000;

/// The paths and sizes of the objects under `target`, in name order and each once.
pub(super) async fn list(target: Target) -> Result<Vec<(String, u64)>> {
    let lister = target.lister.as_ref().expect("the caller has checked that it can be listed");
    let folder = (!target.path.as_ref().is_empty()).then(|| format!("{}/", target.path));
    let (mut found, mut options) = (BTreeMap::new(), PaginatedListOptions::default());
    let (mut tokens, mut empty_pages) = (HashSet::new(), 0);
    // By pages, so that a fault late in a long listing does not start it again.
    loop {
        let ask = || async { Ok(lister.list_paginated(folder.as_deref(), options.clone()).await?) };
        let page = retry(&target, ask).await?;
        let is_truncated = page.result.extensions.get::<Truncated>().is_some();
        let before = found.len();
        found.extend(page.result.objects.into_iter().map(|it| (it.location.into(), it.size)));
        empty_pages = if found.len() == before { empty_pages + 1 } else { 0 };

        let problem = match page.page_token.filter(|token| !token.trim().is_empty()) {
            None if !is_truncated => return Ok(found.into_iter().collect()),
            None => "says that it is truncated, and gives no continuation token",
            Some(token) if !tokens.insert(token.clone()) => "repeats a continuation token",
            Some(_) if empty_pages > MAX_EMPTY_PAGES => "goes on and on with no new object",
            token => {
                options.page_token = token;
                continue;
            }
        };
        let (url, count) = (&target.url, found.len());
        return Err(Error::new(format!("{url}: after {count} objects, the listing {problem}"))
            .cure("name the shards by a brace pattern or by their feedline.manifest"));
    }
}

/// Marks a page that says that more follow.
#[derive(Clone, Debug)]
struct Truncated;

/// Reads what `object_store` ignores in a page from S3 or Google. Azure's pages have no such flag.
#[derive(Debug)]
pub(super) struct CheckedPages(pub(super) HttpClient);

#[async_trait]
impl HttpService for CheckedPages {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let query = request.uri().query().unwrap_or_default();
        let is_listing = query.split('&').any(|pair| pair == "list-type=2");
        let reply = self.0.execute(request).await?;
        if !is_listing {
            return Ok(reply);
        }
        let ((mut parts, body), mut page) = (reply.into_parts(), Vec::new());
        let mut pieces = body.bytes_stream();
        while let Some(piece) = pieces.try_next().await? {
            page.extend_from_slice(&piece);
            if page.len() > MAX_PAGE_BYTES {
                return Err(Failure::Other("a page of the listing has over 256 MiB".into()).into());
            }
        }
        let text = String::from_utf8_lossy(&page);
        // Any other document, such as a proxy's error page, would parse as an empty last page.
        if !text.contains("ListBucket") && !text.contains("ListObjects") {
            return Err(Failure::Other("the reply is not a listing of a bucket".into()).into());
        }
        let flag = text.split_once("IsTruncated>").and_then(|(_, rest)| rest.split_once('<'));
        if flag.is_some_and(|(flag, _)| matches!(&*flag.trim().to_lowercase(), "true" | "1")) {
            parts.extensions.insert(Truncated);
        }
        Ok(HttpResponse::from_parts(parts, page.into()))
    }
}
