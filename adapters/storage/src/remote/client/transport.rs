//! The HTTP client under `object_store`, whose own errors hide a reply's status and quote its body.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
};

use super::connection;
use super::failure::Failure;
use super::pages::Pages;
use super::redirect::{Redirects, SecretQuery};
use super::reply::{Ranges, asked_pause, text};

/// Makes clients for which a stall is a failure, and so is each status but success.
#[derive(Debug)]
pub(super) struct Connector {
    pub(super) stall: Duration,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = connection::for_store(self.stall, options)
            .map_err(|source| object_store::Error::Generic { store: "HTTP client", source })?;
        Ok(HttpClient::new(Pages(layered(client, SecretQuery::Signature))))
    }
}

impl Connector {
    pub(super) fn for_web(&self) -> reqwest::Result<HttpClient> {
        Ok(layered(connection::for_web(self.stall)?, SecretQuery::All))
    }
}

fn layered(client: reqwest::Client, secret_query: SecretQuery) -> HttpClient {
    let redirects = Redirects { client: HttpClient::new(client), secret_query };
    HttpClient::new(Ranges(HttpClient::new(Statuses(HttpClient::new(redirects)))))
}

#[derive(Debug)]
struct Statuses(HttpClient);

#[async_trait]
impl HttpService for Statuses {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let reply = self.0.execute(request).await?;
        if reply.status().is_success() {
            return Ok(reply);
        }
        let (head, body) = reply.into_parts();
        let body = body.bytes_stream().try_next().await.ok().flatten().unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        let in_body = || Some(body.split_once("<Code>")?.1.split_once("</Code>")?.0);
        // Only the one word of a refusal. The rest may quote the request, and its token with it.
        let code = text(&head.headers, "x-error-code").or_else(in_body);
        let code =
            code.filter(|it| it.len() < 64 && it.bytes().all(|it| it.is_ascii_alphanumeric()));
        let status = head.status.as_u16();
        let pause = asked_pause(status, &head.headers);
        Err(Failure::Status { status, code: code.map(String::from), pause }.into())
    }
}
