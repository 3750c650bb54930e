//! Numbers and users' text, as they are shown.

use std::fmt::Write;

use feedline_formats::Count;

/// A count with its thousands marked.
pub(super) fn number(count: usize) -> Count {
    Count::Exact(count as u64)
}

/// As in `1 file` and `about 2,400 files`.
pub(super) fn counted(count: Count, noun: &str) -> String {
    format!("{count} {noun}{}", if count.value() == 1 { "" } else { "s" })
}

/// As in `17 bytes` and `about 2.4 GiB`.
pub(super) fn size(bytes: Count) -> String {
    let power = bytes.value().max(1).ilog2() / 10;
    let Some(unit) = power.checked_sub(1) else { return counted(bytes, "byte") };
    let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][unit as usize];
    let about = if bytes.is_exact() { "" } else { "about " };
    format!("{about}{:.1} {unit}", bytes.value() as f64 / (1u64 << (10 * power)) as f64)
}

/// Whether a character moves the cursor, starts a command, or changes the direction of what follows.
pub(super) fn is_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with its control characters written as escapes, except for those in `kept`.
pub(super) fn escape_controls(text: &str, kept: &[char]) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        match is_control(character) && !kept.contains(&character) {
            true => _ = write!(out, "{}", character.escape_default()),
            false => out.push(character),
        }
    }
    out
}

pub(super) fn harmless_lines(text: &str) -> String {
    escape_controls(text, &['\n'])
}

/// At most `most` characters of `text`, and an ellipsis if there are more.
pub(super) fn cut(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
