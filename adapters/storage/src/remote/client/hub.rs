//! A repository on the Hugging Face Hub, at one commit.

use std::env;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use feedline_core::{Error, Result};
use object_store::client::{HttpClient, HttpRequest};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use quick_cache::sync::Cache;
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::body::{Body, document};
use super::failure::Failure;
use super::pages::Page;
use super::redirect::Destination;
use super::reply::text;
use super::web;
use crate::Url;

/// The files whose addresses are remembered. Each takes about 2 KB.
const MAX_ADDRESSES: usize = 16_384;
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const PATH: &AsciiSet = &SEGMENT.remove(b'/');

pub(super) struct Repository {
    client: HttpClient,
    /// What the addresses of its files start with, and those of its API.
    files: String,
    api: String,
    revision: String,
    authorization: Option<String>,
    /// The revision is looked up once, so that a push during the run changes nothing.
    commit: OnceCell<String>,
    /// Where the Hub redirects each file. Only requests to the Hub count against its quota.
    addresses: Cache<String, Arc<Destination>>,
}

impl Repository {
    pub(super) fn new(url: &Url, client: HttpClient) -> Result<Self> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let (endpoint, origin) = (endpoint.trim_end_matches('/'), url.origin());
        let name = &origin["hf://".len()..];
        let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
        let (files, api) = match name.starts_with("datasets/") {
            true => (name, name.into()),
            false => {
                let name = name.strip_prefix("models/").unwrap_or(name);
                (name, format!("models/{name}"))
            }
        };
        let revision = percent_decode_str(revision).decode_utf8_lossy();
        Ok(Self {
            client,
            files: format!("{endpoint}/{files}/resolve"),
            api: format!("{endpoint}/api/{api}"),
            revision: utf8_percent_encode(&revision, SEGMENT).to_string(),
            authorization: token()?.map(|token| format!("Bearer {token}")),
            commit: OnceCell::new(),
            addresses: Cache::new(MAX_ADDRESSES),
        })
    }

    fn request(&self, method: Method, address: &str) -> Result<HttpRequest, Failure> {
        web::request(method, address, self.authorization.as_deref())
    }

    /// A document of the API, and the query that asks for its next page.
    async fn ask<T: DeserializeOwned>(&self, path: &str) -> Result<(T, Option<String>), Failure> {
        let request = self.request(Method::GET, &format!("{}/{path}", self.api))?;
        let (head, body) = self.client.execute(request).await?.into_parts();
        let value = serde_json::from_str(&document(body).await?)
            .map_err(|error| Failure::Other(format!("the reply is not the Hub's: {error}")))?;
        // Only the query is taken, so that the token goes to no other host.
        let is_next = |link: &&str| link.contains("rel=\"next\"") || link.contains("rel=next");
        let next = text(&head.headers, "link").and_then(|links| links.split('<').find(is_next));
        let query = |link: &str| Some(link.split_once('>')?.0.split_once('?')?.1.into());
        Ok((value, next.map(|link| query(link).unwrap_or_default())))
    }

    async fn commit(&self) -> Result<&String, Failure> {
        #[derive(Deserialize)]
        struct Revision {
            sha: String,
        }
        let path = format!("revision/{}?expand=sha", self.revision);
        let look_up = || async {
            let (revision, _) =
                self.ask::<Revision>(&path).await.map_err(Failure::of_repository)?;
            Ok(revision.sha)
        };
        self.commit.get_or_try_init(look_up).await
    }

    pub(super) async fn page(&self, folder: &str, query: Option<String>) -> Result<Page, Failure> {
        #[derive(Deserialize)]
        struct Entry {
            r#type: String,
            path: String,
            #[serde(default)]
            size: u64,
        }
        let tree =
            format!("tree/{}/{}", self.commit().await?, utf8_percent_encode(folder, SEGMENT));
        let (is_first, query) = (query.is_none(), query.unwrap_or_else(|| "recursive=true".into()));
        match self.ask::<Vec<Entry>>(&format!("{}?{query}", tree.trim_end_matches('/'))).await {
            Ok((entries, token)) => {
                let files = entries.into_iter().filter(|entry| entry.r#type == "file");
                let objects = files.map(|file| (file.path, file.size)).collect();
                Ok(Page { objects, is_truncated: token.is_some(), token })
            }
            Err(Failure::Status { status: 404, .. }) if is_first => Ok(Page::default()),
            Err(failure) => Err(failure),
        }
    }

    /// Asks with no range, so that the address that comes back is signed for all of the file.
    async fn locate(&self, path: &str) -> Result<Arc<Destination>, Failure> {
        let (commit, path) = (self.commit().await?, utf8_percent_encode(path, PATH));
        let request = self.request(Method::HEAD, &format!("{}/{commit}/{path}", self.files))?;
        let reply = self.client.execute(request).await.map_err(Failure::from);
        let mut reply = reply.map_err(Failure::of_file)?;
        Ok(Arc::new(reply.extensions_mut().remove().expect("each HEAD has a destination")))
    }

    pub(super) async fn get(&self, path: &str, range: &Range<u64>) -> Result<Body, Failure> {
        let mut is_renewed = false;
        loop {
            let to = self.addresses.get_or_insert_async(path, self.locate(path)).await?;
            let authorization = self.authorization.as_deref().filter(|_| to.is_trusted);
            let request = web::request(Method::GET, to.url.as_str(), authorization)?;
            match web::get(&self.client, request, range).await {
                // The address's signature has expired.
                Err(Failure::Status { status: 400 | 401 | 403 | 410, .. }) if !is_renewed => {
                    self.addresses.remove_if(path, |held| Arc::ptr_eq(held, &to));
                    is_renewed = true;
                }
                reply => return reply,
            }
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The user's token, from where `huggingface_hub` looks for it.
fn token() -> Result<Option<String>> {
    let is_on = |value: String| ["1", "true", "on", "yes"].contains(&&*value.to_lowercase());
    if variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some_and(is_on) {
        return Ok(None);
    }
    if let Some(token) = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")) {
        return Ok(Some(token.trim().into()));
    }
    let home = env::home_dir().unwrap_or_default();
    let path = |name| {
        let path = PathBuf::from(variable(name)?);
        Some(path.strip_prefix("~").map_or_else(|_| path.clone(), |rest| home.join(rest)))
    };
    let caches = path("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache"));
    let folder = path("HF_HOME").unwrap_or_else(|| caches.join("huggingface"));
    let file = path("HF_TOKEN_PATH").unwrap_or_else(|| folder.join("token"));
    match std::fs::read_to_string(&file) {
        Ok(text) => Ok(Some(text.trim().to_owned()).filter(|token| !token.is_empty())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::at(file.display(), error)),
    }
}
