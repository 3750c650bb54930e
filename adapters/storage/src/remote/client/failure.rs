//! Why a request failed, in words that hold no secret.

use std::error::Error as _;
use std::fmt::{self, Display};
use std::io::{self, ErrorKind};

use feedline_core::Error;
use object_store::client::{HttpError, HttpErrorKind};

use crate::redact;

const CREDENTIALS: &str =
    "check the credentials: a store's environment variables, or the login or query of a web URL";

#[derive(Clone, Debug)]
pub(super) enum Failure {
    /// The reply's status, and the store's word for it.
    Status(u16, Option<String>),
    Unreachable(String),
    Untrusted(String),
    /// A connection that was cut, or that stalled.
    Broken(String),
    IgnoresRanges,
    Other(String),
}

impl Failure {
    pub(super) fn is_retryable(&self) -> bool {
        match self {
            // S3 sends its own timeout as a 400.
            Self::Status(_, Some(code)) if code == "RequestTimeout" => true,
            Self::Status(status, _) => matches!(status, 408 | 429 | 500 | 502..=504 | 507..),
            Self::Unreachable(_) | Self::Broken(_) => true,
            Self::IgnoresRanges | Self::Untrusted(_) | Self::Other(_) => false,
        }
    }

    /// The error for the user. Its cause is an `io::Error`, of the kind that a file would give.
    pub(super) fn at(self, place: impl Display) -> Error {
        let (kind, cure) = match self {
            Self::Status(404 | 410, _) => (ErrorKind::NotFound, None),
            Self::Status(401 | 403, _) => (ErrorKind::PermissionDenied, Some(CREDENTIALS)),
            Self::Status(301, _) => {
                (ErrorKind::Other, Some("set AWS_REGION to the bucket's region"))
            }
            Self::Status(416, _) => {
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
            Self::Status(status, code) => {
                let meaning = match status {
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

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        let causes = || std::iter::successors(error.source(), |&cause| cause.source());
        if let Some(failure) = causes().find_map(|cause| cause.downcast_ref::<Self>()) {
            return failure.clone();
        }
        let why = without_secrets(&causes().last().unwrap_or(&error).to_string());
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
