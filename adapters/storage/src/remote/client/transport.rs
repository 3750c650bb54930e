//! The HTTP client under `object_store`, whose own errors hide a reply's status and quote its body.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, HeaderValue};
use percent_encoding::percent_decode_str;

use super::connection;
use super::failure::Failure;
use super::pages::CheckedPages;
use super::redirect::{Redirects, SecretQuery};

/// Makes clients for which a stall is a failure, and so is each status but success.
#[derive(Debug)]
pub(super) struct Connector {
    pub(super) stall: Duration,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = connection::for_store(self.stall, options)
            .map_err(|source| object_store::Error::Generic { store: "HTTP client", source })?;
        Ok(HttpClient::new(CheckedPages(layered(client, SecretQuery::Signature))))
    }
}

impl Connector {
    pub(super) fn for_web(&self) -> reqwest::Result<WebConnector> {
        let client = layered(connection::for_web(self.stall)?, SecretQuery::All);
        Ok(WebConnector { client, authorization: None })
    }
}

fn layered(client: reqwest::Client, secret_query: SecretQuery) -> HttpClient {
    let redirects = Redirects { client: HttpClient::new(client), secret_query };
    HttpClient::new(Statuses(HttpClient::new(redirects)))
}

/// The server's clock when it replied.
#[derive(Clone, Debug)]
pub(super) struct ServerTime(pub(super) SystemTime);

#[derive(Debug)]
struct Statuses(HttpClient);

#[async_trait]
impl HttpService for Statuses {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let range = request.headers().get("range").cloned();
        let mut reply = self.0.execute(request).await?;
        let status = reply.status().as_u16();
        let date = reply.headers().get("date").and_then(|date| date.to_str().ok());
        if let Some(date) = date.and_then(|date| httpdate::parse_http_date(date).ok()) {
            reply.extensions_mut().insert(ServerTime(date));
        }
        let failure = match range {
            Some(range) if status == 200 => as_partial(&mut reply, &range).err(),
            _ => None,
        };
        let failure = match failure {
            None if reply.status().is_success() => return Ok(reply),
            None => {
                let body = reply.into_body().bytes_stream().try_next().await.ok().flatten();
                Failure::Status(
                    status,
                    error_code(&String::from_utf8_lossy(&body.unwrap_or_default())),
                )
            }
            Some(failure) => failure,
        };
        Err(failure.into())
    }
}

/// Gives the status 206 to a reply of 200 that holds the range asked for. rclone's S3 server sends
/// each range so, and others a whole object that lies within the range.
fn as_partial(reply: &mut HttpResponse, range: &HeaderValue) -> Result<(), Failure> {
    if !reply.headers().contains_key("content-range") {
        let number = |header: &HeaderValue, prefix| {
            header.to_str().ok()?.strip_prefix(prefix)?.parse::<u64>().ok()
        };
        let size = reply.headers().get("content-length").and_then(|size| number(size, ""));
        let whole = match (size, number(range, "bytes=0-")) {
            (Some(0), _) => return Err(Failure::Status(416, None)),
            (Some(size), Some(last)) if size - 1 <= last => format!("bytes 0-{}/{size}", size - 1),
            _ => return Err(Failure::IgnoresRanges),
        };
        reply.headers_mut().insert("content-range", whole.parse().expect("it is ASCII"));
    }
    *reply.status_mut() = 206.try_into().expect("it is a status");
    Ok(())
}

/// The one word of a store's refusal. The rest may quote the request, and its token with it.
fn error_code(body: &str) -> Option<String> {
    let code = body.split_once("<Code>")?.1.split_once("</Code>")?.0;
    (code.len() < 64 && code.bytes().all(|byte| byte.is_ascii_alphanumeric())).then(|| code.into())
}

/// Shares one web server's connections among its URLs, each of which may have a login.
#[derive(Clone, Debug)]
pub(super) struct WebConnector {
    client: HttpClient,
    authorization: Option<HeaderValue>,
}

impl WebConnector {
    pub(super) fn with_login(&self, login: Option<&str>) -> Self {
        let header = |login: &str| {
            let login = if login.contains(':') { login.into() } else { format!("{login}:") };
            let encoded = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<u8>>());
            let mut header = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
            header.set_sensitive(true);
            Some(header)
        };
        Self { client: self.client.clone(), authorization: login.and_then(header) }
    }
}

impl HttpConnector for WebConnector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for WebConnector {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if let Some(header) = &self.authorization {
            request.headers_mut().insert("authorization", header.clone());
        }
        self.client.execute(request).await
    }
}
