//! JSON as Python writes it, which may hold `NaN`, `Infinity` and `-Infinity`.

use feedline_core::{Error, Result};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::text::text;

const UNEXPECTED: &str = "not the JSON expected";

/// A `json` field, as any serde type. Python's `NaN`, `Infinity` and `-Infinity` are floats.
pub fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let text = text(bytes)?;
    serde_json::from_str(text).or_else(|error| {
        let finite = with_finite_numbers(text).ok_or_else(|| Error::at(UNEXPECTED, error))?;
        // JSON5 has these numbers, but also looser syntax and no limit on nesting, so it comes second.
        serde_json::from_str::<serde_json::Value>(&finite)
            .map_err(|it| Error::at(UNEXPECTED, it))?;
        json5::from_str(text).map_err(|error| Error::at(UNEXPECTED, error))
    })
}

/// The text of a `json` field, once it is checked.
pub(super) fn checked(bytes: &[u8]) -> Result<&str> {
    let text = text(bytes)?;
    let parsed = serde_json::from_str::<IgnoredAny>(text).or_else(|error| {
        with_finite_numbers(text).map_or(Err(error), |finite| serde_json::from_str(&finite))
    });
    parsed.map(|_| text).map_err(|error| Error::at(UNEXPECTED, error))
}

/// `text` with a zero of the same width for each number that is not finite, if it has any. It is
/// only for checking the syntax, so it does no harm that strings change too.
fn with_finite_numbers(text: &str) -> Option<String> {
    // The leading space keeps `1NaN` and `-NaN` from becoming numbers.
    let finite = text.replace("-Infinity", " 0       ").replace("Infinity", " 0      ");
    Some(finite.replace("NaN", " 0 ")).filter(|finite| finite != text)
}
