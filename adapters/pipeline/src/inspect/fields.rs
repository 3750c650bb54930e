//! Each field's type and shape, over all samples that were looked at.

use std::collections::{BTreeMap, BTreeSet};

use feedline_loader::DType;

use super::cell::{Cell, Kind};
use super::histogram::Histogram;
use super::numbers::Extremes;
use super::picture::is_pixels;

#[derive(Debug)]
pub(super) struct Field {
    pub(super) name: String,
    /// One for each type that it has, the most frequent first.
    pub(super) forms: Vec<Form>,
    pub(super) histograms: Vec<Histogram>,
}

#[derive(Debug)]
pub(super) struct Form {
    /// As in `i32 [3..200]`.
    pub(super) shape: String,
    pub(super) remarks: Vec<String>,
}

/// The fields of these samples, in name order.
pub(super) fn summarize(samples: &[&[(String, Cell)]]) -> Vec<Field> {
    let mut by_name = BTreeMap::<&str, Vec<&Cell>>::new();
    for (name, cell) in samples.iter().copied().flatten() {
        by_name.entry(name).or_default().push(cell);
    }
    by_name.into_iter().map(|(name, cells)| field(name, &cells, samples.len())).collect()
}

/// What a batch sees of a cell: its type, which is none for text, and its number of axes.
fn type_of(cell: &Cell) -> (Option<DType>, usize) {
    let dtype = match cell.kind {
        Kind::Array(dtype) => Some(dtype),
        Kind::TextBytes | Kind::PictureBytes => Some(DType::U8),
        Kind::Text | Kind::Null => None,
    };
    (dtype, cell.shape.len())
}

fn field(name: &str, cells: &[&Cell], samples: usize) -> Field {
    let mut groups: Vec<Vec<&Cell>> = Vec::new();
    for &cell in cells.iter().filter(|cell| cell.kind != Kind::Null) {
        match groups.iter_mut().find(|group| type_of(group[0]) == type_of(cell)) {
            Some(group) => group.push(cell),
            None => groups.push(vec![cell]),
        }
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    let mut forms: Vec<Form> = groups.iter().map(|group| form(group)).collect();
    for (form, group) in forms.iter_mut().zip(&groups).filter(|_| groups.len() > 1) {
        form.remarks.push(format!("this type in {} of {samples}", group.len()));
    }
    if forms.is_empty() {
        forms.push(Form { shape: "null".into(), remarks: Vec::new() });
    }
    let nulls = cells.iter().filter(|cell| cell.kind == Kind::Null).count();
    for (what, count) in [("null", nulls), ("missing", samples - cells.len())] {
        forms[0].remarks.extend((count > 0).then(|| format!("{what} in {count} of {samples}")));
    }
    let histograms = groups.first().map(|group| histograms(group)).unwrap_or_default();
    Field { name: name.into(), forms, histograms }
}

/// The lengths of each side of some shapes, which have as many sides.
fn sides<'a>(shapes: impl Iterator<Item = &'a Vec<usize>>) -> Vec<Vec<usize>> {
    let mut sides = Vec::new();
    for shape in shapes {
        sides.resize(shape.len(), Vec::new());
        sides.iter_mut().zip(shape).for_each(|(side, &length)| side.push(length));
    }
    sides
}

/// As in `3..200, 4`.
fn ranges(sides: &[Vec<usize>]) -> String {
    let range = |side: &Vec<usize>| match (side.iter().min(), side.iter().max()) {
        (Some(least), Some(greatest)) if least < greatest => format!("{least}..{greatest}"),
        (only, _) => only.copied().unwrap_or(0).to_string(),
    };
    sides.iter().map(range).collect::<Vec<_>>().join(", ")
}

fn picture_sides(cells: &[&Cell]) -> Vec<Vec<usize>> {
    sides(cells.iter().filter_map(|cell| cell.picture.as_ref()?.as_ref().ok()))
}

fn form(cells: &[&Cell]) -> Form {
    let lengths = ranges(&sides(cells.iter().map(|cell| &cell.shape)));
    let shape = match type_of(cells[0]) {
        (None, _) => {
            return Form { shape: "text".into(), remarks: vec![format!("{lengths} characters")] };
        }
        (Some(dtype), 0) => dtype.to_string(),
        (Some(dtype), _) => format!("{dtype} [{lengths}]"),
    };
    let mut remarks = Vec::new();
    let count = |kind: Kind| cells.iter().filter(|cell| cell.kind == kind).count();
    let filled = cells.iter().filter(|cell| cell.shape != [0]).count();
    let share = |count: usize| match count < filled {
        true => format!(" in {count} of {}", cells.len()),
        false => String::new(),
    };
    let kinds: BTreeSet<&str> = cells.iter().filter_map(|cell| cell.file_kind).collect();
    let kinds = Vec::from_iter(kinds).join(" or ");
    match (count(Kind::PictureBytes), picture_sides(cells)) {
        (0, _) => remarks.extend((!kinds.is_empty()).then(|| format!("decoded from {kinds}"))),
        (count, sides) if sides.is_empty() => remarks.push(format!("{kinds}{}", share(count))),
        (count, sides) => remarks.push(format!("{kinds} of [{}]{}", ranges(&sides), share(count))),
    }
    // A few short lists of numbers look like text by chance.
    let texts = Some(count(Kind::TextBytes)).filter(|texts| texts * 2 > filled).unwrap_or(0);
    remarks.extend((texts > 0).then(|| format!("UTF-8 text{}", share(texts))));
    let extremes = cells.iter().map(|cell| cell.extremes).fold(Extremes::default(), Extremes::join);
    match extremes.range.filter(|_| texts + count(Kind::PictureBytes) == 0) {
        Some([least, greatest]) if least == greatest => remarks.push(format!("all {least}")),
        Some([least, greatest]) => remarks.push(format!("values {least} to {greatest}")),
        None => {}
    }
    remarks.extend(extremes.has_nonfinite.then(|| "has NaN or infinity".into()));
    Form { shape, remarks }
}

fn histograms(cells: &[&Cell]) -> Vec<Histogram> {
    const PICTURE: [&str; 3] = ["height", "width", "channels"];
    let first = cells[0];
    let measure = |axis: usize| match first.kind {
        Kind::Text => "characters".into(),
        Kind::TextBytes | Kind::PictureBytes => "bytes".into(),
        Kind::Array(dtype) if is_pixels(dtype, &first.shape) => PICTURE[axis].into(),
        _ if first.shape.len() == 1 => "length".into(),
        _ => format!("length of axis {axis}"),
    };
    let own =
        (0..).map(measure).take(first.shape.len()).zip(sides(cells.iter().map(|it| &it.shape)));
    let of_pictures = PICTURE.into_iter().take(2).map(String::from).zip(picture_sides(cells));
    own.chain(of_pictures)
        .filter_map(|(measure, lengths)| Histogram::new(measure, lengths))
        .collect()
}
