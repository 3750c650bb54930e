//! A folder of class folders of images, as torchvision's `ImageFolder` reads it.

mod classes;
mod index;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use feedline_core::{Error, Result};
use feedline_loader::{Array, Example};
use feedline_storage::Location;

use self::classes::{
    Classes, check_no_class_is_empty, check_not_wrapped, class_folder, classes, labels,
};
pub(crate) use self::index::{Index, checksums, store_index};
use crate::columns::Columns;
use crate::format::{Format, Listed, Splits};
use crate::listing::splits::TRAIN;
use crate::read::members;
use crate::sample::{Fields, Sample};
use crate::scanner::{Member, Scanner};

/// The mean size of an image is taken from this many, so that opening touches no others.
const MEASURED: usize = 16;

/// The format `images`. A sample is an image's bytes as `image`, and its class's number as `label`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Images {
    label: Option<i64>,
}

impl Format for Images {
    fn name(&self) -> &str {
        "images"
    }

    fn endings(&self) -> &[&str] {
        &[".jpg", ".jpeg", ".png", ".webp", ".bmp", ".ppm", ".pgm", ".tif", ".tiff"]
    }

    fn scan(&self, _file: &mut Scanner<'_>) -> Result<()> {
        Err(Error::new("images must be in one folder"))
    }

    fn fields(&self, record: &[u8], fields: &mut Fields<'_>) -> Result<()> {
        fields.add("image", 0..record.len());
        Ok(())
    }

    fn decode(&self, sample: &Sample, columns: &Columns) -> Option<Result<Example>> {
        Some(sample.field("image").map(|bytes| {
            let mut example = Example::new();
            if columns.wants("image") {
                example.set("image", Array::binary(bytes));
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
        check_not_wrapped(folder, &classes)?;
        check_no_class_is_empty(folder, &classes)?;
        let labels = labels(&classes);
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

/// The mean size of a few images of `split`, evenly spread.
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
