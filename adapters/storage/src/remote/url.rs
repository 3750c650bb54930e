//! The address of an object or a prefix, which never shows its secrets.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use feedline_core::{Error, Result};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use url::Position;

use crate::DiskCache;

/// What a name must not hold as it is, once it is part of an HTTP path.
const RESERVED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'?').add(b'#').add(b'\\');

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Store {
    Amazon,
    Google,
    Azure,
    Hub,
    Http,
}

/// The address of an object, or of a prefix that many share.
///
/// An HTTP address may have a password and a query, which go with each request. It never displays them.
#[derive(Clone)]
pub struct Url {
    pub(crate) store: Store,
    /// The scheme, the bucket, the host or the repository, and for HTTP any login and query.
    base: Arc<url::Url>,
    /// Without a slash at its start. For HTTP it is percent-encoded. A bucket's key is as it was
    /// written, since `?`, `#` and `%` mean nothing in it.
    pub(crate) path: String,
    /// What its objects are read through. It is no part of the address.
    cache: Option<DiskCache>,
}

impl PartialEq for Url {
    fn eq(&self, other: &Self) -> bool {
        (&self.base, &self.path) == (&other.base, &other.path)
    }
}

impl Eq for Url {}

impl Hash for Url {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.base, &self.path).hash(state);
    }
}

impl FromStr for Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |problem: &str| Error::new(format!("{}: {problem}", redact(text)));
        let (scheme, rest) = text.split_once("://").ok_or_else(|| Error::new("it is not a URL"))?;
        let store = match &*scheme.to_ascii_lowercase() {
            "s3" => Store::Amazon,
            "gs" => Store::Google,
            "az" => Store::Azure,
            "hf" => Store::Hub,
            "http" | "https" => Store::Http,
            _ if scheme.starts_with("pipe:") => {
                return Err(refuse("no command is run").cure("give the URL itself"));
            }
            _ => {
                return Err(refuse(
                    "a URL starts with s3://, gs://, az://, hf://, http:// or https://",
                ));
            }
        };
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        // A glob may have a `?` too, and then a folder such as `lang=en`.
        let first_parameter = key.split_once('?').and_then(|(_, query)| query.split_once('='));
        let is_signed = first_parameter.is_some_and(|(name, _)| !name.contains('/'));
        if store != Store::Http && (is_signed || authority.contains(['@', '?'])) {
            return Err(refuse("a store's keys go in the environment, not in the URL"));
        }
        // A `#` is part of a name, since a fragment would mean nothing here.
        let parsed = match store {
            Store::Http => url::Url::parse(&text.replace('#', "%23")),
            _ => url::Url::parse(&format!("{scheme}://{authority}")),
        };
        let mut base = parsed.ok().filter(|_| !authority.is_empty()).ok_or_else(|| {
            refuse("it has no bucket or host; in a password, write / as %2F and ? as %3F")
        })?;
        let (root, path) = match store {
            Store::Http => ("", &base.path()[1..]),
            Store::Hub => split_repository(authority, key)
                .ok_or_else(|| refuse("a dataset on the Hub is hf://datasets/OWNER/NAME"))?,
            _ => ("", key),
        };
        let path = path.to_owned();
        base.set_path(root);
        Ok(Self { store, base: Arc::new(base), path, cache: None })
    }
}

/// Parts what follows `hf://AUTHORITY/` into the rest of the repository's name, with any
/// `@REVISION`, and a path within it.
fn split_repository<'a>(authority: &str, rest: &'a str) -> Option<(&'a str, &'a str)> {
    let name_parts = if ["datasets", "models"].contains(&authority) { 2 } else { 1 };
    let parts: Vec<&str> = rest.split('/').collect();
    let (name, owner) = parts.get(..name_parts)?.split_last()?;
    // Only these revisions are written with their slashes.
    let has_slashes =
        name.ends_with("@refs") && matches!(parts[name_parts..], ["convert" | "pr", _, ..]);
    let root = &parts[..name_parts + if has_slashes { 2 } else { 0 }];
    let end = root.join("/").len();
    let is_plain = |part: &&str| !part.is_empty() && !part.contains(['*', '?', '[']);
    (root.iter().all(is_plain) && !owner.concat().contains('@'))
        .then(|| (&rest[..end], rest[end..].trim_start_matches('/')))
}

