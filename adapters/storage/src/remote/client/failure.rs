//! Why a request failed, in words that hold no secret.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::time::Duration;

use feedline_core::Error;
use object_store::client::{HttpError, HttpErrorKind};

use crate::redact;

const CREDENTIALS: &str =
    "check the credentials: a store's environment variables, or the login or query of a web URL";

const RENEWAL: &str = "renew them, and resume; keys in variables cannot be renewed during a run, but those of an AWS_PROFILE are";
const AWS_KEYS: &str = "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; for a public bucket, set AWS_SKIP_SIGNATURE=true";
const HUB_ACCESS: &str = "check its name and revision; if it is private or gated, get access on its page, and set HF_TOKEN or run `hf auth login`";
const EXPIRY_CODES: [&str; 3] = ["ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired"];

#[derive(Clone, Debug)]
pub(super) enum Failure {
    /// The reply's status, the store's word for it, and how long it asks us to wait.
    Status {
        status: u16,
        code: Option<String>,
        pause: Option<Duration>,
    },
    /// The Hub has no such repository or revision, or refuses access to it.
    Repository(u16, String),
    NoKeys(String),
    OddKey,
    ReadOnly,
    Unreachable(String),
    Untrusted(String),
    /// A connection that was cut, or that stalled.
    Broken(String),
    IgnoresRanges,
    Other(String),
}

impl Failure {
    pub(super) fn status(status: u16) -> Self {
        Self::Status { status, code: None, pause: None }
    }

    pub(super) fn invalid_address(error: impl Display) -> Self {
        Self::Other(format!("the address is not valid: {error}"))
    }

    /// A refusal by the Hub, of a request about a whole repository.
    pub(super) fn of_repository(self) -> Self {
        match self {
            Self::Status { status: status @ (401 | 403 | 404), code, .. } => {
                Self::Repository(status, code.unwrap_or_default())
            }
            other => other,
        }
    }

    /// A refusal by the Hub, of a request for a file. A gated repository refuses only these.
    pub(super) fn of_file(self) -> Self {
        if matches!(self, Self::Status { status: 404, .. }) { self } else { self.of_repository() }
    }

    pub(super) fn is_expiry(&self) -> bool {
        matches!(self, Self::Status { code: Some(code), .. } if EXPIRY_CODES.contains(&&**code))
    }

    pub(super) fn is_retryable(&self) -> bool {
        match self {
            // S3 sends its own timeout as a 400.
            Self::Status { code: Some(code), .. } if code == "RequestTimeout" => true,
            Self::Status { status, .. } => matches!(status, 408 | 429 | 500 | 502..=504 | 507..),
            Self::Unreachable(_) | Self::Broken(_) => true,
            _ => false,
        }
    }

    /// The error for the user. Its cause is an `io::Error`, of the kind that a file would give.
    pub(super) fn at(self, place: impl Display) -> Error {
        let (kind, cure) = match self {
            _ if self.is_expiry() => (ErrorKind::Other, Some(RENEWAL)),
            Self::Repository(..) => (ErrorKind::Other, Some(HUB_ACCESS)),
            Self::NoKeys(_) => (ErrorKind::Other, Some(AWS_KEYS)),
            Self::OddKey => (ErrorKind::Other, Some("copy the object to a plain key")),
            Self::ReadOnly => (
                ErrorKind::Unsupported,
                Some("index a local copy, and upload its .fidx files and feedline.manifest"),
            ),
            Self::Status { status: 404 | 410, .. } => (ErrorKind::NotFound, None),
            Self::Status { status: 401 | 403, .. } => {
                (ErrorKind::PermissionDenied, Some(CREDENTIALS))
            }
            Self::Status { status: 301, .. } => {
                (ErrorKind::Other, Some("set AWS_REGION to the bucket's region"))
            }
            Self::Status { status: 416, .. } => {
                (ErrorKind::Other, Some("restore the object, and resume from the last checkpoint"))
            }
            Self::IgnoresRanges => (
                ErrorKind::Unsupported,
                Some("serve the files with one that honours the Range header, or copy them here"),
            ),
            Self::Unreachable(_) => (
                ErrorKind::NotConnected,
                Some(
                    "check the address; a store with no keys set asks its cloud's metadata service",
                ),
            ),
            Self::Untrusted(_) => (
                ErrorKind::NotConnected,
                Some("name a private authority's certificate in SSL_CERT_FILE"),
            ),
            Self::Broken(_) => (ErrorKind::NotConnected, None),
            _ => (ErrorKind::Other, None),
        };
        let error = Error::at(place, io::Error::new(kind, self.to_string()));
        match cure {
            Some(cure) => error.cure(cure),
            None => error,
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status { status, code, .. } => {
                let meaning = match status {
                    _ if self.is_expiry() => "the credentials have expired",
                    404 | 410 => "there is no such object",
                    401 | 403 => "access is refused",
                    416 => "the object was changed during the run, and is now shorter",
                    429 | 503 => "the server is busy or down",
                    _ => "the request failed",
                };
                let code = code.as_ref().map(|code| format!(" {code}")).unwrap_or_default();
                write!(f, "{meaning} (HTTP {status}{code})")
            }
            Self::Unreachable(why) | Self::Untrusted(why) => {
                write!(f, "there is no connection: {why}")
            }
            Self::Broken(why) => write!(f, "the reply stalled or was cut: {why}"),
            Self::Repository(status, code) => {
                write!(f, "the Hub refuses this repository or revision (HTTP {status} {code})")
            }
            Self::NoKeys(why) => write!(f, "there are no AWS credentials: {why}"),
            Self::OddKey => f.write_str(
                "a key cannot be requested if it has `//`, a control character, or `.` or `..` as a part",
            ),
            Self::ReadOnly => f.write_str("feedline does not write to the Hub"),
            Self::IgnoresRanges => f.write_str("the server ignores byte ranges"),
            Self::Other(why) => f.write_str(why),
        }
    }
}

impl std::error::Error for Failure {}

impl From<Failure> for HttpError {
    fn from(failure: Failure) -> Self {
        Self::new(HttpErrorKind::Unknown, failure)
    }
}

impl From<HttpError> for Failure {
    fn from(error: HttpError) -> Self {
        Self::of(&error)
    }
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        Self::of(&error)
    }
}

impl Failure {
    fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |&cause| cause.source());
        if let Some(failure) = causes().find_map(|cause| cause.downcast_ref::<Self>()) {
            return failure.clone();
        }
        let why = without_secrets(&causes().last().unwrap_or(error).to_string());
        let transport = causes().find_map(|cause| cause.downcast_ref::<HttpError>());
        match transport.map(HttpError::kind) {
            Some(HttpErrorKind::Connect) if why.contains("certificate") => Self::Untrusted(why),
            Some(HttpErrorKind::Connect) => Self::Unreachable(why),
            Some(_) => Self::Broken(why),
            None => Self::Other(why),
        }
    }
}

/// A parser's error may quote the key that it could not read.
pub(super) fn without_secrets(text: &str) -> String {
    let is_secret = |name: &str| ["KEY", "SECRET", "TOKEN"].iter().any(|word| name.contains(word));
    let secrets = std::env::vars_os().filter(|(name, _)| is_secret(&name.to_string_lossy()));
    let secrets = secrets.filter_map(|(_, value)| value.into_string().ok());
    secrets.filter(|value| value.len() >= 8).fold(redact(text), |text, it| text.replace(&it, "..."))
}
