//! Groups an archive's members into samples, and makes their index entries.

use feedline_core::{Error, Fingerprint, Result};
use hashbrown::HashMap;

use crate::index::{Entry, Links, Summary};
use crate::links::Members;
use crate::scan::{FieldSets, LinkMode, Scan};
use crate::tar::{self, BLOCK, Kind, Member, Name};

/// The samples so far.
#[derive(Default)]
pub(crate) struct Samples {
    /// Each sample's first run, and the further runs. Until the end, `next` counts the latter from 1.
    runs: [Vec<Entry>; 2],
    open: Vec<Open>,
    /// The latest sample with each key.
    by_key: HashMap<Vec<u8>, u32>,
    field_numbers: HashMap<String, u32>,
    field: String,
    link_mode: LinkMode,
    members: Members,
    /// The links that are fields: each one's sample, and its number among the members.
    links: Vec<(usize, usize)>,
    left_out: (u64, Option<String>),
    repeated: Option<(u64, String)>,
}

/// A sample that later members may add to.
struct Open {
    fields: Vec<u32>,
    /// Its last run among the further ones, from 1, or 0.
    last: u32,
}

fn too_large() -> Error {
    Error::new("a shard holds at most 2^32 members, and a sample at most 2 TiB")
}

impl Samples {
    pub(crate) fn new(link_mode: LinkMode) -> Self {
        Self { link_mode, ..Self::default() }
    }

    pub(crate) fn add(
        &mut self,
        offset: u64,
        member: &Member<'_>,
        headers: &[u8],
        on_sample: &mut impl FnMut(&[u8]),
    ) -> Result<()> {
        let follows = self.link_mode == LinkMode::Follow;
        if follows && member.kind == Kind::HardLink && self.members.is_repeat(member) {
            return Ok(());
        }
        let has_data = member.kind == Kind::File || (follows && member.kind.is_link());
        let number = has_data.then(|| self.members.add(offset, member, headers));
        let why = match (member.kind, tar::split_name(&member.name), number) {
            (Kind::Empty, ..) | (_, Name::Hidden, _) => return Ok(()),
            (kind, Name::Field { key, field }, Some(number)) => {
                let sample = self.sample(key, field, on_sample);
                self.links.extend(kind.is_link().then_some((sample, number)));
                return self.extend(sample, offset, member.span(), headers);
            }
            (_, Name::Other, _) => "is not named KEY.FIELD",
            (_, Name::Field { .. }, None) => "is not a regular file",
        };
        self.left_out.0 += 1;
        self.left_out
            .1
            .get_or_insert_with(|| format!("{} {why}", String::from_utf8_lossy(&member.name)));
        Ok(())
    }

    /// The sample that a member belongs to. A field that comes again starts another.
    fn sample(&mut self, key: &[u8], field: &[u8], on_sample: &mut impl FnMut(&[u8])) -> usize {
        self.field.clear();
        tar::push_field(field, &mut self.field);
        let count = self.field_numbers.len() as u32;
        let field = *self.field_numbers.entry_ref(self.field.as_str()).or_insert(count);

        let new = self.open.len() as u32;
        let latest = self.by_key.entry_ref(key).or_insert(new);
        if let Some(open) = self.open.get_mut(*latest as usize) {
            if let Err(at) = open.fields.binary_search(&field) {
                open.fields.insert(at, field);
                return *latest as usize;
            }
            self.repeated.get_or_insert_with(|| (0, String::from_utf8_lossy(key).into())).0 += 1;
        }
        *latest = new;
        on_sample(key);
        self.open.push(Open { fields: vec![field], last: 0 });
        new as usize
    }

    /// The latest entry of `sample`.
    fn last_entry(&mut self, sample: usize) -> &mut Entry {
        let [first, further] = &mut self.runs;
        let last = self.open[sample].last.checked_sub(1);
        last.map_or(&mut first[sample], |at| &mut further[at as usize])
    }

