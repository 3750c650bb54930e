//! The names in a folder of checkpoints, and the files that they stand for.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use feedline_core::{Error, Fingerprint, Result, State};

use feedline_storage::file;

const MAX_BYTES: u64 = 1 << 28;
/// Added to the name of a file that a resume must no longer take.
pub(super) const ABANDONED: &str = ".abandoned";

/// What the name of a rank's file says of it.
pub(super) struct Name {
    pub(super) began: u64,
    pub(super) rows: usize,
}

impl Name {
    /// Parses `from-BEGAN.rows-COUNT.HASH.state`. Any other name is not feedline's.
    pub(super) fn parse(name: &str) -> Option<Self> {
        let name = name.strip_prefix("from-")?.strip_suffix(".state")?;
        let (began, rest) = name.split_once(".rows-")?;
        let (rows, hash) = rest.split_once('.')?;
        u64::from_str_radix(hash, 16).ok()?;
        Some(Self { began: began.parse().ok()?, rows: rows.parse().ok()? })
    }
}

/// The name of the file of `state`.
pub(super) fn name_of(state: &State) -> String {
    name_with(state, Fingerprint::new())
}

fn name_with(state: &State, hash: Fingerprint) -> String {
    let rows: usize = state.rows().iter().map(|rows| rows.len()).sum();
    let ends = state.rows().iter().flat_map(|rows| [rows.start, rows.end]);
    let hash = ends.fold(hash, |hash, end| hash.word(end as u64));
    format!("from-{}.rows-{rows}.{:016x}.state", state.began(), hash.finish())
}

/// Writes `state` into `folder`, never over a file of another run, and returns the path.
pub(super) fn write(folder: &Path, state: &State) -> Result<PathBuf> {
    file::create_folder(folder)?;
    let (mut path, mut hash) = (folder.join(name_of(state)), Fingerprint::new());
    while read(&path).is_ok_and(|other| !same_run(&other, state)) {
        hash = hash.word(state.fingerprint());
        path = folder.join(name_with(state, hash));
    }
    file::write(&path, |out| out.write_all(&state.to_bytes()))?;
    Ok(path)
}

pub(super) fn read(path: &Path) -> Result<State> {
    State::from_bytes(&file::read(path, MAX_BYTES)?).map_err(|error| error.context(path.display()))
}

/// The sound files of ranks in `folder`, with their paths.
pub(super) fn read_all(folder: &Path) -> Result<Vec<(PathBuf, State)>> {
    let names = names(folder)?.into_iter().filter(|name| Name::parse(name).is_some());
    let paths = names.map(|name| folder.join(name));
    Ok(paths.filter_map(|path| read(&path).ok().map(|state| (path, state))).collect())
}

/// Hides a file from resumes. It is renamed, so that a rollback by mistake can be undone.
pub(super) fn abandon(path: &Path) -> Result<()> {
    let mut hidden = path.as_os_str().to_owned();
    hidden.push(ABANDONED);
    unless_gone(path, fs::rename(path, hidden))
}

pub(super) fn remove(path: &Path) -> Result<()> {
    unless_gone(path, fs::remove_file(path))
}

/// Another rank may have been there first.
fn unless_gone(path: &Path, result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::at(path.display(), error)),
        _ => Ok(()),
    }
}

/// What a folder holds. One that does not exist, or was just pruned, holds nothing.
pub(super) fn names(folder: &Path) -> Result<Vec<String>> {
    let name =
        |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    match fs::read_dir(file::local(folder)?).and_then(|entries| entries.map(name).collect()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        names => names.map_err(|error| Error::at(folder.display(), error)),
    }
}

pub(super) fn is_gone(error: &Error) -> bool {
    // `create_dir_all` reports a folder that comes and goes under it as one that exists.
    let gone = |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::AlreadyExists);
    error.cause().map(io::Error::kind).is_some_and(gone)
}

/// Whether two states have the same settings and data. A fingerprint leaves out the lanes.
pub(super) fn same_run(a: &State, b: &State) -> bool {
    a.fingerprint() == b.fingerprint() && a.differences(b).is_empty()
}