impl Url {
    /// The path as a file system would have it.
    pub(crate) fn plain_path(&self) -> Cow<'_, str> {
        match self.store {
            Store::Http => percent_decode_str(&self.path).decode_utf8_lossy(),
            _ => Cow::Borrowed(&self.path),
        }
    }

    pub(crate) fn with_path(&self, path: String) -> Self {
        Self { store: self.store, base: Arc::clone(&self.base), path, cache: self.cache.clone() }
    }

    /// Reads this object through `cache`, and so those that are found from this address.
    pub fn set_cache(&mut self, cache: &DiskCache) {
        self.cache = Some(cache.clone());
    }

    pub(crate) fn cache(&self) -> Option<&DiskCache> {
        self.cache.as_ref()
    }

    pub(crate) fn join(&self, name: &str) -> Self {
        let name = match self.store {
            Store::Http => utf8_percent_encode(name, RESERVED).into(),
            _ => Cow::Borrowed(name),
        };
        let mut parts: Vec<&str> = self.path.split_terminator('/').collect();
        for part in name.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                part => parts.push(part),
            }
        }
        self.with_path(parts.join("/"))
    }

    /// The scheme, and the bucket, the host or the repository.
    pub(crate) fn origin(&self) -> String {
        let place = &self.base[Position::BeforeHost..Position::AfterPath];
        format!("{}://{}", self.base.scheme(), place.trim_end_matches('/'))
    }

    /// `USER:PASSWORD`, percent-encoded.
    #[cfg(feature = "client")]
    pub(crate) fn login(&self) -> Option<&str> {
        self.base[Position::BeforeUsername..Position::BeforeHost].strip_suffix('@')
    }

    #[cfg(feature = "client")]
    pub(crate) fn without_login(&self) -> String {
        format!("{self}{}", &self.base[Position::AfterPath..])
    }

    /// The text that this is parsed from.
    pub(crate) fn with_secrets(&self) -> String {
        let (start, query) = (&self.base[..Position::AfterPath], &self.base[Position::AfterPath..]);
        format!("{}/{}{query}", start.trim_end_matches('/'), self.path)
    }

    /// Whether the store can say what lies under a prefix. A web server cannot.
    pub fn can_list(&self) -> bool {
        self.store != Store::Http
    }

    pub(crate) fn is_bucket(&self) -> bool {
        !matches!(self.store, Store::Hub | Store::Http)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.origin(), self.path)
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// `text` without the passwords and queries of any URLs in it, to be shown.
///
/// ```
/// let line = r#"path = "https://me:secret@example.org/a.tar?token=secret""#;
/// assert_eq!(feedline_storage::redact(line), r#"path = "https://example.org/a.tar""#);
/// ```
#[doc(hidden)]
pub fn redact(mut text: &str) -> String {
    let mut shown = String::new();
    while let Some(at) = text.find("://") {
        let (before, rest) = text.split_at(at + 3);
        // A space may be part of it, so it reaches at least to the last `@` or `?` of its line.
        let line = &rest[..rest.find(['"', '\n']).unwrap_or(rest.len())];
        let last = line.rfind(['@', '?']).unwrap_or(0);
        let end = line[last..].find(char::is_whitespace).map_or(line.len(), |at| last + at);
        // A password may hold a slash or a `?`, and a query an `@`: only what is in neither shows.
        let is_revision = before.ends_with("hf://") && rest.starts_with("datasets/");
        let start = rest[..end].rfind('@').filter(|_| !is_revision).map_or(0, |at| at + 1);
        let url = rest.get(start..rest[..end].find('?').unwrap_or(end));
        shown.extend([before, url.unwrap_or("...")]);
        text = &rest[end..];
    }
    shown + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_of_a_url_shows_its_secrets() {
        for text in [
            "https://me:hush@example.org/a.tar",
            "https://example.org/a.tar?signature=hush",
            "https://me:hu/sh@example.org/a.tar",
            "s3://key:hush@bucket/a.tar",
            "az://bucket/a.tar?sig=hush",
            "ftp://me:hush@example.org/a.tar?hush",
            "ftp://me:hu sh@example.org/my set/a.tar?hush",
            "pipe:curl -s https://example.org/a.tar?hush",
        ] {
            let shown = format!("{:?}", Url::from_str(text));
            assert!(shown.contains("/a.tar") && !shown.contains("hu"), "{shown}");
        }
    }

    #[test]
    fn a_repository_ends_after_its_revision() {
        for (origin, path) in [
            ("hf://datasets/a/B", "data/x.parquet"),
            ("hf://datasets/a/b@v1.0", ""),
            ("hf://datasets/a/b@refs/convert/parquet", "en/train"),
            ("hf://datasets/a/b@refs%2Fpr%2F3", "x"),
            ("hf://Owner/model@refs/pr/3", "tokenizer.json"),
        ] {
            let text = format!("{origin}/{path}");
            let url = Url::from_str(&text).unwrap();
            assert_eq!((&*url.origin(), &*url.path, url.with_secrets()), (origin, path, text));
        }
        for text in ["hf://datasets", "hf://datasets/a", "hf://datasets/a@v/b", "hf://datasets/a/*"]
        {
            assert!(Url::from_str(text).unwrap_err().to_string().contains("OWNER/NAME"));
        }
    }

    #[test]
    fn a_url_that_is_ambiguous_shows_nothing() {
        for text in ["http://me:hush?x@example.org/a.tar", "ftp://example.org/a.tar?me@hush"] {
            assert!(!Url::from_str(text).unwrap_err().to_string().contains("hu"));
        }
    }

    #[test]
    fn a_name_is_encoded_for_a_web_server_and_not_for_a_bucket() {
        let joined = |folder| Url::from_str(folder).unwrap().join("./a b/c/../50%.tar");
        assert_eq!(joined("s3://bucket").to_string(), "s3://bucket/a b/50%.tar");
        let web = joined("http://[::1]:81/set/?x=1");
        assert_eq!(web.to_string(), "http://[::1]:81/set/a%20b/50%25.tar");
        assert_eq!((&*web.plain_path(), web.base.query()), ("set/a b/50%.tar", Some("x=1")));
    }
}
