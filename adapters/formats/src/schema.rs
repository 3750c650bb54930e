//! The columns that all files of a set must have alike.

use std::collections::BTreeMap;

use antidote::Mutex;
use feedline_core::{Error, Result};
use feedline_storage::{Blob, Location};

use crate::columns::Columns;
use crate::groups::Groups;

/// Each column's type, once one is known, and a file that has it.
type Known = BTreeMap<String, (Option<String>, Location)>;

/// The wanted columns, as the files so far have them.
#[derive(Debug, Default)]
pub(crate) struct Schema {
    pub(crate) columns: Columns,
    /// The first file, and the columns.
    known: Mutex<Option<(Location, Known)>>,
}

impl Schema {
    pub(crate) fn new(columns: Columns) -> Self {
        Self { columns, known: Mutex::default() }
    }

    /// Refuses a file whose wanted columns differ from those of an earlier one.
    pub(crate) fn check(&self, blob: &Blob, groups: &Groups) -> Result<()> {
        if groups.rows() == 0 || groups.schema.is_empty() {
            return Ok(());
        }
        let file = blob.location();
        let own = groups.schema.iter().filter(|(name, _)| self.columns.wants(name));
        let own: Known =
            own.map(|(name, kind)| (name.clone(), (kind.clone(), file.clone()))).collect();
        if own.is_empty() {
            let names: Vec<&str> = groups.schema.iter().map(|(name, _)| &**name).collect();
            return Err(Error::new(format!("{file} has none of the fields that are wanted")).cure(
                format!(
                    "its columns are: {}; to pack text, `tokenize` it in `pp`",
                    names.join(", ")
                ),
            ));
        }
        let differ = |problem: String| {
            Err(Error::new(problem)
                .cure("leave the column out with `fields`, or make the files alike"))
        };
        let mut known = self.known.lock();
        let (first, known) = known.get_or_insert_with(|| (file.clone(), own.clone()));
        if let Some(name) = known.keys().find(|name| !own.contains_key(*name)) {
            return differ(format!("{file} has no column {name}, which {first} has"));
        }
        for (name, (kind, _)) in own {
            match (known.get_mut(&name), kind) {
                (None, _) => {
                    return differ(format!("{first} has no column {name}, which {file} has"));
                }
                (Some((Some(usual), other)), Some(kind)) if *usual != kind => {
                    return differ(format!(
                        "the column {name} is {kind} in {file}, but {usual} in {other}"
                    ));
                }
                (Some(entry @ (None, _)), kind) => *entry = (kind, file.clone()),
                _ => {}
            }
        }
        Ok(())
    }
}
