//! Reads each page of a bucket's listing. `object_store` would fail a page for one key with `//`,
//! and would take a page that is cut short, or any other document, for the last.

use async_trait::async_trait;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::body::document;
use super::failure::Failure;

#[derive(Clone, Debug, Default)]
pub(super) struct Page {
    /// Their paths and sizes.
    pub(super) objects: Vec<(String, u64)>,
    pub(super) is_truncated: bool,
    /// What asks for the next page.
    pub(super) token: Option<String>,
}

/// Adds a [`Page`] to each reply to a listing, and leaves `object_store` an empty one to parse.
#[derive(Debug)]
pub(super) struct Pages(pub(super) HttpClient);

#[async_trait]
impl HttpService for Pages {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let has = |pair| request.uri().query().is_some_and(|it| it.split('&').any(|it| it == pair));
        let parse = match (has("list-type=2"), has("comp=list")) {
            (true, _) => of_s3,
            (_, true) => of_azure,
            _ => return self.0.execute(request).await,
        };
        let (mut head, body) = self.0.execute(request).await?.into_parts();
        head.extensions.insert(parse(&document(body).await?)?);
        Ok(HttpResponse::from_parts(head, String::from("<Page><Blobs/></Page>").into()))
    }
}

fn parse<T: DeserializeOwned>(text: &str, roots: &[&str]) -> Result<T, Failure> {
    let problem = "the reply is not a listing of a bucket";
    if !roots.iter().any(|root| text.contains(root)) {
        return Err(Failure::Other(problem.into()));
    }
    quick_xml::de::from_str(text).map_err(|error| Failure::Other(format!("{problem}: {error}")))
}

/// Google's pages are the same.
fn of_s3(text: &str) -> Result<Page, Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Listing {
        #[serde(default)]
        contents: Vec<Entry>,
        is_truncated: Option<String>,
        next_continuation_token: Option<String>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Entry {
        key: String,
        size: u64,
    }
    let page: Listing = parse(text, &["ListBucket", "ListObjects"])?;
    let is_true = |flag: String| matches!(&*flag.trim().to_lowercase(), "true" | "1");
    Ok(Page {
        objects: page.contents.into_iter().map(|it| (it.key, it.size)).collect(),
        is_truncated: page.is_truncated.is_some_and(is_true),
        token: page.next_continuation_token,
    })
}

fn of_azure(text: &str) -> Result<Page, Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Listing {
        blobs: Blobs,
        next_marker: Option<String>,
    }
    #[derive(Deserialize)]
    struct Blobs {
        #[serde(default, rename = "Blob")]
        all: Vec<Blob>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Blob {
        name: String,
        properties: Properties,
    }
    #[derive(Deserialize)]
    struct Properties {
        #[serde(rename = "Content-Length")]
        size: u64,
        #[serde(rename = "ResourceType")]
        kind: Option<String>,
    }
    let page: Listing = parse(text, &["EnumerationResults"])?;
    let files = page.blobs.all.into_iter();
    let files = files.filter(|it| it.properties.kind.as_deref() != Some("directory"));
    let objects = files.map(|it| (it.name, it.properties.size)).collect();
    Ok(Page { objects, is_truncated: false, token: page.next_marker })
}
