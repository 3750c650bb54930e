//! Follows redirects, and sends credentials only to the origin that the user named.
//!
//! reqwest compares each hop only with the one before it, and knows none of the stores' own headers.

use async_trait::async_trait;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use reqwest::header::LOCATION;
use reqwest::{Method, StatusCode, Url};

use super::failure::Failure;

const MAX_REDIRECTS: usize = 10;
/// The only headers that another origin is sent.
const PUBLIC_HEADERS: [&str; 4] = ["range", "content-length", "content-type", "x-ms-version"];

/// Which parameters of a request's query are credentials.
#[derive(Clone, Copy, Debug)]
pub(super) enum SecretQuery {
    /// The query is the user's, so any of it may be.
    All,
    /// The query is a store's API, in which only the signature of Azure's SAS token is.
    Signature,
}

/// Where a HEAD request leads. It is not sent on to another origin, whose address may be signed for GET alone.
#[derive(Clone, Debug)]
pub(super) struct Destination {
    pub(super) url: Url,
    /// Whether it may be sent the request's credentials.
    pub(super) is_trusted: bool,
}

/// Wraps a client that follows no redirect itself.
#[derive(Debug)]
pub(super) struct Redirects {
    pub(super) client: HttpClient,
    pub(super) secret_query: SecretQuery,
}

#[async_trait]
impl HttpService for Redirects {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let named = Url::parse(&request.uri().to_string()).map_err(Failure::invalid_address)?;
        let (mut url, mut next) = (named.clone(), request.clone());
        for _ in 0..=MAX_REDIRECTS {
            let mut reply = self.client.execute(next).await?;
            let location = redirect_location(request.method(), &reply);
            if let Some(location) = &location {
                url = url.join(location).map_err(|_| invalid_location())?;
            }
            let is_trusted = is_trusted(&named, &url);
            if request.method() == Method::HEAD && (location.is_none() || !is_trusted) {
                if location.is_some() {
                    *reply.status_mut() = StatusCode::OK;
                }
                reply.extensions_mut().insert(Destination { url, is_trusted });
                return Ok(reply);
            } else if location.is_none() {
                return Ok(reply);
            }
            next = self.redirected(&request, &named, url.clone())?;
        }
        Err(Failure::Other(format!("there are over {MAX_REDIRECTS} redirects in a row")).into())
    }
}

impl Redirects {
    /// `request`, which was made for `named`, as it may be sent to `url`.
    fn redirected(
        &self,
        request: &HttpRequest,
        named: &Url,
        mut url: Url,
    ) -> Result<HttpRequest, Failure> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid_location());
        }
        let mut next = request.clone();
        if !is_trusted(named, &url) {
            // A request for a token has its credentials in its body.
            if request.method() == Method::POST {
                let problem = "a request for credentials is redirected to another host";
                return Err(Failure::Other(problem.into()));
            }
            let public = request.headers().iter();
            let public = public.filter(|(name, _)| PUBLIC_HEADERS.contains(&name.as_str()));
            *next.headers_mut() = public.map(|(name, it)| (name.clone(), it.clone())).collect();
            self.remove_secret_query(named, &mut url);
        }
        *next.uri_mut() = url.as_str().parse().map_err(|_| invalid_location())?;
        Ok(next)
    }

    /// Many servers copy a request's query into their redirect.
    fn remove_secret_query(&self, named: &Url, url: &mut Url) {
        let Some(query) = url.query() else { return };
        let is_secret = |pair: &(_, _)| {
            named.query_pairs().any(|own| own == *pair)
                && (matches!(self.secret_query, SecretQuery::All) || pair.0 == "sig")
        };
        // The rest keeps its encoding, which the other origin's signature may cover.
        let pairs = query.split('&').filter(|text| !text.is_empty()).zip(url.query_pairs());
        let kept: Vec<&str> = pairs.filter(|(_, pair)| !is_secret(pair)).map(|it| it.0).collect();
        let kept = kept.join("&");
        url.set_query(Some(&*kept).filter(|kept| !kept.is_empty()));
    }
}

fn redirect_location(method: &Method, reply: &HttpResponse) -> Option<String> {
    let follows = match reply.status().as_u16() {
        301 | 302 | 307 | 308 => true,
        // It asks for a GET, whose success would pass for that of a write.
        303 => method == Method::GET,
        _ => false,
    };
    let location = reply.headers().get(LOCATION).filter(|_| follows)?;
    Some(String::from_utf8_lossy(location.as_bytes()).into())
}

/// Whether `url` has the origin of `named`, or is the same host's usual upgrade to HTTPS.
fn is_trusted(named: &Url, url: &Url) -> bool {
    let usual_ports = named.port().is_none() && url.port().is_none();
    url.origin() == named.origin()
        || (url.scheme() == "https" && url.host() == named.host() && usual_ports)
}

fn invalid_location() -> Failure {
    Failure::Other("the server redirects to an address that is not an HTTP URL".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_origin_and_its_upgrade_are_trusted() {
        for (named, url, trusted) in [
            ("http://a.test/x", "http://A.test:80/y", true),
            ("http://a.test/x", "https://a.test/x", true),
            ("https://a.test/x", "http://a.test/x", false),
            ("https://a.test/x", "http://a.test:443/x", false),
            ("https://a.test/x", "https://a.test:8443/x", false),
            ("https://a.test/x", "https://cdn.a.test/x", false),
        ] {
            assert_eq!(
                is_trusted(&named.parse().unwrap(), &url.parse().unwrap()),
                trusted,
                "{url}"
            );
        }
    }
}
