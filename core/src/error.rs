use alloc::boxed::Box;
use alloc::string::{String, ToString};
use core::fmt::{self, Display};

/// The result of anything in feedline that can fail.
pub type Result<T, E = Error> = core::result::Result<T, E>;

type Cause = Box<dyn core::error::Error + Send + Sync>;

/// The one error type of every feedline crate: the place, the cause and, where known, the cure.
///
/// ```
/// use feedline_core::Error;
///
/// let error = Error::new("ends inside 000913.jpg")
///     .context("shard-0042.tar")
///     .cure("fetch it again, or leave it out");
/// assert_eq!(
///     error.to_string(),
///     "shard-0042.tar: ends inside 000913.jpg\n  fetch it again, or leave it out"
/// );
/// ```
pub struct Error(Box<Inner>);

struct Inner {
    message: String,
    cure: Option<String>,
    cause: Option<Cause>,
}

impl Error {
    /// An error with this message.
    pub fn new(message: impl Display) -> Self {
        Self(Box::new(Inner { message: message.to_string(), cure: None, cause: None }))
    }

    /// Wraps another error, which [`Error::cause`] gives back. A feedline error stays as it is.
    pub fn other(cause: impl Into<Cause>) -> Self {
        match cause.into().downcast::<Self>() {
            Ok(error) => *error,
            Err(cause) => {
                Self(Box::new(Inner { message: cause.to_string(), cure: None, cause: Some(cause) }))
            }
        }
    }

    /// Wraps another error that happened at `place`, such as a file or a sample.
    pub fn at(place: impl Display, cause: impl Into<Cause>) -> Self {
        Self::other(cause).context(place)
    }

    /// Puts `place` before the message.
    #[must_use]
    pub fn context(mut self, place: impl Display) -> Self {
        self.0.message = alloc::format!("{place}: {}", self.0.message);
        self
    }

    /// Says what the user can do about it, on a line of its own.
    #[must_use]
    pub fn cure(mut self, cure: impl Display) -> Self {
        self.0.cure = Some(cure.to_string());
        self
    }

    /// The wrapped error, if it is an `E`: `error.cause::<std::io::Error>()`.
    pub fn cause<E: core::error::Error + 'static>(&self) -> Option<&E> {
        self.0.cause.as_ref()?.downcast_ref()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if let Some(cure) = &self.0.cure {
            write!(f, "\n  {cure}")?;
        }
        Ok(())
    }
}

// A `main` that returns an error prints it with `Debug`, so that is the sentence too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl core::error::Error for Error {
    // The message already holds the wrapped error's own words.
    fn source(&self) -> Option<&(dyn core::error::Error + 'static)> {
        self.0.cause.as_ref()?.source()
    }
}
