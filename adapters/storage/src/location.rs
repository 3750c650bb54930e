//! A path or a URL, and what is done alike with both.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{self, Component, Path, PathBuf};

use crate::file;
use feedline_core::{Error, Result};

use crate::remote::{Object, Url, client};
use crate::spelling;

/// Where a file is: on a file system, or in a store.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// A file or a folder.
    Path(PathBuf),
    /// An object or a prefix.
    Url(Url),
}

pub(crate) fn url_text(name: &Path) -> Option<&str> {
    file::url_scheme(name).and(name.to_str())
}

impl Location {
    /// A URL if `name` is written as one, and otherwise a path. `${VARIABLE}`, `~` and a `file:` URL
    /// are resolved, but only [`Location::expand`] parts names that are joined by `::`.
    pub fn new(name: impl AsRef<Path>) -> Result<Self> {
        let Ok([name]) = <[_; 1]>::try_from(spelling::resolve(name.as_ref())?) else {
            return Ok(Self::Path(name.as_ref().into()));
        };
        match url_text(&name) {
            Some(text) => text.parse().map(Self::Url),
            None => Ok(Self::Path(name)),
        }
    }

    /// The location of `name` within this folder or prefix.
    #[must_use]
    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Path(path) => Self::Path(path.join(name)),
            Self::Url(url) => Self::Url(url.join(name)),
        }
    }

    /// What `name` means when it is written in this file: itself if it is a URL or an absolute path,
    /// and otherwise a name in this file's folder. The result has a URL's secrets, so do not show it.
    #[doc(hidden)]
    pub fn beside(&self, name: &Path) -> PathBuf {
        if let Some(Self::Path(folder)) = self.parent()
            && folder.join(name).exists()
        {
            return folder.join(name);
        }
        // The error comes again if the name is opened, which one of weight 0 never is.
        let Ok(names) = spelling::resolve(name) else { return name.into() };
        let names: Vec<_> = names.iter().map(|it| self.one_beside(it).into_os_string()).collect();
        names.join("::".as_ref()).into()
    }

    fn one_beside(&self, name: &Path) -> PathBuf {
        match self.parent().filter(|_| url_text(name).is_none() && name.is_relative()) {
            Some(Self::Path(folder)) if folder.join(name).exists() => folder.join(name),
            // The name may be a glob, but the folder is none.
            Some(Self::Path(folder)) => {
                Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(name)
            }
            Some(Self::Url(folder)) => {
                let folder = folder.with_path(glob::Pattern::escape(&folder.path));
                folder.join(&name.to_string_lossy()).with_secrets().into()
            }
            None => name.into(),
        }
    }

    /// The location whose name is this one's and then `ending`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_ending(&self, ending: &str) -> Self {
        match self {
            Self::Path(path) => {
                let mut path = path.clone();
                path.as_mut_os_string().push(ending);
                Self::Path(path)
            }
            Self::Url(url) => Self::Url(url.with_path(format!("{}{ending}", url.path))),
        }
    }

    /// The last part of the path, which is empty for a URL that ends in a slash.
    pub fn file_name(&self) -> String {
        match self {
            Self::Path(path) => path.file_name().unwrap_or_default().to_string_lossy().into(),
            Self::Url(url) => url.plain_path().rsplit('/').next().unwrap_or_default().into(),
        }
    }

    /// The folder or prefix that holds this, unless it is the root.
    pub fn parent(&self) -> Option<Self> {
        match self {
            Self::Path(path) => Some(Self::Path(path.parent()?.into())),
            Self::Url(url) if url.path.is_empty() => None,
            Self::Url(url) => {
                let folder = url.path.rsplit_once('/').map_or("", |(folder, _)| folder);
                Some(Self::Url(url.with_path(folder.into())))
            }
        }
    }

    /// A path from the root, by which locations are compared.
    fn absolute(&self) -> Result<PathBuf> {
        match self {
            Self::Path(path) => {
                // The empty path is the parent of a bare name.
                let path = path::absolute(path.join(".")).map_err(|it| Error::at(self, it))?;
                // As in a URL, where no link can be followed.
                Ok(path.components().fold(PathBuf::new(), |mut plain, part| {
                    match part {
                        Component::ParentDir => drop(plain.pop()),
                        part => plain.push(part),
                    }
                    plain
                }))
            }
            Self::Url(url) => Ok(format!("{}/{}", url.origin(), url.plain_path()).into()),
        }
    }

    /// The name that its samples' keys start with: its path from `folder`, which must hold it, or
    /// with no folder all of it.
    pub fn name_in(&self, folder: Option<&Self>) -> Result<String> {
        let Some(folder) = folder else { return Ok(self.to_string()) };
        // A file that was found in the folder needs no system call.
        if let (Self::Path(path), Self::Path(root)) = (self, folder)
            && let Ok(name) = path.strip_prefix(root)
            && name.components().all(|part| matches!(part, Component::Normal(_)))
        {
            return Ok(name.components().collect::<PathBuf>().to_string_lossy().into());
        }
        let (path, root) = (self.absolute()?, folder.absolute()?);
        let name = path.strip_prefix(root).map_err(|error| Error::at(self, error))?;
        Ok(name.to_string_lossy().into())
    }

    /// The deepest folder or prefix that holds all of `files`, if there is one.
    pub fn common_folder<'a>(files: impl IntoIterator<Item = &'a Self>) -> Result<Option<Self>> {
        let mut files = files.into_iter();
        let mut folder = match files.next() {
            Some(first @ Self::Path(_)) => Self::Path(first.absolute()?).parent(),
            first => first.and_then(Self::parent),
        };
        for file in files {
            while let Some(held) = &folder
                && !file.absolute()?.starts_with(held.absolute()?)
            {
                folder = held.parent();
            }
        }
        Ok(folder)
    }

    /// The file's first `bytes` bytes, or all if there are fewer, and the size of the whole.
    #[doc(hidden)]
    pub fn start(&self, bytes: u64) -> Result<(Vec<u8>, u64)> {
        match self {
            Self::Path(path) => {
                let (file, metadata) = file::open(path)?;
                let mut start = vec![0; metadata.len().min(bytes) as usize];
                file::read_at(&file, path, 0, &mut start).map(|()| (start, metadata.len()))
            }
            Self::Url(url) => Object::unchecked(url.clone()).start(bytes),
        }
    }

    /// The whole file, which may have at most `most` bytes.
    pub fn read(&self, most: u64) -> Result<Vec<u8>> {
        match self {
            Self::Path(path) => file::read(path, most),
            Self::Url(url) => {
                let (bytes, size) = self.start(most)?;
                let too_large = || Error::new(format!("{url} has over {most} bytes"));
                (size <= most).then_some(bytes).ok_or_else(too_large)
            }
        }
    }

    /// Whether `error`, from reading this, says that there is no such file.
    pub fn is_absent(&self, error: &Error) -> bool {
        match error.cause().map(io::Error::kind) {
            Some(ErrorKind::NotFound | ErrorKind::NotADirectory) => true,
            // A store says so to one who may not list it, and a server to a URL that is signed
            // for another file.
            Some(ErrorKind::PermissionDenied) => self.is_remote(),
            _ => false,
        }
    }

    /// Whether it is in a store or on a web server.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Url(_))
    }

    /// Makes the file, which appears whole or not at all.
    #[doc(hidden)]
    pub fn write(&self, bytes: Vec<u8>) -> Result<()> {
        match self {
            Self::Path(path) => file::write(path, |out| out.write_all(&bytes)),
            Self::Url(url) => client::put(url, bytes),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Url(url) => url.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(files: &[Location]) -> Vec<String> {
        let folder = Location::common_folder(files).unwrap();
        files.iter().map(|file| file.name_in(folder.as_ref()).unwrap()).collect()
    }

    #[test]
    fn files_have_the_same_names_on_a_disk_and_in_a_store() {
        for (root, space) in [("", " "), ("/", " "), ("s3://b/", " "), ("http://h/x/", "%20")] {
            let files = Location::expand(format!("{root}{{a{space}b/1.tar,c/2.tar}}")).unwrap();
            assert_eq!(names(&files), ["a b/1.tar", "c/2.tar"]);
            assert_eq!(names(&files[..1]), ["1.tar"]);
        }
    }

    #[test]
    fn a_way_up_leaves_no_trace_in_a_name() {
        for root in ["", "s3://b/"] {
            let file = Location::new(format!("{root}set/train/p.toml")).unwrap();
            let beside = |name: &str| Location::new(file.beside(name.as_ref())).unwrap();
            let files = ["1.tar", "../val/1.tar"].map(beside);
            assert_eq!(names(&files), ["train/1.tar", "val/1.tar"]);
        }
    }

    #[test]
    fn files_in_two_buckets_are_named_in_full() {
        let files = Location::expand("s3://{a,b}/1.tar").unwrap();
        assert_eq!(names(&files), ["s3://a/1.tar", "s3://b/1.tar"]);
    }
}
