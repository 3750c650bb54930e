//! A folder of class folders of pictures, as torchvision's `ImageFolder` reads it.

mod index;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_loader::{Array, Example};
use feedline_storage::Location;

pub(crate) use self::index::{Index, checksums, store_index};
use crate::columns::Columns;
use crate::format::{Format, Listed, Splits};
use crate::listing::splits::{TRAIN, usual_name};
use crate::read::members;
use crate::sample::{Fields, Sample};
use crate::scanner::{Member, Scanner};

/// The mean size of a picture is taken from this many, so that opening touches no others.
const MEASURED: usize = 16;
/// The name of the class folder of pictures that are in none.
const NO_CLASS: &str = ".";

/// The format `images`. A sample is a picture's bytes as `image`, and its class's number as `label`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Images {
    label: Option<i64>,
}

/// Pictures by their split's folder and their class's, each with its path from the latter.
type Classes = BTreeMap<(String, String), Vec<Member>>;

impl Format for Images {
    fn name(&self) -> &str {
        "images"
    }

    fn endings(&self) -> &[&str] {
        &[".jpg", ".jpeg", ".png", ".webp", ".bmp", ".ppm", ".pgm", ".tif", ".tiff"]
    }

    fn scan(&self, _file: &mut Scanner<'_>) -> Result<()> {
        Err(Error::new("pictures must be in one folder"))
    }

    fn fields(&self, record: &[u8], fields: &mut Fields<'_>) -> Result<()> {
        fields.add("image", 0..record.len());
        Ok(())
    }

    fn decode(&self, sample: &Sample, columns: &Columns) -> Option<Result<Example>> {
        Some(sample.field("image").map(|bytes| {
            let mut example = Example::new();
            if columns.wants("image") {
                example.set("image", Array::list(bytes));
            }
            self.label.into_iter().fold(example, |example, label| example.with("label", label))
        }))
    }

    fn files_are_records(&self) -> bool {
        true
    }

    fn splits(&self, folder: &Location, files: &[Listed]) -> Result<Option<Splits>> {
        let Index(mut indexed) = Index::find(folder)?.unwrap_or_default();
        let mut pictures = Vec::with_capacity(files.len());
        for file in files {
            let name = file.location.name_in(Some(folder))?;
            let known = indexed.binary_search_by(|it| (*it.name).cmp(&name));
            let crc = known.ok().and_then(|at| indexed[at].crc);
            pictures.push(Member { name: name.into(), size: file.size, crc });
        }
        // Only the index lists a web server's files.
        if matches!(folder, Location::Url(url) if !url.can_list()) && files.is_empty() {
            pictures = std::mem::take(&mut indexed);
        }
        if pictures.is_empty() {
            return Ok(None);
        }
        let classes = classes(pictures);
        check_no_class_is_empty(folder, &classes)?;
        // All splits number their classes alike, even if one lacks some.
        let names: BTreeSet<String> = classes.keys().map(|(_, class)| class.clone()).collect();
        let labels: BTreeMap<String, i64> =
            names.into_iter().filter(|it| it != NO_CLASS).zip(0..).collect();
        let (mut splits, mut means) = (Splits::new(), BTreeMap::new());
        for split in classes.keys().map(|(split, _)| split).collect::<BTreeSet<_>>() {
            means.insert(split.clone(), mean_bytes(folder, &classes, split)?);
        }
        for ((split, class), members) in classes {
            let label = labels.get(&class).copied();
            let (name, location) = class_folder(folder, &split, &class);
            let members = Some((members.into(), means[&split]));
            let listed = Listed { name, members, ..Listed::at(location) };
            let split = if split.is_empty() { TRAIN.into() } else { split };
            splits.entry(split).or_default().push(listed.with_format(Arc::new(Self { label })));
        }
        Ok(Some(splits))
    }
}

/// What the keys of a class start with, and where it is.
fn class_folder(folder: &Location, split: &str, class: &str) -> (String, Location) {
    match (split, class) {
        ("", NO_CLASS) => (NO_CLASS.into(), folder.clone()),
        ("", name) | (name, NO_CLASS) => (name.into(), folder.join(name)),
        _ => (format!("{split}/{class}"), folder.join(split).join(class)),
    }
}

fn classes(mut pictures: Vec<Member>) -> Classes {
    // As in torchvision, a picture beside the class folders is in no class, and is left out.
    if pictures.iter().any(|picture| picture.name.contains('/')) {
        pictures.retain(|picture| picture.name.contains('/'));
    }
    let top = |picture: &Member| usual_name(picture.name.split_once('/')?.0);
    let has_splits = pictures.iter().all(|picture| top(picture).is_some());
    let mut classes = Classes::new();
    for picture in pictures {
        let (split, rest) =
            picture.name.split_once('/').filter(|_| has_splits).unwrap_or(("", &picture.name));
        let (class, name) = rest.split_once('/').unwrap_or((NO_CLASS, rest));
        let member = Member { name: name.into(), ..picture };
        classes.entry((split.into(), class.into())).or_default().push(member);
    }
    let labelled: BTreeSet<String> = classes
        .keys()
        .filter(|(_, class)| class != NO_CLASS)
        .map(|(split, _)| split.clone())
        .collect();
    classes.retain(|(split, class), _| class != NO_CLASS || !labelled.contains(split));
    for members in classes.values_mut() {
        // torchvision sorts by the folder first.
        fn place(member: &Member) -> (&str, &str) {
            member.name.rsplit_once('/').unwrap_or(("", &member.name))
        }
        members.sort_by(|a, b| place(a).cmp(&place(b)));
    }
    classes
}

/// Leaving out a class would change the numbers of all later ones.
fn check_no_class_is_empty(folder: &Location, classes: &Classes) -> Result<()> {
    let Location::Path(root) = folder else { return Ok(()) };
    let labelled = classes.keys().filter(|(_, class)| class != NO_CLASS);
    let known: BTreeSet<&str> = labelled.clone().map(|(_, class)| &**class).collect();
    for split in labelled.map(|(split, _)| split).collect::<BTreeSet<_>>() {
        let parent = root.join(".").join(split);
        for entry in
            parent.read_dir().map_err(|error| Error::at(parent.display(), error))?.flatten()
        {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !name.starts_with('.') && !known.contains(&*name) && entry.path().is_dir() {
                let class = class_folder(folder, split, &name).1;
                return Err(Error::new(format!(
                    "the class folder {class} has none of the pictures"
                ))
                .cure("remove it, or name the folder that holds only class folders"));
            }
        }
    }
    Ok(())
}

/// The mean size of a few pictures of `split`, evenly spread.
fn mean_bytes(folder: &Location, classes: &Classes, split: &str) -> Result<u64> {
    let all = classes.iter().filter(|((own, _), _)| own == split);
    let all = all.flat_map(|((_, class), members)| members.iter().map(move |it| (class, it)));
    let (mut sum, mut count) = (0, 0);
    for (class, member) in all.clone().step_by(all.count().div_ceil(MEASURED)) {
        sum += members::open(&class_folder(folder, split, class).1, member)?.1;
        count += 1;
    }
    Ok(sum / count)
}
