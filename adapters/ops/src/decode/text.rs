//! Fields of text.

use feedline_core::{Error, Result};

/// A `txt` field: UTF-8, without a byte order mark.
pub fn text(bytes: &[u8]) -> Result<&str> {
    let text = str::from_utf8(bytes).map_err(|error| Error::at("not UTF-8 text", error))?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

/// A `cls` field: a whole number in decimal digits.
pub fn class(bytes: &[u8]) -> Result<i64> {
    let text = text(bytes)?.trim();
    // Python allows an underscore between two digits.
    let is_digit = |it: char| it.is_ascii_digit();
    let between_digits = text
        .match_indices('_')
        .all(|(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit));
    let number = text.parse().ok().or_else(|| text.replace('_', "").parse().ok());
    number
        .filter(|_| between_digits)
        .ok_or_else(|| Error::new(format!("the class \"{text:.40}\" is not a whole number")))
}
