//! What a file's name says that it is: a shard, one that cannot be read, or something beside them.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

use feedline_core::{Error, Result};
use feedline_storage::Location;

use crate::index::manifest::MANIFEST;
use crate::index::summary::INDEX_SUFFIX;

/// What `set/*` also matches beside the shards.
pub(crate) const BESIDE: [&str; 3] = [INDEX_SUFFIX, ".tar.idx", MANIFEST];
/// The endings that stand for `.tar` and a compression other than gzip.
const SHORT_ENDINGS: &str = "txz tbz tbz2 tb2 tz2 tlz tlz4 tzo taz";
const COMPRESSIONS: &str = "zst zstd xz bz bz2 bz3 lz lz4 lzma lzo br sz snappy z zip 7z";
/// What downloaders add to the name of a file that is not finished, or of their notes about it.
const UNFINISHED: &str = "part partial crdownload incomplete download downloading opdownload \
    filepart tmp temp gstmp aria2 lftp-pget-status st !qb !ut";
/// Those that are a download whatever comes before them, as in `Unconfirmed 123.crdownload`.
const ONLY_DOWNLOADS: &str = "part partial crdownload incomplete opdownload filepart";
/// Indexes, checksums, notes and the like.
const SIDE_ENDINGS: &str = "fidx manifest idx index md5 md5sum sha sha1 sha1sum sha256 sha256sum \
    sha512 sha512sum b2 b3 xxh crc crc32 crc32c checksum sum sig asc etag json jsonl yaml yml \
    toml xml csv tsv txt md html log list lst parquet meta metadata info stats size count lock \
    done ok dvc torrent py sh";
const SIDE_NAMES: &str = "readme license _success md5sums sha1sums sha256sums sha512sums";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    Shard,
    /// A download under way, and the name that it will have, if that is known.
    Unfinished(Option<String>),
    /// A shard in a compression that cannot be read.
    Compressed,
    /// A shard's name with an unknown suffix, such as the random ones of aws and rsync, and the name
    /// without it.
    Suffixed(String),
    /// A file that holds no samples.
    Side,
    Unknown,
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}

pub(crate) fn ends_with(name: &str, endings: &[&str]) -> bool {
    has_ending(&name.to_ascii_lowercase(), endings)
}

/// Whether a name in lower case has one of `endings`, before or after a `-00000-of-00004`.
pub(crate) fn has_ending(name: &str, endings: &[&str]) -> bool {
    let has = |name: &str| endings.iter().any(|ending| name.ends_with(ending));
    has(name)
        || shard_numbers(name)
            .is_some_and(|(place, _)| has(&[&name[..place.start], &name[place.end..]].concat()))
}

/// Where `name` has a `-00000-of-00004`, and the last of those numbers.
pub(crate) fn shard_numbers(name: &str) -> Option<(Range<usize>, u64)> {
    let is_digit = |it: char| it.is_ascii_digit();
    let (before, after) = name.rsplit_once("-of-")?;
    let start = before.strip_suffix(is_digit)?.trim_end_matches(is_digit).strip_suffix('-')?.len();
    let rest = after.trim_start_matches(is_digit);
    Some((start..name.len() - rest.len(), after[..after.len() - rest.len()].parse().ok()?))
}

/// The endings of the files of one format, or of several.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Endings<'a>(pub(crate) &'a [&'a str]);

