//! From a name to the locations that it stands for: brace patterns, and globs on a disk or in a store.

use std::path::{Component, Path, PathBuf};

use crate::file;
use feedline_core::{Error, Result};
use glob::{MatchOptions, Pattern};

use crate::location::url_text;
use crate::remote::client;
use crate::{DiskCache, Location, Url, redact, spelling};

const WILDCARDS: [char; 3] = ['*', '?', '['];
const MATCHING: MatchOptions = MatchOptions {
    require_literal_leading_dot: true,
    require_literal_separator: true,
    case_sensitive: true,
};

/// What one of a brace pattern's names stands for.
#[doc(hidden)]
#[derive(Debug)]
pub enum Expanded {
    /// A name with no wildcard, which need not exist.
    Name(Location),
    /// A name with a wildcard.
    Glob(Box<Glob>),
}

impl Expanded {
    /// Reads the objects among these through `cache`.
    pub fn set_cache(&mut self, cache: &DiskCache) {
        let locations = match self {
            Self::Name(location) => std::slice::from_mut(location),
            Self::Glob(glob) => &mut glob.matches,
        };
        for location in locations {
            if let Location::Url(url) = location {
                url.set_cache(cache);
            }
        }
    }
}

/// What a glob found.
#[doc(hidden)]
#[derive(Debug)]
pub struct Glob {
    pattern: Pattern,
    /// The files and folders that match, in name order.
    pub matches: Vec<Location>,
    /// The files that the glob looked at, whether or not they match.
    pub candidates: Vec<Location>,
    /// The folders whose marker objects match, each with the number of `matches` before it.
    pub markers: Vec<(usize, Location)>,
}

impl Glob {
    /// Whether a file at `location` would match.
    pub fn would_match(&self, location: &Location) -> bool {
        match location {
            Location::Path(path) => self.pattern.matches_path_with(&normalize(path), MATCHING),
            Location::Url(url) => self.pattern.matches_with(&url.path, MATCHING),
        }
    }

    fn on_disk(name: &str) -> Result<Self> {
        let matches = file::glob_matches(name)?.into_iter().map(Location::Path).collect();
        let path = normalize(name.as_ref());
        let invalid = |error| Error::at(name, error);
        let pattern = Pattern::new(&path.to_string_lossy()).map_err(invalid)?;
        // With the default options, `*` also finds dot files.
        let candidates =
            glob::glob(&path.with_file_name("*").to_string_lossy()).map_err(invalid)?;
        let candidates = candidates.flatten().map(Location::Path).collect();
        Ok(Self { pattern, matches, candidates, markers: Vec::new() })
    }

    /// The first wildcard is at byte `wildcard` of the URL's path.
    fn in_store(url: &Url, wildcard: usize) -> Result<Self> {
        let text = url.path.trim_end_matches('/');
        let pattern = Pattern::new(text).map_err(|error| Error::at(url, error))?;
        let folder = text[..wildcard].rsplit_once('/').map_or("", |(folder, _)| folder);
        let (mut found, mut markers, mut candidates) = (Vec::new(), Vec::new(), Vec::new());
        let depth = (!text.contains("**")).then(|| text.split('/').count());
        for (object, _) in url.with_path(folder.into()).list()? {
            if let Some(marked) = object.path.strip_suffix('/') {
                markers.extend(pattern.matches_with(marked, MATCHING).then_some(object));
                continue;
            }
            let parts: Vec<&str> = object.path.split('/').collect();
            let Some(matched) = parts.get(..depth.unwrap_or(parts.len())) else { continue };
            let (path, is_folder) = (matched.join("/"), matched.len() < parts.len());
            if pattern.matches_with(&path, MATCHING) {
                found.push(url.with_path(path + if is_folder { "/" } else { "" }));
            }
            candidates.extend((!is_folder).then_some(Location::Url(object)));
        }
        fn sort_key(url: &Url) -> &str {
            url.path.trim_end_matches('/')
        }
        found.sort_by(|a, b| sort_key(a).cmp(sort_key(b)));
        found.dedup();
        if found.is_empty() {
            return Err(Error::new(format!("{url} matches no object")));
        }
        let placed = |marker: Url| {
            (found.partition_point(|it| sort_key(it) < sort_key(&marker)), Location::Url(marker))
        };
        let markers = markers.into_iter().map(placed).collect();
        let matches = found.into_iter().map(Location::Url).collect();
        Ok(Self { pattern, matches, candidates, markers })
    }
}

