//! Which folders of a set of images are splits and which are classes, and the classes' numbers.

use std::collections::{BTreeMap, BTreeSet};

use feedline_core::{Error, Result};
use feedline_storage::Location;

use crate::listing::splits::{TRAIN, split_named, usual_name};
use crate::scanner::Member;

/// The name of the class folder of images that are in none.
const NO_CLASS: &str = ".";

/// What macOS adds to a zip file.
const MACOS_FOLDER: &str = "__MACOSX";

/// Images by their split's folder and their class's, each with its path from the latter.
pub(super) type Classes = BTreeMap<(String, String), Vec<Member>>;

/// What the keys of a class start with, and where it is.
pub(super) fn class_folder(folder: &Location, split: &str, class: &str) -> (String, Location) {
    match (split, class) {
        ("", NO_CLASS) => (NO_CLASS.into(), folder.clone()),
        ("", name) | (name, NO_CLASS) => (name.into(), folder.join(name)),
        _ => (format!("{split}/{class}"), folder.join(split).join(class)),
    }
}

/// Whether the folders at the top are splits. Classes too may be named `train` or `test_tube`, but
/// they hold their images directly.
fn has_splits(pictures: &[Member]) -> bool {
    let paths = pictures.iter().filter_map(|picture| picture.name.split_once('/'));
    let tops: BTreeSet<(&str, bool)> = paths.map(|(top, rest)| (top, rest.contains('/'))).collect();
    let is_train = |top: &str| split_named(top) == Some(TRAIN);
    let train_has_classes = tops.iter().any(|&(top, is_deep)| is_train(top) && is_deep);
    let has_other = tops.iter().any(|&(top, _)| split_named(top).is_some() && !is_train(top));
    let all_are_splits = !tops.is_empty() && tops.iter().all(|(top, _)| usual_name(top).is_some());
    let is_split = |name: &str| usual_name(name) == Some(TRAIN) && !tops.contains(&(name, false));
    let others_are_flat = tops.iter().all(|&(top, is_deep)| is_split(top) || !is_deep);
    all_are_splits
        || train_has_classes && has_other
        || others_are_flat && tops.iter().any(|(top, _)| is_split(top))
}

/// Each class's number. Those of the training split come first, as they would if it were alone.
pub(super) fn labels(classes: &Classes) -> BTreeMap<String, i64> {
    let names = |in_train: bool| {
        let own =
            classes.keys().filter(|(split, _)| (split_named(split) == Some(TRAIN)) == in_train);
        own.map(|(_, class)| class.clone()).filter(|it| it != NO_CLASS).collect::<BTreeSet<_>>()
    };
    let (train, mut others) = (names(true), names(false));
    // Such as Tiny ImageNet's `val/images`, which is no class.
    let is_alone = |class: &String| {
        let splits = classes.keys().filter(|(_, own)| own == class);
        splits
            .into_iter()
            .all(|(split, _)| classes.keys().filter(|(own, _)| own == split).count() == 1)
    };
    others.retain(|class| !train.contains(class) && (train.is_empty() || !is_alone(class)));
    train.into_iter().chain(others).zip(0..).collect()
}

/// Refuses the folder above a dataset's own, in which every image would have the label 0.
pub(super) fn check_not_wrapped(folder: &Location, classes: &Classes) -> Result<()> {
    match classes.first_key_value().filter(|_| classes.len() == 1) {
        Some(((split, class), members)) if members.iter().all(|it| it.name.contains('/')) => {
            let inner = class_folder(folder, split, class).1;
            Err(Error::new(format!("{inner} is the only class folder, and holds only folders"))
                .cure("if those are the classes or the splits, name it as the data"))
        }
        _ => Ok(()),
    }
}

pub(super) fn classes(mut pictures: Vec<Member>) -> Classes {
    // As in torchvision, an image beside the class folders is in no class, and is left out.
    if pictures.iter().any(|picture| picture.name.contains('/')) {
        pictures.retain(|picture| picture.name.contains('/'));
    }
    let has_splits = has_splits(&pictures);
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
pub(super) fn check_no_class_is_empty(folder: &Location, classes: &Classes) -> Result<()> {
    let Location::Path(root) = folder else { return Ok(()) };
    let labelled = classes.keys().filter(|(_, class)| class != NO_CLASS);
    let known: BTreeSet<&str> = labelled.clone().map(|(_, class)| &**class).collect();
    for split in labelled.map(|(split, _)| split).collect::<BTreeSet<_>>() {
        let parent = root.join(".").join(split);
        for entry in
            parent.read_dir().map_err(|error| Error::at(parent.display(), error))?.flatten()
        {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !name.starts_with('.')
                && name != MACOS_FOLDER
                && !known.contains(&*name)
                && entry.path().is_dir()
            {
                let class = class_folder(folder, split, &name).1;
                return Err(Error::new(format!("the class folder {class} has none of the images"))
                    .cure("remove it, or name the folder that holds only class folders"));
            }
        }
    }
    Ok(())
}
