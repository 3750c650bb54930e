//! The reqwest clients. They follow no redirect, which `object_store`'s own cannot be told.

use std::error::Error;
use std::time::Duration;

use object_store::{ClientConfigKey as Key, ClientOptions};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy};

/// A slow link is no fault, so only a stall times out.
fn builder(stall: Duration) -> ClientBuilder {
    let builder = Client::builder().redirect(Policy::none()).read_timeout(stall);
    let builder = builder.user_agent(concat!("feedline/", env!("CARGO_PKG_VERSION")));
    // Another crate of the program may have turned these on, and ranges are of the stored bytes.
    builder.no_gzip().no_brotli().no_zstd().no_deflate()
}

pub(super) fn for_web(stall: Duration) -> reqwest::Result<Client> {
    builder(stall).http1_only().build()
}

/// A client with the `options` that a store's environment variables set.
pub(super) fn for_store(
    stall: Duration,
    options: &ClientOptions,
) -> Result<Client, Box<dyn Error + Send + Sync>> {
    let value = |key| options.get_config_value(&key);
    let is_on = |key| {
        value(key).is_some_and(|it| ["1", "true", "on", "yes", "y"].contains(&&*it.to_lowercase()))
    };
    let duration = |key| value(key).map(|text| humantime::parse_duration(&text)).transpose();

    let mut builder =
        builder(stall).danger_accept_invalid_certs(is_on(Key::AllowInvalidCertificates));
    if let Some(agent) = value(Key::UserAgent) {
        builder = builder.user_agent(agent);
    }
    if let Some(url) = value(Key::ProxyUrl) {
        let excludes = value(Key::ProxyExcludes).and_then(|list| NoProxy::from_string(&list));
        builder = builder.proxy(Proxy::all(url)?.no_proxy(excludes));
        if let Some(pem) = value(Key::ProxyCaCertificate) {
            builder = builder.tls_certs_merge([Certificate::from_pem(pem.as_bytes())?]);
        }
    }
    if is_on(Key::NoSystemCertificates) {
        builder = builder.tls_certs_only([]);
    }
    if let Some(timeout) = duration(Key::ConnectTimeout)? {
        builder = builder.connect_timeout(timeout);
    }
    if let Some(timeout) = duration(Key::PoolIdleTimeout)? {
        builder = builder.pool_idle_timeout(timeout);
    }
    if let Some(count) = value(Key::PoolMaxIdlePerHost) {
        builder = builder.pool_max_idle_per_host(count.parse()?);
    }
    if is_on(Key::Http2Only) {
        builder = builder.http2_prior_knowledge();
    } else if is_on(Key::Http1Only) {
        builder = builder.http1_only();
    }
    if is_on(Key::RandomizeAddresses) {
        builder = builder.dns_resolver(ShuffledAddresses);
    }
    Ok(builder.build()?)
}

/// Spreads the connections over all of a store's servers.
struct ShuffledAddresses;

impl Resolve for ShuffledAddresses {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let host = (name.as_str().to_owned(), 0);
            let mut addresses: Vec<_> = tokio::net::lookup_host(host).await?.collect();
            fastrand::shuffle(&mut addresses);
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
