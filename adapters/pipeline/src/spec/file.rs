//! The pipeline file: a [`Spec`] in TOML. docs/pipeline-file.md describes it.

use std::fmt::Display;
use std::ops::Range;
use std::path::{self, Path, PathBuf};

use feedline_core::{Error, Result};
use feedline_ops::map_paths;
use feedline_storage::{Location, redact};
use serde::Deserialize;
use toml::de::{DeTable, DeValue};

use super::value::{Problem, Spec, VERSION};

const MAX_BYTES: u64 = 16 << 20;

/// All that is known of a file of any version.
#[derive(Deserialize)]
struct Versioned {
    version: Option<u32>,
}

/// The spec in the file at `path`, with its paths made independent of the file's place.
pub(crate) fn read(path: &Location) -> Result<Spec> {
    let text = String::from_utf8(path.read(MAX_BYTES)?)
        .map_err(|error| Error::at(path, error).cure("save it as UTF-8"))?;
    // The line itself is quoted, and with it the key.
    let at = |span: Range<usize>, problem: &dyn Display| {
        let number = text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        let line = text.lines().nth(number).unwrap_or_default().trim();
        let (problem, line) = (redact(&problem.to_string()), redact(line));
        Error::new(format!("{path}:{}: {problem}\n  {line:.200}", number + 1))
    };
    let invalid = |error: toml::de::Error| {
        let span = error.span().unwrap_or(0..0);
        let cure = misplaced(&text[..span.start], error.message());
        cure.into_iter().fold(at(span, &error.message()), Error::cure)
    };
    let mut spec = match toml::from_str(&text).map_err(invalid)? {
        Versioned { version: Some(version) } if version != VERSION => {
            Spec { version, ..Spec::default() }
        }
        _ => toml::from_str(&text).map_err(invalid)?,
    };
    if let Some(problem) = spec.problem() {
        return Err(match span_of(&text, &problem) {
            Some(span) => at(span, &problem.message),
            None => Error::new(problem.message).context(path),
        });
    }
    for source in &mut spec.sources {
        source.paths = source.paths.iter().map(|name| path.beside(name)).collect();
    }
    // A file in a store has no folder for it, so there it is relative to the working directory.
    if let (Some(cache), Some(Location::Path(folder))) = (&mut spec.cache, path.parent())
        && let Location::Path(named) = Location::new(&*cache)?
    {
        *cache = folder.join(named);
    }
    let own = spec.sources.iter_mut().map(|source| &mut source.pp);
    for pp in own.chain([&mut spec.pp]).flatten() {
        *pp = with_absolute_paths(pp, |name| path.beside(name));
    }
    Ok(spec)
}

/// The cure for two slips with TOML's tables. `before` is the text before the value that has `problem`.
fn misplaced(before: &str, problem: &str) -> Option<&'static str> {
    let table = before.lines().map(str::trim).rfind(|line| line.starts_with('['));
    if problem.ends_with("map, expected a sequence") {
        return Some("write [[source]] and [[phase]] with two brackets");
    }
    (table == Some("[pack]") && problem.ends_with("expected usize"))
        .then_some("this line is within [pack]; the file's own keys go above all tables")
}

/// `pp` with each file that it names found by `locate`, and independent of the working directory.
pub(crate) fn with_absolute_paths(pp: &str, locate: impl Fn(&Path) -> PathBuf) -> String {
    map_paths(pp, |name| {
        let name = locate(name.as_ref());
        let name = match Location::new(&name) {
            Ok(Location::Path(local)) => path::absolute(&local).unwrap_or(local),
            // A URL stays as it is. An error comes again when the file is read.
            _ => name,
        };
        name.to_string_lossy().into()
    })
}

/// Where the setting with `problem` is, or else its source or phase.
fn span_of(text: &str, problem: &Problem) -> Option<Range<usize>> {
    let root = DeTable::parse(text).ok()?.into_inner();
    let (table, key) = match (problem.entry, problem.key.split_once('.')) {
        (Some((list, number)), _) => {
            (root.get(list)?.get_ref().as_array()?.get(number)?, &*problem.key)
        }
        (None, Some((table, key))) => (root.get(table)?, key),
        (None, None) => return Some(root.get(&*problem.key)?.span()),
    };
    Some(DeValue::get(table.get_ref(), key).unwrap_or(table).span())
}
