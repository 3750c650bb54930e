//! The tar format.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use feedline_core::{Error, Result};
use feedline_storage::warn;

use super::first_dot;
use super::scan::scan;
use super::tar::{self, Kind, Member, Name, Parsed};
use crate::format::{Format, Listed};
use crate::listing::names::{Endings, ends_with};
use crate::sample::Fields;
use crate::scanner::Scanner;

/// The last three are zstd's.
const ENDINGS: [&str; 6] = [".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.zstd", ".tzst"];

/// WebDataset's format. A record is a sample's members, and then the target of each that is a link.
#[derive(Debug, Default)]
pub struct Tar {
    has_warned_of_first_dot: AtomicBool,
}

/// The whole member at `at` of `bytes`.
#[inline]
fn member_at(bytes: &[u8], at: usize) -> Option<Member<'_>> {
    match tar::parse(bytes.get(at..)?, false) {
        Ok(Parsed::Member(member)) if member.span() <= (bytes.len() - at) as u64 => Some(member),
        _ => None,
    }
}

/// Where the targets of a record's links start: as many members from its end as there are links.
fn first_target(record: &[u8]) -> Option<usize> {
    let (mut starts, mut links, mut at) = (Vec::new(), 0, 0);
    while at < record.len() {
        let member = member_at(record, at)?;
        starts.push(at);
        links += usize::from(member.kind.is_link());
        at += member.span() as usize;
    }
    starts.get(starts.len() - links).copied()
}

/// Adds the record's fields, and counts those with a dot in their names.
#[inline]
fn add_fields(record: &[u8], fields: &mut Fields<'_>) -> Option<usize> {
    let (mut at, mut end, mut next_target, mut dotted) = (0, record.len(), None, 0);
    while at < end {
        let member = member_at(record, at)?;
        let Name::Field { key, field } = tar::split_name(&member.name) else { return None };
        let (start, size) = match member.kind {
            Kind::File => (at + member.headers, member.size),
            Kind::HardLink | Kind::SymbolicLink => {
                if next_target.is_none() {
                    end = first_target(record)?;
                }
                let place = next_target.unwrap_or(end);
                let target = member_at(record, place).filter(|it| it.kind == Kind::File)?;
                next_target = Some(place + target.span() as usize);
                (place + target.headers, target.size)
            }
            Kind::Empty | Kind::Unknown => return None,
        };
        if at == 0 {
            fields.set_key(key);
        }
        fields.add_with(|names| tar::push_field(field, names), start..start + size as usize);
        dotted += usize::from(field.contains(&b'.'));
        at += member.span() as usize;
    }
    (at > 0).then_some(dotted)
}

impl Format for Tar {
    fn name(&self) -> &str {
        "webdataset"
    }

    fn endings(&self) -> &[&str] {
        &ENDINGS
    }

    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        scan(file)
    }

    fn fields(&self, record: &[u8], fields: &mut Fields<'_>) -> Result<()> {
        let dotted = add_fields(record, fields)
            .ok_or_else(|| Error::new("it is not whole members of a sample"))?;
        // On reading, since opening an indexed shard sees no names.
        if dotted > 1 && !self.has_warned_of_first_dot.load(Relaxed) {
            let (key, names) = fields.names();
            if let Some(warning) = first_dot::warning(key, names)
                && !self.has_warned_of_first_dot.swap(true, Relaxed)
            {
                warn(format_args!("in {}, {warning}", fields.file));
            }
        }
        Ok(())
    }

    fn select(&self, files: &mut Vec<Listed>, _: Option<&str>) -> Result<()> {
        // The file from which a shard was decompressed holds nothing more.
        let is_zstd = |file: &Listed| ends_with(&file.location().file_name(), &ENDINGS[3..]);
        if files.iter().any(is_zstd) {
            let stem = |file: &Listed| Endings(self.endings()).stem(file.location());
            let others: HashSet<String> =
                files.iter().filter(|it| !is_zstd(it)).map(stem).collect();
            files.retain(|file| !is_zstd(file) || !others.contains(&stem(file)));
        }
        Ok(())
    }

    fn headers_crc(&self, range: &[u8]) -> Option<u32> {
        let (mut crc, mut at) = (crc32fast::Hasher::new(), 0);
        while at < range.len() {
            let member = member_at(range, at)?;
            crc.update(&range[at..at + member.headers]);
            at += member.span() as usize;
        }
        Some(crc.finalize())
    }
}
