//! Requests to a web server.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, TryStreamExt};
use object_store::HeaderValue;
use object_store::client::{HttpClient, HttpRequest, HttpRequestBody};
use percent_encoding::percent_decode_str;
use reqwest::Method;

use super::body::Body;
use super::failure::Failure;
use crate::Url;

pub(super) fn request(
    method: Method,
    address: &str,
    authorization: Option<&str>,
) -> Result<HttpRequest, Failure> {
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.method_mut() = method;
    *request.uri_mut() = address.parse().map_err(Failure::invalid_address)?;
    if let Some(authorization) = authorization {
        let mut header = HeaderValue::try_from(authorization)
            .map_err(|_| Failure::Other("the token has a control character".into()))?;
        header.set_sensitive(true);
        request.headers_mut().insert("authorization", header);
    }
    Ok(request)
}

/// A request with the login and the query of `url`.
pub(super) fn request_for(method: Method, url: &Url) -> Result<HttpRequest, Failure> {
    let basic = url.login().map(|login| {
        let login = if login.contains(':') { login.into() } else { format!("{login}:") };
        format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&login))))
    });
    // Parsing encodes what a joined name may hold and a request may not.
    let address = url::Url::parse(&url.without_login()).map_err(Failure::invalid_address)?;
    request(method, address.as_str(), basic.as_deref())
}

pub(super) async fn get(
    client: &HttpClient,
    mut request: HttpRequest,
    range: &Range<u64>,
) -> Result<Body, Failure> {
    let header = format!("bytes={}-{}", range.start, range.end - 1);
    request.headers_mut().insert("range", header.parse().expect("it is ASCII"));
    let reply = client.execute(request).await?;
    let part = reply.extensions().get().cloned();
    Ok(Body::new(part, reply.into_body().bytes_stream().err_into().boxed()))
}
