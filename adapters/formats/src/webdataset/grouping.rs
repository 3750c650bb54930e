//! Groups an archive's members into samples.

use feedline_core::{Error, Result};
use hashbrown::HashMap;

use super::links::Members;
use super::tar::{self, Kind, Member, Name};
use crate::scanner::Scanner;

/// The samples so far.
#[derive(Default)]
pub(super) struct Samples {
    /// The numbers of each sample's fields, in ascending order.
    fields: Vec<Vec<u32>>,
    /// The latest sample with each key.
    by_key: HashMap<Vec<u8>, usize>,
    field_numbers: HashMap<String, u32>,
    field: String,
    /// Whether links are left out, as version 1 of the index did.
    pub(super) leaves_out_links: bool,
    members: Members,
    /// The links that are fields: each one's sample, and its number among the members.
    links: Vec<(usize, usize)>,
}

impl Samples {
    pub(super) fn add(
        &mut self,
        offset: u64,
        member: &Member<'_>,
        headers: &[u8],
        file: &mut Scanner<'_>,
    ) {
        if !self.leaves_out_links && member.kind == Kind::HardLink && self.members.is_repeat(member)
        {
            return;
        }
        let is_followed = member.kind.is_link() && !self.leaves_out_links && !is_stray_note(member);
        let number = (member.kind == Kind::File || is_followed)
            .then(|| self.members.add(offset, member, headers));
        let why = match (member.kind, tar::split_name(&member.name), number) {
            (Kind::Empty, ..) | (_, Name::Hidden, _) => return,
            (kind, Name::Field { key, field }, Some(number)) => {
                let sample = self.sample(offset, key, field, file);
                if kind.is_link() {
                    self.links.push((sample, number));
                    file.first_unfinished = file.first_unfinished.min(sample);
                }
                return file.extend(sample, offset..offset + member.span(), headers);
            }
            (_, Name::Other, _) => "is not named KEY.FIELD",
            (_, Name::Field { .. }, None) => "is not a regular file",
        };
        file.summary.left_out += 1;
        let example = || format!("{} {why}", String::from_utf8_lossy(&member.name));
        file.notes.left_out.get_or_insert_with(example);
    }

    /// The sample that the member at `offset` belongs to. A field that comes again starts another.
    fn sample(&mut self, offset: u64, key: &[u8], field: &[u8], file: &mut Scanner<'_>) -> usize {
        self.field.clear();
        tar::push_field(field, &mut self.field);
        let count = self.field_numbers.len() as u32;
        let field = *self.field_numbers.entry_ref(self.field.as_str()).or_insert(count);

        let new = self.fields.len();
        let latest = self.by_key.entry_ref(key).or_insert(new);
        if let Some(fields) = self.fields.get_mut(*latest) {
            if let Err(at) = fields.binary_search(&field) {
                fields.insert(at, field);
                return *latest;
            }
            file.notes
                .repeated
                .get_or_insert_with(|| (0, String::from_utf8_lossy(key).into()))
                .0 += 1;
        }
        *latest = new;
        file.key(key);
        file.record(offset..offset);
        self.fields.push(vec![field]);
        new
    }

    /// Gives each link a range for its target, and says whether there is any. A symbolic link may
    /// come before its target.
    pub(super) fn add_targets(self, file: &mut Scanner<'_>) -> Result<bool> {
        if self.links.is_empty() {
            return Ok(false);
        }
        let targets = self.members.targets(self.links.iter().map(|link| link.1))?;
        for (&(sample, _), target) in self.links.iter().zip(targets) {
            let linked = file.summary.linked_bytes.checked_add(target.bytes);
            file.summary.linked_bytes =
                linked.ok_or_else(|| Error::new("its links stand for too much"))?;
            file.push_range(sample, target.offset..target.offset + target.bytes, target.crc);
        }
        Ok(true)
    }
}

/// Whether a member is a symbolic link such as `README.md`, which holds no sample's data.
fn is_stray_note(member: &Member<'_>) -> bool {
    let name = member.name.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let stem = name.split(|&byte| byte == b'.').next().unwrap_or_default();
    let notes = ["readme", "license", "licence", "notice", "changelog", "citation"];
    member.kind == Kind::SymbolicLink
        && notes.iter().any(|note| stem.eq_ignore_ascii_case(note.as_bytes()))
}