    /// Adds a further entry to `sample`.
    fn push_entry(&mut self, sample: usize, entry: Entry) -> Result<()> {
        self.check_room()?;
        self.runs[1].push(entry);
        let next = self.runs[1].len() as u32;
        self.last_entry(sample).next = next;
        self.open[sample].last = next;
        Ok(())
    }

    fn check_room(&self) -> Result<u32> {
        u32::try_from(self.runs[0].len() + self.runs[1].len() + 1).map_err(|_| too_large())
    }

    fn extend(&mut self, sample: usize, offset: u64, span: u64, headers: &[u8]) -> Result<()> {
        let new_run = Entry { offset, ..Entry::default() };
        if sample == self.runs[0].len() {
            self.check_room()?;
            self.runs[0].push(new_run);
        }
        let last = *self.last_entry(sample);
        if last.offset + last.len() != offset {
            self.push_entry(sample, new_run)?;
        }
        let run = self.last_entry(sample);
        run.blocks =
            u32::try_from(u64::from(run.blocks) + span / BLOCK as u64).map_err(|_| too_large())?;
        let mut crc = crc32fast::Hasher::new_with_initial(run.check);
        crc.update(headers);
        run.check = crc.finalize();
        Ok(())
    }

    /// Gives each link an entry for its target. A symbolic link may come before that.
    fn add_targets(&mut self) -> Result<Links> {
        let (links, mut bytes) = (std::mem::take(&mut self.links), 0u64);
        if !links.is_empty() {
            let targets = self.members.targets(links.iter().map(|link| link.1))?;
            for (&(sample, _), target) in links.iter().zip(targets) {
                let blocks = target.blocks.try_into().map_err(|_| too_large())?;
                let (offset, check) = (target.offset, target.crc);
                let entry = Entry { offset, is_target: true, blocks, next: 0, check };
                bytes = bytes.saturating_add(entry.len());
                self.push_entry(sample, entry)?;
            }
        }
        Ok(Links { count: links.len() as u64, bytes, ..Links::default() })
    }

    pub(crate) fn finish(mut self, tar_bytes: u64) -> Result<Scan> {
        let links = self.add_targets()?;
        let field_sets = self.field_sets();
        let [mut entries, further] = self.runs;
        let samples = entries.len();
        let probe = |sample: usize| entries.get(sample).map_or(0, |entry| entry.offset);
        let probes = [probe(samples / 2), probe(samples.saturating_sub(1)), tar_bytes];
        entries.extend(further);
        let mut hash = Fingerprint::new();
        for (entry, number) in entries.iter_mut().zip(0..) {
            entry.next += if entry.next > 0 { samples as u32 - 1 } else { 0 };
            entry.check ^= entry.seal(number);
            hash = hash.word(entry.check.into());
        }
        let summary = Summary {
            tar_bytes,
            samples: samples as u64,
            entries: entries.len() as u64,
            left_out: self.left_out.0,
            probes,
            entries_hash: hash.finish(),
            links: (links.count > 0 || self.left_out.0 > 0).then_some(links),
            ..Summary::default()
        };
        Ok(Scan {
            summary,
            entries,
            field_sets,
            left_out: self.left_out.1,
            repeated: self.repeated,
        })
    }

    fn field_sets(&self) -> FieldSets {
        let mut sets: HashMap<&[u32], (u64, u32, &[u8])> = HashMap::new();
        for open in &self.open {
            sets.entry(&open.fields[..]).or_insert((0, u32::MAX, b"?")).0 += 1;
        }
        for (key, &sample) in &self.by_key {
            let set = sets.entry(&self.open[sample as usize].fields[..]);
            set.and_modify(|set| (set.1, set.2) = (set.1, set.2).min((sample, key)));
        }
        let names: HashMap<u32, &String> =
            self.field_numbers.iter().map(|(name, &number)| (number, name)).collect();
        let named = |(fields, (count, _, key)): (&[u32], (u64, u32, &[u8]))| {
            let mut fields: Vec<String> =
                fields.iter().map(|number| names[number].clone()).collect();
            fields.sort();
            (fields, (count, String::from_utf8_lossy(key).into_owned()))
        };
        sets.into_iter().map(named).collect()
    }
}
