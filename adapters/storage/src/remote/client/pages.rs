//! Checks on each page of a listing, before `object_store` parses it.

use async_trait::async_trait;
use futures_util::TryStreamExt;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};

use super::failure::Failure;

/// A page of 1,000 of the longest keys has under 2 MiB.
const MAX_PAGE_BYTES: usize = 256 << 20;

/// Marks a page that says that more follow.
#[derive(Clone, Debug)]
pub(super) struct Truncated;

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
