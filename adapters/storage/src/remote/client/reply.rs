//! What a reply says of its range, of its object's version, and of when to ask again.

use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use reqwest::header::{HeaderMap, HeaderValue};

use super::failure::Failure;
use crate::remote::version::Version;

/// The part of an object that a reply holds. It may end before the range that was asked for.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) range: Range<u64>,
    pub(super) version: Version,
}

/// Adds a [`Part`] to each reply to a range, and replaces its headers by plain ones. `object_store`
/// refuses many that are valid, such as those of a chunked or a shorter reply.
#[derive(Debug)]
pub(super) struct Ranges(pub(super) HttpClient);

#[async_trait]
impl HttpService for Ranges {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let asked = text(request.headers(), "range").and_then(|it| span(it, "bytes="));
        let (sent, mut reply) = (Instant::now(), self.0.execute(request).await?);
        let Some(asked) = asked else { return Ok(reply) };
        let part = Part::of(reply.headers(), &asked, sent)?;
        let (size, end) = (part.version.size, asked.end.min(part.version.size));
        let headers = [
            ("content-range", format!("bytes {}-{}/{size}", asked.start, end - 1)),
            ("content-length", (end - asked.start).to_string()),
            ("etag", "0".into()),
            ("last-modified", httpdate::fmt_http_date(SystemTime::UNIX_EPOCH)),
        ];
        reply.headers_mut().clear();
        for (name, value) in headers {
            reply.headers_mut().insert(name, HeaderValue::try_from(value).expect("it is ASCII"));
        }
        *reply.status_mut() = reqwest::StatusCode::PARTIAL_CONTENT;
        reply.extensions_mut().insert(part);
        Ok(reply)
    }
}

impl Part {
    /// The status is of no account: rclone's S3 server sends each range as a 200, and others so send
    /// a whole object that lies within the range.
    fn of(headers: &HeaderMap, asked: &Range<u64>, sent: Instant) -> Result<Self, Failure> {
        let (range, size) =
            match (text(headers, "content-range"), number(headers, "content-length")) {
                (Some(header), _) => header
                    .split_once('/')
                    .and_then(|(range, size)| {
                        span(&range.to_lowercase(), "bytes ").zip(size.parse().ok())
                    })
                    .filter(|(range, size)| {
                        range.start == asked.start && range.end <= asked.end.min(*size)
                    })
                    .ok_or_else(|| {
                        let (first, last) = (asked.start, asked.end - 1);
                        Failure::Other(format!(
                            "bytes {first}-{last} were asked for, and the server sends {header:.80}"
                        ))
                    })?,
                (None, Some(0)) => return Err(Failure::status(416)),
                (None, Some(size)) if asked.start == 0 && size <= asked.end => (0..size, size),
                (None, _) => return Err(Failure::IgnoresRanges),
            };
        let modified = date(headers, "last-modified");
        let age = server_time(headers).zip(modified);
        let age = age.and_then(|(now, modified)| now.duration_since(modified).ok());
        let tag = headers.get("etag").map(|tag| tag.as_bytes().into());
        let written = age.and_then(|age| sent.checked_sub(age));
        Ok(Self { range, version: Version { size, tag, modified, written } })
    }
}

/// How long a refusal asks its client to wait.
pub(super) fn asked_pause(status: u16, headers: &HeaderMap) -> Option<Duration> {
    let seconds = |name| number(headers, name).map(Duration::from_secs);
    let until_date = || {
        let now = server_time(headers).unwrap_or_else(SystemTime::now);
        date(headers, "retry-after")?.duration_since(now).ok()
    };
    // As in `"api";r=0;t=55`, for each quota: what remains of it, and the seconds until it is renewed.
    let spent_quota = |quota: &str| {
        let value = |name| quota.split(';').find_map(|pair| pair.trim().strip_prefix(name));
        value("t=").filter(|_| value("r=") == Some("0"))?.parse().ok().map(Duration::from_secs)
    };
    let until_renewal = || {
        let lines = headers.get_all("ratelimit").iter().filter_map(|line| line.to_str().ok());
        let spent = lines.flat_map(|line| line.split(',')).filter_map(spent_quota).max();
        spent.or_else(|| seconds("ratelimit-reset")).filter(|_| status == 429)
    };
    seconds("retry-after").or_else(until_date).or_else(until_renewal)
}

/// The server's clock. A reply from a cache keeps its first date, and says how old it is.
fn server_time(headers: &HeaderMap) -> Option<SystemTime> {
    date(headers, "date")?.checked_add(Duration::from_secs(number(headers, "age").unwrap_or(0)))
}

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    text(headers, name)?.parse().ok()
}

fn date(headers: &HeaderMap, name: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(text(headers, name)?).ok()
}

/// The bytes from FIRST to LAST, in `prefix` and then `FIRST-LAST`.
fn span(text: &str, prefix: &str) -> Option<Range<u64>> {
    let (first, last) = text.strip_prefix(prefix)?.split_once('-')?;
    let range = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
    (!range.is_empty()).then_some(range)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(lines: &str) -> HeaderMap {
        let pairs = lines.lines().map(|line| line.split_once(": ").unwrap());
        pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn each_way_to_ask_for_a_pause_is_read() {
        let dated =
            "date: Mon, 01 Jan 2024 00:00:00 GMT\nretry-after: Mon, 01 Jan 2024 00:02:00 GMT";
        for (status, lines, seconds) in [
            (503, "retry-after: 7", Some(7)),
            (503, dated, Some(120)),
            (429, "ratelimit: \"api\";r=0;t=299", Some(299)),
            (429, "ratelimit: \"day\";r=5;t=9000, \"api\"; r=0; t=3", Some(3)),
            (429, "ratelimit-reset: 30", Some(30)),
            (500, "ratelimit: \"api\";r=0;t=299", None),
            (429, "retry-after: soon", None),
        ] {
            assert_eq!(asked_pause(status, &headers(lines)), seconds.map(Duration::from_secs));
        }
    }

    #[test]
    fn a_reply_may_end_early_but_may_hold_no_other_bytes() {
        let part = |range: &str| {
            let headers = headers(&format!("content-range: bytes {range}"));
            Part::of(&headers, &(10..20), Instant::now()).ok().map(|part| part.range)
        };
        assert_eq!(part("10-19/100"), Some(10..20));
        assert_eq!(part("10-12/100"), Some(10..13));
        for range in ["11-19/100", "0-19/100", "10-20/100", "10-9/100", "10-19/15", "10-19/*"] {
            assert_eq!(part(range), None, "{range}");
        }
    }
}
