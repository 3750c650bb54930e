//! Encodes a long text in pieces, since the crate's buffers take 10 to 50 times a text's size.
//!
//! A piece ends with a word, and is encoded together with the last words before it, whose ids are
//! then dropped. So what a tokenizer does at the start of a text, such as adding a space, happens
//! only once. Two checks make sure that the cut changes no id: the ids before it do not depend on
//! the text after it, and both pieces agree on the ids just before it.

use feedline_core::{Error, Result};

/// The usual size of a piece.
pub(super) const PIECE_BYTES: usize = 1 << 20;
/// The size that a piece may reach where there is no place to cut it.
const MAX_PIECE_BYTES: usize = 4 << 20;
/// The text that is looked at on each side of a cut.
const CONTEXT_BYTES: usize = 2048;
/// The ends of words that are tried for each cut.
const MAX_TRIES: usize = 64;

/// A place between two pieces.
struct Cut<T> {
    at: usize,
    /// Where the context before the cut starts, and its ids.
    context: usize,
    context_ids: Vec<T>,
}

impl<T> Cut<T> {
    /// The start or the end of the text.
    fn edge(at: usize) -> Self {
        Self { at, context: at, context_ids: Vec::new() }
    }
}

/// Gives `emit` the ids that `encode` would give for all of `text`, a piece at a time.
pub(super) fn for_each<T: PartialEq>(
    text: &str,
    encode: impl Fn(&str) -> Result<Vec<T>>,
    mut emit: impl FnMut(&[T]),
) -> Result<()> {
    let mut start = Cut::edge(0);
    while start.at < text.len() {
        let end = next_cut(text, start.at, &encode)?;
        let ids = encode(&text[start.context..end.at])?;
        // The context's first ids may differ, since the text before them is missing.
        let agrees = ids.ends_with(&end.context_ids[end.context_ids.len() / 2..]);
        let own = ids.strip_prefix(&start.context_ids[..]).filter(|_| agrees);
        emit(own.ok_or_else(|| cannot_cut(text, start.at))?);
        start = end;
    }
    Ok(())
}

/// The end of the piece that begins at `start`.
fn next_cut<T: PartialEq>(
    text: &str,
    start: usize,
    encode: impl Fn(&str) -> Result<Vec<T>>,
) -> Result<Cut<T>> {
    let up_to = |end: usize| &text[..text.floor_char_boundary(end)];
    let reach = up_to(start + MAX_PIECE_BYTES);
    if let Some(context) = word_ends(reach, start + PIECE_BYTES).next() {
        for at in word_ends(reach, context + CONTEXT_BYTES).take(MAX_TRIES) {
            let context_ids = encode(&text[context..at])?;
            if encode(&up_to(at + CONTEXT_BYTES)[context..])?.starts_with(&context_ids) {
                return Ok(Cut { at, context, context_ids });
            }
        }
    }
    match reach.len() == text.len() {
        true => Ok(Cut::edge(text.len())),
        false => Err(cannot_cut(text, start)),
    }
}

/// The places after `from` where a run of letters and digits ends, or a run of signs.
fn word_ends(text: &str, from: usize) -> impl Iterator<Item = usize> {
    let from = text.floor_char_boundary(from);
    let rest = &text[from..];
    let class = |it: char| (it.is_whitespace(), it.is_alphanumeric());
    (rest.chars().zip(rest.char_indices().skip(1)))
        .filter(move |&(before, (_, after))| {
            !before.is_whitespace() && class(before) != class(after)
        })
        .map(move |(_, (at, _))| from + at)
}

fn cannot_cut(text: &str, start: usize) -> Error {
    Error::new(format!(
        "the text has {} bytes, so it is tokenized in pieces, but the {} MiB from byte {start} have \
         no end of a word where a cut leaves the ids as they are",
        text.len(),
        MAX_PIECE_BYTES >> 20,
    ))
    .cure("store it as several documents, or pass over it with skip_errors")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined<T: PartialEq + Clone>(text: &str, encode: fn(&str) -> Vec<T>) -> Result<Vec<T>> {
        let mut ids = Vec::new();
        for_each(text, |text| Ok(encode(text)), |piece| ids.extend_from_slice(piece)).map(|()| ids)
    }

    #[test]
    fn a_cut_is_not_made_inside_a_token_of_several_words() {
        let lengths = |text: &str| text.split_inclusive(';').map(str::len).collect::<Vec<_>>();
        let text = "é b c d e f; ".repeat(400_000);
        assert!(joined(&text, lengths).unwrap() == lengths(&text));
    }

    #[test]
    fn ids_that_depend_on_distant_text_are_refused() {
        let places = |text: &str| text.match_indices(' ').map(|it| it.0).collect::<Vec<_>>();
        let error = joined(&"word ".repeat(400_000), places).unwrap_err();
        assert!(error.to_string().contains("from byte 0 have no end of a word"), "{error}");
    }

    #[test]
    fn a_word_may_fill_the_largest_piece_and_no_more() {
        let length = |text: &str| vec![text.len()];
        assert_eq!(joined(&"a".repeat(MAX_PIECE_BYTES), length).unwrap(), [MAX_PIECE_BYTES]);
        assert!(joined(&"a".repeat(MAX_PIECE_BYTES + 1), length).is_err());
    }
}
