//! The splits that files' names show, as in Hugging Face's `data/train-00000-of-00004.parquet`.

use std::collections::HashMap;

use feedline_core::{Error, Result};

use super::names::shard_numbers;
use crate::format::{Listed, Splits};

/// The split that stands for all of them.
pub(crate) const ALL: &str = "all";
pub(crate) const TRAIN: &str = "train";

/// Which split to list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wanted<'a> {
    Named(&'a str),
    /// `train`, with a warning if there are others.
    Default,
    /// Every file, to be indexed.
    Everything,
}

impl<'a> Wanted<'a> {
    pub(super) fn name(self) -> Option<&'a str> {
        match self {
            Self::Named(name) => Some(name),
            Self::Default => Some(TRAIN),
            Self::Everything => None,
        }
    }
}

/// The usual name of the split that `word` stands for.
pub(crate) fn usual_name(word: &str) -> Option<&'static str> {
    let word = word.to_ascii_lowercase();
    match word.strip_suffix("set").unwrap_or(&word) {
        "train" | "training" => Some(TRAIN),
        "validation" | "valid" | "val" | "dev" => Some("validation"),
        "test" | "testing" | "eval" | "evaluation" => Some("test"),
        "holdout" | "heldout" => Some("holdout"),
        _ => None,
    }
}

/// The word of one file's or folder's name that stands for a split. `train_test_split` has none.
fn split_word(name: &str) -> Option<&str> {
    let mut words =
        name.split(|it: char| !it.is_alphabetic()).filter(|it| usual_name(it).is_some());
    let first = words.next()?;
    words.all(|other| usual_name(other) == usual_name(first)).then_some(first)
}

/// `train`, `validation`, `test` or `holdout`, if a word of this relative path stands for one. The
/// last part of the path that has such a word decides.
pub(crate) fn split_named(path: &str) -> Option<&'static str> {
    path.rsplit('/').find_map(split_word).and_then(usual_name)
}

/// The split of a file as Hugging Face's `push_to_hub` names it, which may be any word.
fn hub_split(file: &Listed) -> Option<&str> {
    let name = file.name.rsplit('/').next()?;
    let split = &name[..shard_numbers(name)?.0.start];
    (!split.is_empty() && split.chars().all(|it| it.is_alphanumeric() || it == '_'))
        .then_some(split)
}

/// The split of each file. One whose name shows none has `None`.
pub(crate) fn of_each(files: &[Listed]) -> Vec<Option<String>> {
    let hub = files.iter().map(hub_split).collect::<Option<Vec<&str>>>();
    // Such as `train` beside `unsupervised`, and not `en` beside `de`.
    if let Some(names) = hub.filter(|names| names.iter().any(|name| split_named(name).is_some())) {
        return names.into_iter().map(|name| Some(name.into())).collect();
    }
    // `eval` beside `test` is another split, so each goes by its own word.
    let name = |word: &str| {
        if usual_name(word) == Some(TRAIN) { TRAIN.into() } else { word.to_lowercase() }
    };
    files.iter().map(|file| file.name.rsplit('/').find_map(split_word).map(name)).collect()
}

/// Refuses a file such as `train/unit_test.jsonl`, whose folder says that it is of another split.
pub(crate) fn check_folders_agree(files: &[Listed]) -> Result<()> {
    for file in files {
        let (own, mut folders) = (split_named(&file.name), file.name.rsplit('/').skip(1));
        if let Some(folder) =
            folders.find(|it| usual_name(it).is_some_and(|split| Some(split) != own))
        {
            let (file, own) = (&file.location, own.unwrap_or_default());
            return Err(Error::new(format!(
                "{file} is named for the split {own}, but lies in {folder}"
            ))
            .cure("move or rename it, or name the files that are wanted and give the split all"));
        }
    }
    Ok(())
}

/// The files by the splits that [`of_each`] gave. Those with none are `train`, unless others are
/// named so. They then go by their names, as `extra-3.jsonl` by `extra`, or else by their folders'.
pub(crate) fn group(files: &[Listed], names: &[Option<String>]) -> Splits {
    let has_train = names.iter().flatten().any(|name| name == TRAIN);
    let own_name = |file: &Listed| {
        let word = |part| {
            str::split(part, '.').next().map(|it| it.trim_matches(|it: char| !it.is_alphabetic()))
        };
        file.name
            .rsplit('/')
            .filter_map(word)
            .find(|word| !word.is_empty())
            .unwrap_or("other")
            .into()
    };
    let mut splits = Splits::new();
    for (file, name) in files.iter().zip(names) {
        let name =
            name.clone().unwrap_or_else(|| if has_train { own_name(file) } else { TRAIN.into() });
        splits.entry(name).or_default().push(file.clone());
    }
    splits
}

/// The one of `names` that `wanted` stands for, as `val` does for `validation`, and `train` for
/// `seg_train`. With no wish that is `train`, or the only one.
pub(crate) fn choose<'a>(names: &'a [String], wanted: Option<&str>) -> Result<&'a str> {
    let name = wanted.unwrap_or(TRAIN);
    let only_alias = |usual: fn(&str) -> Option<&'static str>| {
        let mut aliases = names
            .iter()
            .filter(|other| usual(other).is_some_and(|it| Some(it) == usual_name(name)));
        aliases.next().filter(|_| aliases.next().is_none())
    };
    let found = names.iter().find(|other| *other == name);
    match (found.or_else(|| only_alias(usual_name)).or_else(|| only_alias(split_named)), names) {
        (Some(found), _) => Ok(found),
        (None, [only]) if wanted.is_none() => Ok(only),
        _ => Err(Error::new(format!("it has no split {name}"))
            .cure(format!("give `split`: the splits are {}", names.join(", ")))),
    }
}

/// Refuses files such as `train-00002-of-00004.parquet`, if some of their series are missing, or
/// an older series is there too.
pub(crate) fn check_series(files: &[Listed]) -> Result<()> {
    let series = |file: &Listed| {
        let (place, total) = shard_numbers(&file.name)?;
        Some((file.name[..place.start].to_owned(), total))
    };
    let mut counts = HashMap::<_, u64>::new();
    files.iter().filter_map(series).for_each(|series| *counts.entry(series).or_default() += 1);
    let mut totals = HashMap::new();
    for (file, series) in files.iter().filter_map(|file| Some((file, series(file)?))) {
        let (count, total) = (counts[&series], series.1);
        let (other, first) = *totals.entry(series.0).or_insert((total, &file.location));
        if other != total {
            return Err(Error::new(format!(
                "{first} and {} are of two series with one name",
                file.location
            ))
            .cure("remove the older one; to read both, name them with a glob"));
        }
        if count < total {
            return Err(Error::new(format!(
                "{} is one of {total} files, and only {count} of them are there",
                file.location
            ))
            .cure("finish the download; to read only these, name them with a glob"));
        }
    }
    Ok(())
}
