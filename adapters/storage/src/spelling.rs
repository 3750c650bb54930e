//! The ways to write names that the Python package `webdataset` takes: lists joined by `::`,
//! `${VARIABLE}`, `~` and `file:` URLs.

use std::env;
use std::path::{Path, PathBuf};

use feedline_core::{Error, Result};
use percent_encoding::percent_decode_str;

/// A variable may hold others, to this depth.
const MAX_NESTING: usize = 10;

/// The paths, URLs and patterns that `name` stands for. A path that exists stands for itself.
pub(crate) fn resolve(name: &Path) -> Result<Vec<PathBuf>> {
    let Some(text) = name.to_str().filter(|_| !name.exists()) else {
        return Ok(vec![name.into()]);
    };
    // Before the variables, since a command may have its own.
    refuse_command(text)?;
    let variable = |name: &str| env::var(format!("WDS_{name}")).or_else(|_| env::var(name)).ok();
    split(&substitute(text, variable)?).into_iter().map(resolve_one).collect()
}

fn refuse_command(text: &str) -> Result<()> {
    // The command is not quoted, since it may hold a token.
    match text.trim_start().starts_with("pipe:") {
        true => Err(Error::new("pipe:...: no command is run")
            .cure("give the path or the URL itself, as in s3://bucket/shard-{000..099}.tar")),
        false => Ok(()),
    }
}

fn substitute(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String> {
    let mut text = text.to_owned();
    for _ in 0..MAX_NESTING {
        let mut pieces = text.split("${");
        let mut replaced = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let is_word = |name: &str| name.chars().all(|it| it.is_alphanumeric() || it == '_');
            match piece.split_once('}').filter(|(name, _)| !name.is_empty() && is_word(name)) {
                Some((name, rest)) => {
                    // With an empty value, `${ROOT}/train` would be some other folder.
                    let value =
                        variable(name).filter(|value| !value.is_empty()).ok_or_else(|| {
                            Error::new(format!("${{{name}}}: neither WDS_{name} nor {name} is set"))
                        })?;
                    replaced.extend([&*value, rest]);
                }
                None => replaced.extend(["${", piece]),
            }
        }
        if replaced == text {
            return Ok(text);
        }
        text = replaced;
    }
    Err(Error::new(format!("variables in a name are nested over {MAX_NESTING} deep")))
}

fn split(text: &str) -> Vec<&str> {
    let (mut names, mut start) = (Vec::new(), 0);
    for (at, _) in text.match_indices("::") {
        let (before, after) = (&text[start..at], &text[at + 2..]);
        if is_separator(before, after) {
            names.push(before);
            start = at + 2;
        }
    }
    names.push(&text[start..]);
    names
}

/// Whether the `::` between these parts two names. An IPv6 address, a key or a folder may hold one.
fn is_separator(before: &str, after: &str) -> bool {
    let next_part = after.split('/').next().unwrap_or_default();
    if !before.contains("://") || before.starts_with("file:") {
        return !Path::new(&format!("{before}::{next_part}")).exists();
    }
    [".tar", ".gz", ".tgz", "}", "/"].iter().any(|ending| before.ends_with(ending))
        || ["/", "./", "~", "file:", "pipe:"].iter().any(|start| after.starts_with(start))
        || (next_part.ends_with(':') && !next_part.contains("::"))
}

fn resolve_one(name: &str) -> Result<PathBuf> {
    refuse_command(name)?;
    if name.is_empty() {
        return Err(Error::new("the name of some data is empty"));
    }
    if name == "~" || name.starts_with("~/") {
        let home = env::home_dir().ok_or_else(|| Error::new(format!("{name}: HOME is not set")))?;
        return Ok(home.join(name[1..].trim_start_matches('/')));
    }
    let Some((_, rest)) = name.split_once(':').filter(|it| it.0.eq_ignore_ascii_case("file"))
    else {
        return Ok(name.into());
    };
    let path = match rest.strip_prefix("//") {
        Some(rest) => Some(rest.strip_prefix("localhost").unwrap_or(rest))
            .filter(|path| path.starts_with('/'))
            .ok_or_else(|| {
                Error::new(format!("{}: a file URL cannot name a host", crate::redact(name)))
                    .cure("write file:///absolute/path, or the path alone")
            })?,
        None => rest,
    };
    Ok(percent_decode_str(path).decode_utf8_lossy().into_owned().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_colons_part_names_but_not_an_address_or_a_key() {
        for (text, names) in [
            ("a-{0..1}.tar::b::s3://c/d", "a-{0..1}.tar b s3://c/d"),
            ("s3://a::s3://b/c.tar::d.tar", "s3://a s3://b/c.tar d.tar"),
            (
                "http://[::1]:80/a.tar?k=v::http://[::1]/b",
                "http://[::1]:80/a.tar?k=v http://[::1]/b",
            ),
            ("s3://a/std::vec/b.tar", "s3://a/std::vec/b.tar"),
        ] {
            assert_eq!(split(text).join(" "), names);
        }
    }

    #[test]
    fn variables_nest_and_must_be_set() {
        let variables = [("A", "${B}/a"), ("B", "b"), ("EMPTY", ""), ("LOOP", "x${LOOP}")];
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.into());
        assert_eq!(substitute("${A}/${0..1}${B}", variable).unwrap(), "b/a/${0..1}b");
        for (text, words) in [("${C}", "WDS_C"), ("${EMPTY}/a", "EMPTY"), ("${LOOP}", "nested")] {
            assert!(substitute(text, variable).unwrap_err().to_string().contains(words));
        }
    }

    #[test]
    fn a_file_url_is_a_path() {
        for (url, path) in [
            ("file:///a%20b", "/a b"),
            ("file://localhost/a", "/a"),
            ("file:/a", "/a"),
            ("file:a", "a"),
        ] {
            assert_eq!(resolve_one(url).unwrap(), Path::new(path));
        }
        assert!(resolve_one("file://other/a").is_err());
    }
}
