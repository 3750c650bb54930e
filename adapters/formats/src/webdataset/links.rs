//! Finds the file in an archive that each hard or symbolic link stands for.

use std::ops::Range;

use feedline_core::{Error, Result};
use hashbrown::{HashMap, HashSet};

use super::tar::{Kind, Member};

/// As many as Linux follows.
const MAX_LINK_DEPTH: usize = 40;

/// Where a file's member lies in the archive.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub(crate) offset: u64,
    pub(crate) bytes: u64,
    /// The CRC-32 of its headers.
    pub(crate) crc: u32,
}

enum Content {
    File(Target),
    /// The path of its target from the archive's root, unless that lies outside it.
    Link {
        path: Option<Vec<u8>>,
        is_hard: bool,
    },
}

/// The files and links of an archive, in its order.
#[derive(Default)]
pub(crate) struct Members {
    /// All names end to end. Few archives have a link, so they are hashed only on demand.
    names: Vec<u8>,
    members: Vec<(Range<usize>, Content)>,
    /// The name and the target of each hard link.
    hard_links: HashSet<(Vec<u8>, Vec<u8>)>,
    has_self_link: bool,
}

impl Members {
    /// Notes a file or a link, and gives its number.
    pub(crate) fn add(&mut self, offset: u64, member: &Member<'_>, headers: &[u8]) -> usize {
        let content = match member.kind {
            Kind::HardLink => Content::Link { path: Some(normalize(member.link)), is_hard: true },
            Kind::SymbolicLink => Content::Link { path: symbolic_target(member), is_hard: false },
            _ => Content::File(Target {
                offset,
                bytes: member.span(),
                crc: crc32fast::hash(headers),
            }),
        };
        let start = self.names.len();
        self.names.extend_from_slice(&member.name);
        self.members.push((start..self.names.len(), content));
        self.members.len() - 1
    }

    /// Whether a hard link only repeats an earlier member. tar writes a link to its own name for a
    /// file that it is given twice, as `find | tar -T -` does with every file.
    pub(crate) fn is_repeat(&mut self, link: &Member<'_>) -> bool {
        let (name, target) = (normalize(&link.name), normalize(link.link));
        self.has_self_link |= name == target;
        name == target || (!self.hard_links.insert((name, target)) && self.has_self_link)
    }

    /// The file that each of these members stands for.
    pub(crate) fn targets(&self, links: impl Iterator<Item = usize>) -> Result<Vec<Target>> {
        let mut by_name: HashMap<Vec<u8>, Vec<usize>> = HashMap::new();
        for number in 0..self.members.len() {
            by_name.entry(normalize(self.name(number))).or_default().push(number);
        }
        let target = |link: usize| {
            self.follow(link, &by_name).ok_or_else(|| {
                let name = String::from_utf8_lossy(self.name(link));
                Error::new(format!("{name} is a link to no file in the archive"))
                    .cure("make the shard with tar -h --hard-dereference, which stores the files")
            })
        };
        links.map(target).collect()
    }

    fn name(&self, number: usize) -> &[u8] {
        &self.names[self.members[number].0.clone()]
    }

    /// As when the archive is extracted, a hard link is to the latest member with its target's name
    /// so far, and a symbolic link to the last of all.
    fn follow(&self, mut number: usize, by_name: &HashMap<Vec<u8>, Vec<usize>>) -> Option<Target> {
        for _ in 0..=MAX_LINK_DEPTH {
            let (path, is_hard) = match &self.members[number].1 {
                Content::File(target) => return Some(*target),
                Content::Link { path, is_hard } => (path.as_ref()?, *is_hard),
            };
            let named = by_name.get(path)?;
            let earlier = &named[..named.partition_point(|&other| other < number)];
            number = *earlier.last().filter(|_| is_hard).or(named.last())?;
        }
        None
    }
}

/// A symbolic link's target is relative to the link's own folder.
fn symbolic_target(link: &Member<'_>) -> Option<Vec<u8>> {
    let path = [&link.name[..], b"/../", link.link].concat();
    (!link.link.starts_with(b"/")).then(|| normalize(&path))
}

/// `path` without empty parts and `.`, and with `..` only at its start.
fn normalize(path: &[u8]) -> Vec<u8> {
    let mut parts: Vec<&[u8]> = Vec::new();
    for part in path.split(|&byte| byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." if parts.last().is_some_and(|&last| last != b"..") => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    parts.join(&b'/')
}
