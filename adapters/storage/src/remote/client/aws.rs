//! The region, the endpoint and the keys, from wherever AWS's own tools take them.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_credential_types::provider::ProvideCredentials;
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use tokio::sync::Mutex;

use super::failure::{Failure, without_secrets};

/// Keys are renewed this long before they expire, or else at half of what is left of their life.
const RENEW_EARLY: Duration = Duration::from_secs(300);
/// Keys that have expired when they come are not loaded again for every request.
const SHORTEST_USE: Duration = Duration::from_secs(1);

/// Reads the variables and `~/.aws`. It makes no request.
async fn load() -> SdkConfig {
    let named = |variable| std::env::var(variable).ok().filter(|name| !name.is_empty());
    let profile = named("AWS_PROFILE").or_else(|| named("AWS_DEFAULT_PROFILE"));
    let profile = profile.as_deref().unwrap_or("default");
    let region = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::builder().profile_name(profile).build())
        .or_else("us-east-1");
    aws_config::defaults(BehaviorVersion::latest())
        .profile_name(profile)
        .region(region)
        .load()
        .await
}

/// A builder with the user's settings, and its keys unless variables fix them.
pub(super) async fn configure(timeout: Duration) -> (AmazonS3Builder, Option<Arc<Keys>>) {
    let (mut builder, config) = (AmazonS3Builder::from_env(), load().await);
    let region = config.region().map(AsRef::as_ref);
    for (key, value) in [(Key::Region, region), (Key::Endpoint, config.endpoint_url())] {
        if let Some(value) = value.filter(|_| builder.get_config_value(&key).is_none()) {
            builder = builder.with_config(key, value);
        }
    }
    if builder.get_config_value(&Key::AccessKeyId).is_some() {
        return (builder, None);
    }
    let keys = Arc::new(Keys { held: Mutex::default(), timeout });
    (builder.with_credentials(keys.clone()), Some(keys))
}

/// Keys from a profile, a web identity, a container or the instance, which are loaded when needed.
#[derive(Debug)]
pub(super) struct Keys {
    held: Mutex<Option<Loaded>>,
    /// For a process or a service to give them.
    timeout: Duration,
}

#[derive(Debug)]
struct Loaded {
    keys: Arc<AwsCredential>,
    at: Instant,
    life: Duration,
    renew_after: Duration,
}

impl Loaded {
    /// The files are read again, since a tool may have written new keys to them.
    async fn new(timeout: Duration) -> Result<Self, Failure> {
        let provider = load().await.credentials_provider().expect("the defaults have a provider");
        let found = tokio::time::timeout(timeout, provider.provide_credentials()).await;
        let found = found.map_err(|_| Failure::NoKeys(format!("none came in {timeout:?}")))?;
        let found = found.map_err(|error| {
            let first: &dyn Error = &error;
            let causes = std::iter::successors(Some(first), |&cause| cause.source());
            let mut causes: Vec<String> = causes.map(ToString::to_string).collect();
            causes.dedup();
            Failure::NoKeys(without_secrets(&causes.join(": ")))
        })?;
        let left = |end: SystemTime| end.duration_since(SystemTime::now()).unwrap_or_default();
        let life = found.expiry().map_or(Duration::MAX, left);
        let keys = AwsCredential {
            key_id: found.access_key_id().into(),
            secret_key: found.secret_access_key().into(),
            token: found.session_token().map(String::from),
        };
        let renew_after = SHORTEST_USE.max(life - RENEW_EARLY.min(life / 2));
        Ok(Self { keys: Arc::new(keys), at: Instant::now(), life, renew_after })
    }
}

impl Keys {
    pub(super) async fn discard_before(&self, time: Instant) {
        self.held.lock().await.take_if(|loaded| loaded.at < time);
    }
}

#[async_trait]
impl CredentialProvider for Keys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut held = self.held.lock().await;
        if let Some(loaded) = held.as_ref().filter(|it| it.at.elapsed() < it.renew_after) {
            return Ok(Arc::clone(&loaded.keys));
        }
        match (
            Loaded::new(self.timeout).await,
            held.as_mut().filter(|it| it.at.elapsed() < it.life),
        ) {
            (Ok(loaded), _) => Ok(Arc::clone(&held.insert(loaded).keys)),
            // The old keys serve until the next attempt, halfway to their end.
            (Err(_), Some(old)) => {
                old.renew_after = old.life - old.life.saturating_sub(old.at.elapsed()) / 2;
                Ok(Arc::clone(&old.keys))
            }
            (Err(failure), None) => {
                Err(object_store::Error::Generic { store: "S3", source: Box::new(failure) })
            }
        }
    }
}
