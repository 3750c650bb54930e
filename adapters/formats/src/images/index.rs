//! The index of a folder of images, version 1: one file with each one's size and checksum.
//!
//! `feedline.images.fidx` has at most 1 GiB. All integers are little-endian.
//!
//! | Bytes | Meaning |
//! | --- | --- |
//! | 8, 8 | `FEEDIMGS`, and the version |
//! | For each image: 4, 4 | Its size, and its CRC-32 |
//! | 4, and that many | The length of its path from the folder, and the path in UTF-8 |
//! | 4 | The CRC-32 of all before it |
//!
//! The images are in the order of their paths' bytes, each once.

use feedline_core::{Error, Result};
use feedline_storage::{Location, warn};

use crate::format::Listed;
use crate::index::manifest::is_within;
use crate::read::members;
use crate::report::IndexReport;
use crate::scanner::Member;

const NAME: &str = "feedline.images.fidx";
const MAGIC: &[u8; 8] = b"FEEDIMGS";
const VERSION: u64 = 1;
/// About twenty million images.
const MAX_BYTES: u64 = 1 << 30;

/// The images, by their paths from the folder, in the order of those.
#[derive(Debug, Default)]
pub(crate) struct Index(pub(crate) Vec<Member>);

impl Index {
    /// The index in `folder`, if it has one. One that is damaged is passed over with a warning.
    pub(super) fn find(folder: &Location) -> Result<Option<Self>> {
        let file = folder.join(NAME);
        let read = match file.read(MAX_BYTES) {
            Err(error) if file.is_absent(&error) => return Ok(None),
            bytes => Self::from_bytes(&bytes?),
        };
        Ok(read.inspect_err(|error| warn(format_args!("going on without {file}: {error}"))).ok())
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = || Error::new("it is damaged").cure("run `feedline index` again");
        let (body, sum) = bytes.split_last_chunk().ok_or_else(damaged)?;
        let versioned = body.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
        let (&version, mut rest) = versioned.ok_or_else(damaged)?;
        let version = u64::from_le_bytes(version);
        if version != VERSION {
            return Err(Error::new(format!(
                "it has format version {version}, and this feedline reads version {VERSION}"
            )));
        }
        let mut members: Vec<Member> = Vec::new();
        while !rest.is_empty() {
            let is_next = |it: &Member| members.last().is_none_or(|last| last.name < it.name);
            members.push(member(&mut rest).filter(is_next).ok_or_else(damaged)?);
        }
        (crc32fast::hash(body) == u32::from_le_bytes(*sum))
            .then_some(Self(members))
            .ok_or_else(damaged)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [*MAGIC, VERSION.to_le_bytes()].concat();
        for Member { name, size, crc } in &self.0 {
            let words = [size.unwrap_or(0) as u32, crc.unwrap_or(0), name.len() as u32];
            bytes.extend(words.into_iter().flat_map(u32::to_le_bytes).chain(name.bytes()));
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }
}

/// Takes one image from the start of `bytes`.
fn member(bytes: &mut &[u8]) -> Option<Member> {
    let mut word = || Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?));
    let (size, crc, len) = (word()?, word()?, word()?);
    let name = str::from_utf8(bytes.split_off(..len as usize)?).ok().filter(|it| is_within(it))?;
    Some(Member { name: name.into(), size: Some(size.into()), crc: Some(crc) })
}

/// The images of a class with their sizes and checksums, and those of them that have changed.
/// With `keep`, one that has a checksum is not read.
pub(crate) fn checksums(class: &Listed, keep: bool) -> Result<(Vec<Member>, Vec<String>)> {
    let (mut checked, mut changed) = (Vec::new(), Vec::new());
    for member in class.members.iter().flat_map(|(members, _)| members.iter()) {
        let (blob, size) = members::open(&class.location, member)?;
        let crc = match member.crc.filter(|_| keep) {
            Some(crc) => crc,
            None => crc32fast::hash(&blob.read(std::iter::once(0..size))?),
        };
        let name = format!("{}/{}", class.name, member.name);
        let name = name.strip_prefix("./").unwrap_or(&name);
        changed.extend(member.crc.filter(|&old| old != crc).map(|_| name.to_owned()));
        checked.push(Member { name: name.into(), size: Some(size), crc: Some(crc) });
    }
    Ok((checked, changed))
}

/// Writes the index of `folder`, with the [`checksums`] of each of `classes`.
pub(crate) fn store_index(
    folder: &Location,
    classes: &[Listed],
    checked: Vec<(Vec<Member>, Vec<String>)>,
) -> Result<IndexReport> {
    let (members, changed): (Vec<_>, Vec<_>) = checked.into_iter().unzip();
    let (mut members, changed) = (members.concat(), changed.concat());
    let mut report = IndexReport {
        shards: classes.len() as u64,
        samples: members.len() as u64,
        bytes: members.iter().filter_map(|member| member.size).sum(),
        manifest: Some(folder.join(NAME).to_string()),
        ..IndexReport::default()
    };
    report.warnings.extend(changed.first().map(|name| {
        format!("images that differ from the earlier index, which is damage unless you changed them: {}, such as {name}", changed.len())
    }));
    members.sort_by(|a, b| a.name.cmp(&b.name));
    folder.join(NAME).write(Index(members).to_bytes())?;
    Ok(report)
}
