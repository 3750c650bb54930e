//! From a URL to the store that serves it, and one attempt at each kind of request.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use antidote::Mutex;
use feedline_core::{Error, Result};
use futures_util::{StreamExt, TryStreamExt};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::client::HttpClient;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutPayload, RetryConfig};
use reqwest::Method;

use super::body::Body;
use super::failure::{Failure, without_secrets};
use super::health::Health;
use super::hub::Repository;
use super::pages::Page;
use super::policy::RetryPolicy;
use super::runtime::wait_for;
use super::transport::Connector;
use super::{aws, web};
use crate::PerProcess;
use crate::Url;
use crate::remote::url::Store;
use crate::remote::version::Piece;

static HOSTS: PerProcess<Mutex<HashMap<String, Arc<Host>>>> = PerProcess::new(Mutex::default);

/// A bucket, a repository or a web server, with its connections and credentials.
pub(super) struct Host {
    kind: Kind,
    pub(super) policy: RetryPolicy,
    pub(super) health: Health,
}

trait Bucket: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Bucket for T {}

enum Kind {
    Bucket(Box<dyn Bucket>, Option<Arc<aws::Keys>>),
    Hub(Box<Repository>),
    Web(HttpClient),
}

impl Host {
    fn new(url: &Url, policy: RetryPolicy) -> Result<Self, Box<dyn std::error::Error>> {
        let connector = Connector { stall: policy.stall };
        // One loop does all retrying, also of what `object_store` gives up on: a cut body with no ETag.
        let no_retries = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        // The three builders have the same methods, and no trait in common.
        macro_rules! bucket {
            ($builder:expr, $keys:expr) => {{
                let builder = $builder.with_url(url.origin()).with_retry(no_retries);
                Kind::Bucket(Box::new(builder.with_http_connector(connector).build()?), $keys)
            }};
        }
        let kind = match url.store {
            Store::Amazon => {
                let (builder, keys) =
                    wait_for(async move { Ok(aws::configure(policy.retry).await) })?;
                bucket!(builder, keys)
            }
            Store::Google => bucket!(GoogleCloudStorageBuilder::from_env(), None),
            Store::Azure => bucket!(MicrosoftAzureBuilder::from_env(), None),
            Store::Hub => Kind::Hub(Box::new(Repository::new(url, connector.for_web()?)?)),
            Store::Http => Kind::Web(connector.for_web()?),
        };
        Ok(Self { kind, policy, health: Health::default() })
    }

    fn of(url: &Url) -> Result<Arc<Self>> {
        let mut hosts = HOSTS.lock();
        if let Some(host) = hosts.get(&url.origin()) {
            return Ok(Arc::clone(host));
        }
        let host = Self::new(url, RetryPolicy::from_env()?).map_err(|error| {
            Error::new(format!("{}: {}", url.origin(), without_secrets(&error.to_string())))
                .cure("check the store's environment variables")
        })?;
        Ok(Arc::clone(hosts.entry(url.origin()).or_insert(Arc::new(host))))
    }

    /// Discards keys that were loaded before `refused`. Says whether loading again may give others.
    pub(super) async fn renew_keys(&self, refused: Instant) -> bool {
        let Kind::Bucket(_, Some(keys)) = &self.kind else { return false };
        keys.discard_before(refused).await;
        true
    }
}

/// An object or a prefix, with its host.
pub(super) struct Target {
    pub(super) url: Url,
    pub(super) host: Arc<Host>,
}

impl Target {
    pub(super) fn new(url: &Url) -> Result<Self> {
        Ok(Self { url: url.clone(), host: Host::of(url)? })
    }

    fn key(&self) -> Result<Path, Failure> {
        Path::parse(&self.url.path).map_err(|_| Failure::OddKey)
    }

    /// The bytes at the start of `range`: one or more, and as a rule all that the object has there.
    pub(super) async fn get(&self, range: Range<u64>) -> Result<Piece, Failure> {
        let body = match &self.host.kind {
            Kind::Bucket(bucket, _) => {
                let options = GetOptions::new().with_range(Some(range));
                let reply = bucket.get_opts(&self.key()?, options).await?;
                let part = reply.extensions.get().cloned();
                Body::new(part, reply.into_stream().err_into().boxed())
            }
            Kind::Hub(repository) => repository.get(&self.url.path, &range).await?,
            Kind::Web(client) => {
                web::get(client, web::request_for(Method::GET, &self.url)?, &range).await?
            }
        };
        let mut piece = body.read().await?;
        piece.version.written.take_if(|_| !self.url.is_bucket());
        Ok(piece)
    }

    pub(super) async fn page(&self, page_token: Option<String>) -> Result<Page, Failure> {
        let folder = self.url.path.trim_matches('/');
        match &self.host.kind {
            Kind::Bucket(bucket, _) => {
                let prefix = (!folder.is_empty()).then(|| format!("{folder}/"));
                let options = PaginatedListOptions { page_token, ..Default::default() };
                let mut reply = bucket.list_paginated(prefix.as_deref(), options).await?.result;
                Ok(reply.extensions.remove().expect("the transport reads each page"))
            }
            Kind::Hub(repository) => repository.page(folder, page_token).await,
            Kind::Web(_) => unreachable!("the caller has checked that it can be listed"),
        }
    }

    pub(super) async fn put(&self, payload: PutPayload) -> Result<(), Failure> {
        match &self.host.kind {
            Kind::Bucket(bucket, _) => drop(bucket.put(&self.key()?, payload).await?),
            Kind::Hub(_) => return Err(Failure::ReadOnly),
            Kind::Web(client) => {
                let mut request = web::request_for(Method::PUT, &self.url)?;
                request.headers_mut().insert("content-length", payload.content_length().into());
                *request.body_mut() = payload.into();
                client.execute(request).await?;
            }
        }
        Ok(())
    }
}
