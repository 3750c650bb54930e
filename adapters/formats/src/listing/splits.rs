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
    match &*word.to_ascii_lowercase() {
        "train" | "training" => Some(TRAIN),
        "validation" | "valid" | "val" | "dev" => Some("validation"),
        "test" | "testing" | "eval" | "evaluation" => Some("test"),
        _ => None,
    }
}

/// `train`, `validation` or `test`, if a word of this relative path stands for one. The first such
/// folder decides, or else the last such word of the file's name.
pub fn split_named(path: &str) -> Option<&'static str> {
    let of_part = |part: &str| part.rsplit(|it: char| !it.is_alphabetic()).find_map(usual_name);
    path.split('/').find_map(of_part)
}

/// The split of a file as Hugging Face's `push_to_hub` names it, which may be any word.
fn hub_split(file: &Listed) -> Option<String> {
    let name = file.location.file_name();
    let split = &name[..shard_numbers(&name)?.0.start];
    let is_word = !split.is_empty() && split.chars().all(|it| it.is_alphanumeric() || it == '_');
    (is_word && file.location.parent()?.file_name() == "data").then(|| split.into())
}

/// The split of each file. One whose name shows none has `None`.
pub(crate) fn of_each(files: &[Listed]) -> Vec<Option<String>> {
    match files.iter().map(hub_split).collect::<Option<Vec<String>>>() {
        // Such as `train_sft` beside `train_gen`, and not `en` beside `de`.
        Some(names) if names.iter().any(|name| split_named(name).is_some()) => {
            names.into_iter().map(Some).collect()
        }
        _ => files.iter().map(|file| split_named(&file.name).map(String::from)).collect(),
    }
}

/// The files by their splits. Those with none are `train`.
pub(crate) fn group(files: &[Listed]) -> Splits {
    let mut splits = Splits::new();
    for (file, split) in files.iter().zip(of_each(files)) {
        splits.entry(split.unwrap_or_else(|| TRAIN.into())).or_default().push(file.clone());
    }
    splits
}

/// The one of `names` that `wanted` stands for. With no wish that is `train`, or the only one.
pub(crate) fn choose<'a>(names: &'a [String], wanted: Option<&str>) -> Result<&'a str> {
    let name = wanted.unwrap_or(TRAIN);
    let is_alias =
        |other: &&String| usual_name(other).is_some_and(|it| Some(it) == usual_name(name));
    let found = names.iter().find(|other| *other == name).or_else(|| names.iter().find(is_alias));
    match (found, names) {
        (Some(found), _) => Ok(found),
        (None, [only]) if wanted.is_none() => Ok(only),
        _ => Err(Error::new(format!("it has no split {name}"))
            .cure(format!("give `split`: the splits are {}", names.join(", ")))),
    }
}

/// Refuses files such as `train-00002-of-00004.parquet`, if some of their series are missing.
pub(crate) fn check_series(files: &[Listed]) -> Result<()> {
    let series = |file: &Listed| {
        let (place, total) = shard_numbers(&file.name)?;
        Some((file.name[..place.start].to_owned(), total))
    };
    let mut counts = HashMap::<_, u64>::new();
    files.iter().filter_map(series).for_each(|series| *counts.entry(series).or_default() += 1);
    for (file, series) in files.iter().filter_map(|file| Some((file, series(file)?))) {
        let (count, total) = (counts[&series], series.1);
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
