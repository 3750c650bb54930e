//! The files that a `pp` string names.

use crate::call::{Call, Literal};

/// `pp` with each tokenizer's path replaced by what `change` makes of it. A string that names no
/// file, or that does not parse, comes back as it is.
///
/// ```
/// let pp = feedline_ops::map_paths("lower|tokenize('t.json', eos=0)", |it| format!("/a/{it}"));
/// assert_eq!(pp, r#"lower|tokenize("/a/t.json", eos=0)"#);
/// ```
pub fn map_paths(pp: &str, change: impl Fn(&str) -> String) -> String {
    let mut calls = Call::parse_all(pp).unwrap_or_default();
    let mut paths = calls.iter_mut().filter_map(path_of).peekable();
    if paths.peek().is_none() {
        return pp.into();
    }
    paths.for_each(|path| *path = change(path));
    calls.iter().map(Call::to_string).collect::<Vec<_>>().join("|")
}

fn path_of(call: &mut Call) -> Option<&mut String> {
    let named = call.keywords.iter_mut().find(|it| it.0 == "path").map(|it| &mut it.1);
    match call.arguments.first_mut().or(named)? {
        Literal::Text(path) if call.name == "tokenize" && !path.is_empty() => Some(path),
        _ => None,
    }
}
