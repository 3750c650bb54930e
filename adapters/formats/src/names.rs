//! What a file's name says that it is: a shard, one that cannot be read, or something beside them.

use std::collections::HashSet;

use feedline_core::{Error, Result};
use feedline_storage::Location;

pub(crate) const SHARD_ENDINGS: [&str; 3] = [".tar", ".tar.gz", ".tgz"];
/// The endings that stand for `.tar` and a compression other than gzip.
const SHORT_ENDINGS: &str = "txz tbz tbz2 tb2 tz2 tzst tlz tlz4 tzo taz";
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
    list.split_whitespace().any(|listed| listed == word)
}

pub(crate) fn ends_with(name: &str, endings: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Where the last ending of an archive in `name` ends.
fn archive_end(name: &str) -> Option<usize> {
    name.rmatch_indices('.').find_map(|(dot, _)| {
        let rest = &name[dot + 1..];
        let word = rest.split(|it: char| !it.is_ascii_alphanumeric()).next().unwrap_or_default();
        // s5cmd adds digits with no dot.
        let letters = word.trim_end_matches(|it: char| it.is_ascii_digit());
        match letters {
            "tar" if rest.starts_with("tar.gz") => Some(dot + ".tar.gz".len()),
            "tar" | "tgz" => Some(dot + ".tar".len()),
            _ => is_in(SHORT_ENDINGS, word).then_some(dot + 1 + word.len()),
        }
    })
}

impl FileKind {
    pub(crate) fn of(name: &str) -> Self {
        let lower = name.to_ascii_lowercase();
        // macOS's resource forks, and Hadoop's folder markers.
        if lower.starts_with("._") || lower.ends_with("_$folder$") || is_in(SIDE_NAMES, &lower) {
            return Self::Side;
        }
        if lower.starts_with(".azdownload-") && archive_end(&lower).is_some() {
            // azcopy puts a UUID before the name.
            return Self::Unfinished(name.get(".azDownload-".len() + 37..).map(String::from));
        }
        if ends_with(name, &SHARD_ENDINGS) {
            return if name.starts_with('.') { Self::Side } else { Self::Shard };
        }
        let Some(end) = archive_end(&lower) else {
            return match lower.rsplit_once('.') {
                Some((_, ending)) if is_in(SIDE_ENDINGS, ending) => Self::Side,
                Some((stem, ending)) if is_in(ONLY_DOWNLOADS, ending) && !stem.contains('.') => {
                    Self::Unfinished(None)
                }
                Some((_, ending)) if is_in(UNFINISHED, ending) => Self::Side,
                _ => Self::Unknown,
            };
        };
        let finished = name[..end].trim_start_matches('.').to_owned();
        let has = |list| lower[end..].split(['.', '_']).any(|suffix| is_in(list, suffix));
        if has(SIDE_ENDINGS) {
            Self::Side
        } else if has(UNFINISHED) {
            Self::Unfinished(Some(finished))
        } else if has(COMPRESSIONS) || !ends_with(&finished, &SHARD_ENDINGS) {
            if name.starts_with('.') { Self::Suffixed(finished) } else { Self::Compressed }
        } else {
            Self::Suffixed(finished)
        }
    }

    /// Refuses `file`, which is of this kind, if leaving it out would shorten the epoch.
    pub(crate) fn check(&self, file: &Location) -> Result<()> {
        let (problem, cure) = match self {
            Self::Shard | Self::Side | Self::Unknown => return Ok(()),
            Self::Unfinished(_) => {
                ("is an unfinished download", "let the download finish, or remove the file")
            }
            Self::Suffixed(_) => (
                "looks like an unfinished download",
                "let the download finish or remove the file; a shard's name ends in .tar, .tar.gz or .tgz",
            ),
            Self::Compressed => (
                "is in a compression that cannot be read",
                "decompress it, or compress it with gzip",
            ),
        };
        Err(Error::new(format!("{file} {problem}")).cure(cure))
    }
}

/// A file's path without the ending of its archive and all after it, which its other forms share.
pub(crate) fn stem(file: &Location) -> String {
    let name = file.file_name();
    let lower = name.to_ascii_lowercase();
    let archive = &lower[..archive_end(&lower).unwrap_or(0)];
    let end = archive.trim_end_matches(".gz").rfind('.').unwrap_or(name.len());
    let name = name[..end].trim_start_matches('.');
    file.parent().map_or(name.into(), |folder| folder.join(name).to_string())
}

/// Refuses the first of `files` that stands for a shard which is missing or cannot be read.
/// `shards` are those that will be read.
pub(crate) fn check_none_missing<'a>(
    files: impl Iterator<Item = &'a Location>,
    shards: impl Iterator<Item = &'a Location> + Clone,
) -> Result<()> {
    let mut stems: Option<HashSet<String>> = None;
    for file in files {
        let kind = FileKind::of(&file.file_name());
        // A backup, or the file from which a shard was decompressed, holds nothing more.
        let is_spare = matches!(kind, FileKind::Compressed | FileKind::Suffixed(_))
            && stems
                .get_or_insert_with(|| shards.clone().map(stem).collect())
                .contains(&stem(file));
        if !is_spare {
            kind.check(file)?;
        }
    }
    Ok(())
}
