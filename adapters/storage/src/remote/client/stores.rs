//! From a URL to the `object_store` that serves it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use feedline_core::{Error, Result};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::list::PaginatedListStore;
use object_store::path::Path;
use object_store::{ObjectStore, RetryConfig};
use parking_lot::Mutex;

use super::failure::{Failure, without_secrets};
use super::policy::RetryPolicy;
use super::process::PerProcess;
use super::transport::{Connector, WebConnector};
use crate::Url;
use crate::remote::url::Store;

static HOSTS: PerProcess<Mutex<HashMap<String, Arc<Host>>>> = PerProcess::new(Mutex::default);

/// A bucket or a web server, with its connections and credentials.
pub(super) struct Host {
    kind: Kind,
    pub(super) policy: RetryPolicy,
    pub(super) has_answered: AtomicBool,
    pub(super) has_warned: AtomicBool,
}

enum Kind {
    Bucket(Arc<dyn ObjectStore>, Arc<dyn PaginatedListStore>),
    Web(WebConnector),
}

/// One loop does all retrying, also of what `object_store` gives up on: a cut body with no ETag.
fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

impl Host {
    fn new(url: &Url, policy: RetryPolicy) -> Result<Self, Box<dyn std::error::Error>> {
        let connector = Connector { stall: policy.stall };
        // The three builders have the same methods, and no trait in common.
        macro_rules! bucket {
            ($builder:ty) => {{
                let builder =
                    <$builder>::from_env().with_url(url.origin()).with_retry(no_retries());
                let store = Arc::new(builder.with_http_connector(connector).build()?);
                Kind::Bucket(store.clone(), store)
            }};
        }
        let kind = match url.store {
            Store::Amazon => bucket!(AmazonS3Builder),
            Store::Google => bucket!(GoogleCloudStorageBuilder),
            Store::Azure => bucket!(MicrosoftAzureBuilder),
            Store::Http => Kind::Web(connector.for_web()?),
        };
        Ok(Self { kind, policy, has_answered: false.into(), has_warned: false.into() })
    }

    fn of(url: &Url) -> Result<Arc<Self>> {
        let mut hosts = HOSTS.get().lock();
        if let Some(host) = hosts.get(&url.origin()) {
            return Ok(Arc::clone(host));
        }
        let host = Self::new(url, RetryPolicy::from_env()?).map_err(|error| {
            Error::new(format!("{}: {}", url.origin(), without_secrets(&error.to_string())))
                .cure("check the store's environment variables")
        })?;
        Ok(Arc::clone(hosts.entry(url.origin()).or_insert(Arc::new(host))))
    }
}

/// An object or a prefix, in `object_store`'s terms.
pub(super) struct Target {
    pub(super) url: Url,
    pub(super) host: Arc<Host>,
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) lister: Option<Arc<dyn PaginatedListStore>>,
    pub(super) path: Path,
}

impl Target {
    pub(super) fn new(url: &Url) -> Result<Self> {
        let host = Host::of(url)?;
        let (store, lister, path) = match &host.kind {
            Kind::Bucket(store, lister) => {
                let path = Path::parse(&url.path).map_err(|error| Error::at(url, error))?;
                (Arc::clone(store), Some(Arc::clone(lister)), path)
            }
            // A store for this one URL, which so keeps its query and its own percent-encoding.
            Kind::Web(connector) => {
                let builder = HttpBuilder::new().with_url(url.without_login());
                let builder = builder.with_http_connector(connector.with_login(url.login()));
                let store = builder.with_retry(no_retries()).build();
                let store = store.map_err(|error| Failure::from(error).at(url))?;
                (Arc::new(store) as Arc<dyn ObjectStore>, None, Path::default())
            }
        };
        Ok(Self { url: url.clone(), host, store, lister, path })
    }
}