/// `path` without `.` parts and doubled slashes.
fn normalize(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

impl Location {
    /// What `name` stands for: the names that `::` joins, a brace pattern's names in their order,
    /// and each glob's matches in name order. A glob that matches nothing is an error.
    pub fn expand(name: impl AsRef<Path>) -> Result<Vec<Self>> {
        let locations = |expanded| match expanded {
            Expanded::Name(location) => vec![location],
            Expanded::Glob(glob) => glob.matches,
        };
        Ok(Self::expand_each(name.as_ref())?.into_iter().flat_map(locations).collect())
    }

    /// As [`Location::expand`], with each glob's matches kept together.
    #[doc(hidden)]
    pub fn expand_each(name: &Path) -> Result<Vec<Expanded>> {
        let mut all = Vec::new();
        for name in spelling::resolve(name)? {
            if name.file_name().is_some_and(|last| last == "**") {
                return Err(Error::new(format!("{}: a glob cannot end in **", Self::new(name)?))
                    .cure("name the folder itself, or end in **/*.tar"));
            }
            let Some(pattern) = name.to_str().filter(|_| !name.exists()) else {
                all.push(Expanded::Name(Self::Path(name)));
                continue;
            };
            let texts =
                file::expand_braces(pattern).map_err(|it| Error::new(redact(&it.to_string())))?;
            for text in texts {
                all.push(expand_wildcards(&text)?);
            }
        }
        Ok(all)
    }
}

fn expand_wildcards(text: &str) -> Result<Expanded> {
    let path = Path::new(text);
    let glob = if url_text(path).is_some() {
        let url: Url = text.parse()?;
        match url.path.find(WILDCARDS) {
            Some(at) => Glob::in_store(&url, at)?,
            None => return Ok(Expanded::Name(Location::Url(url))),
        }
    } else if text.contains(WILDCARDS) && !path.exists() {
        Glob::on_disk(text)?
    } else {
        return Ok(Expanded::Name(Location::Path(path.into())));
    };
    Ok(Expanded::Glob(Box::new(glob)))
}

impl Url {
    /// The objects under this prefix, at any depth and in name order, each with its size. The
    /// empty objects by which consoles mark folders end in a slash.
    #[doc(hidden)]
    pub fn list(&self) -> Result<Vec<(Self, u64)>> {
        if !self.can_list() {
            return Err(Error::new(format!("{self}: a web server's files cannot be listed"))
                .cure("name them, as with a brace pattern"));
        }
        // Some tools give a marker no slash, so it is also known by its size and what it holds.
        let found = client::list(self)?;
        let holds_objects = |folder: &str| {
            let next = found.partition_point(|(path, _)| path.as_str() < folder);
            found.get(next).is_some_and(|(path, _)| path.starts_with(folder))
        };
        let object = |(path, size): &(String, u64)| {
            let has_ending = path.rsplit('/').next().is_some_and(|name| name.contains('.'));
            let is_marker = *size == 0 && (!has_ending || holds_objects(&format!("{path}/")));
            let slash = if is_marker && !path.ends_with('/') { "/" } else { "" };
            (self.with_path(format!("{path}{slash}")), *size)
        };
        let own_marker = self.path.trim_end_matches('/');
        Ok(found
            .iter()
            .filter(|(path, _)| path.trim_end_matches('/') != own_marker)
            .map(object)
            .collect())
    }
}