impl Endings<'_> {
    fn has(self, word: &str) -> bool {
        self.0.iter().any(|ending| ending.split('.').nth(1) == Some(word))
    }

    /// Where the last of these endings in `name` ends.
    fn end_in(self, name: &str) -> Option<usize> {
        name.rmatch_indices('.').find_map(|(dot, _)| {
            let rest = &name[dot + 1..];
            let word =
                rest.split(|it: char| !it.is_ascii_alphanumeric()).next().unwrap_or_default();
            // s5cmd adds digits with no dot.
            let letters = word.trim_end_matches(|it: char| it.is_ascii_digit());
            if self.has(letters) {
                let gz = if rest[letters.len()..].starts_with(".gz") { ".gz".len() } else { 0 };
                return Some(dot + 1 + letters.len() + gz);
            }
            (self.has("tar") && is_in(SHORT_ENDINGS, word)).then_some(dot + 1 + word.len())
        })
    }

    pub(crate) fn kind(self, name: &str) -> FileKind {
        let lower = name.to_ascii_lowercase();
        // macOS's resource forks, and Hadoop's folder markers.
        if lower.starts_with("._") || lower.ends_with("_$folder$") || is_in(SIDE_NAMES, &lower) {
            return FileKind::Side;
        }
        if lower.starts_with(".azdownload-") && self.end_in(&lower).is_some() {
            // azcopy puts a UUID before the name.
            return FileKind::Unfinished(name.get(".azDownload-".len() + 37..).map(String::from));
        }
        if ends_with(name, self.0) {
            return if name.starts_with('.') { FileKind::Side } else { FileKind::Shard };
        }
        let Some(end) = self.end_in(&lower) else {
            return match lower.rsplit_once('.') {
                Some((_, ending)) if is_in(SIDE_ENDINGS, ending) => FileKind::Side,
                Some((stem, ending)) if is_in(ONLY_DOWNLOADS, ending) && !stem.contains('.') => {
                    FileKind::Unfinished(None)
                }
                Some((_, ending)) if is_in(UNFINISHED, ending) => FileKind::Side,
                _ => FileKind::Unknown,
            };
        };
        let finished = name[..end].trim_start_matches('.').to_owned();
        let has = |list| lower[end..].split(['.', '_']).any(|suffix| is_in(list, suffix));
        // Such as `info.json`, where shards end in `.json.gz`.
        let is_bare = end == lower.len() && lower.rsplit('.').next().is_some_and(|it| self.has(it));
        if is_bare || has(SIDE_ENDINGS) {
            FileKind::Side
        } else if has(UNFINISHED) {
            FileKind::Unfinished(Some(finished))
        } else if has(COMPRESSIONS) || !ends_with(&finished, self.0) {
            if name.starts_with('.') { FileKind::Suffixed(finished) } else { FileKind::Compressed }
        } else {
            FileKind::Suffixed(finished)
        }
    }

    /// The kind of the file at `location`. A folder's name says nothing.
    pub(crate) fn kind_at(self, location: &Location) -> FileKind {
        match (self.kind(&location.file_name()), location) {
            (FileKind::Shard, _) => FileKind::Shard,
            (_, Location::Path(path)) if path.is_dir() => FileKind::Unknown,
            (kind, _) => kind,
        }
    }

    /// A store has no folders, so a URL is taken for a prefix unless it is named as a file is.
    pub(crate) fn is_folder(self, location: &Location) -> bool {
        let is_file = |name: &str| {
            ends_with(name, self.0)
                || ends_with(name, &BESIDE)
                || name.rsplit_once('.').is_some_and(|(_, ending)| self.has(ending))
                || matches!(self.kind(name), FileKind::Compressed | FileKind::Unfinished(Some(_)))
        };
        match location {
            Location::Path(path) => path.is_dir(),
            Location::Url(_) => !is_file(&location.file_name()),
        }
    }

    /// Refuses `file`, which is of this kind, if leaving it out would shorten the epoch.
    pub(crate) fn check(self, kind: &FileKind, file: &Location) -> Result<()> {
        let finish = "let the download finish, or remove the file";
        let (problem, cure) = match kind {
            FileKind::Shard | FileKind::Side | FileKind::Unknown => return Ok(()),
            FileKind::Unfinished(_) => ("is an unfinished download", finish.into()),
            FileKind::Suffixed(_) => (
                "looks like an unfinished download",
                format!("{finish}; a shard's name ends in {self}"),
            ),
            FileKind::Compressed => {
                ("is in a compression that cannot be read", format!("make it a {self} file"))
            }
        };
        Err(Error::new(format!("{file} {problem}")).cure(cure))
    }

    /// A file's path without its format's ending and all after it, which its other forms share.
    pub(crate) fn stem(self, file: &Location) -> String {
        let name = file.file_name();
        let lower = name.to_ascii_lowercase();
        let archive = &lower[..self.end_in(&lower).unwrap_or(lower.len())];
        let end =
            archive.strip_suffix(".gz").filter(|it| it.contains('.')).unwrap_or(archive).rfind('.');
        let name = name[..end.unwrap_or(name.len())].trim_start_matches('.');
        file.parent().map_or(name.into(), |folder| folder.join(name).to_string())
    }

    /// Refuses the first of `files` that stands for a shard which is missing or cannot be read.
    /// `shards` are those that will be read.
    pub(crate) fn check_none_missing<'a>(
        self,
        files: impl Iterator<Item = &'a Location>,
        shards: impl Iterator<Item = &'a Location> + Clone,
    ) -> Result<()> {
        let stems =
            LazyCell::new(|| shards.clone().map(|it| self.stem(it)).collect::<HashSet<_>>());
        let series =
            |stem: &String| stem.trim_end_matches(|it: char| it.is_ascii_digit()).to_owned();
        let all_series = LazyCell::new(|| stems.iter().map(series).collect::<HashSet<_>>());
        for file in files {
            let name = file.file_name().to_ascii_lowercase();
            let is_packed =
                name.rsplit_once('.').is_some_and(|it| it.1 == "gz" || is_in(COMPRESSIONS, it.1));
            let kind = match self.kind(&name) {
                // Such as `shard-1.zst` beside `shard-0.tar`.
                FileKind::Unknown
                    if is_packed && all_series.contains(&series(&self.stem(file))) =>
                {
                    FileKind::Compressed
                }
                kind => kind,
            };
            // A backup, or the file from which a shard was decompressed, holds nothing more.
            let may_be_spare = matches!(kind, FileKind::Compressed | FileKind::Suffixed(_));
            if !(may_be_spare && stems.contains(&self.stem(file))) {
                self.check(&kind, file)?;
            }
        }
        Ok(())
    }
}

/// As in `.tar, .tar.gz or .tgz`.
impl fmt::Display for Endings<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [first @ .., last] if !first.is_empty() => write!(f, "{} or {last}", first.join(", ")),
            all => f.write_str(&all.concat()),
        }
    }
}
