//! The card of a Hugging Face dataset: a `README.md` whose front matter assigns files to
//! configurations and splits.

use feedline_core::{Error, Result};
use feedline_storage::{Location, warn};
use glob::{MatchOptions, Pattern};
use serde::Deserialize;

use super::splits::{self, TRAIN};
use crate::format::{Listed, Splits};

pub(crate) const CARD: &str = "README.md";
const MAX_BYTES: u64 = 64 << 20;
/// A message lists no more configurations than this.
const MAX_LISTED: usize = 8;

#[derive(Deserialize)]
struct Card {
    configs: Option<Vec<Config>>,
}

#[derive(Deserialize)]
struct Config {
    config_name: String,
    /// As text, since `datasets` reads YAML 1.1, in which `yes` is true.
    #[serde(default)]
    default: String,
    #[serde(default)]
    data_dir: String,
    data_files: Option<DataFiles>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "data_files must be patterns, or a list of `split` and `path`, all of them strings"
)]
enum DataFiles {
    Train(Patterns),
    BySplit(Vec<Split>),
}

#[derive(Deserialize)]
struct Split {
    split: String,
    path: Patterns,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Patterns {
    One(String),
    Many(Vec<String>),
}

/// The files of the default configuration, in the order in which they were found.
pub(crate) enum Chosen {
    /// Their names show their splits.
    Files(Vec<Listed>),
    Splits(Splits),
}

/// What the card in `folder` chooses among `files`, if it has configurations.
pub(crate) fn choose(folder: &Location, files: &[Listed]) -> Result<Option<Chosen>> {
    let card = folder.join(CARD);
    let text = card.read(MAX_BYTES)?;
    let choose = || {
        if text.starts_with(b"\xff\xfe-\0") || text.starts_with(b"\xfe\xff\0-") {
            return Err(Error::new("it is in UTF-16, not UTF-8"));
        }
        let configs = configs(&String::from_utf8_lossy(&text))?;
        let Some(config) = default(&configs)? else { return Ok(None) };
        let chosen = config.choose(files)?;
        if configs.len() > 1 {
            let (all, name) = (listed(&configs), &config.config_name);
            warn(format_args!("{folder} has the configurations {all}, of which {name} is used"));
        }
        Ok(Some(chosen))
    };
    choose().map_err(|error: Error| {
        error.context(&card).cure("name the folder that is wanted, or its files with a glob")
    })
}

/// Refuses a folder that is named beside other data, if its card tells more than its files' names.
pub(super) fn check_beside_others(folder: &Location, files: &[Listed]) -> Result<()> {
    let named =
        |file: &Listed| Ok(Listed { name: file.location.name_in(Some(folder))?, ..file.clone() });
    let files = files.iter().map(named).collect::<Result<Vec<_>>>()?;
    let names = |splits: Splits| {
        let each = splits
            .into_iter()
            .map(|(split, all)| (split, Vec::from_iter(all.into_iter().map(|it| it.name))));
        Vec::from_iter(each)
    };
    let agrees = match choose(folder, &files)? {
        None => true,
        Some(Chosen::Files(chosen)) => chosen.len() == files.len(),
        Some(Chosen::Splits(own)) => {
            names(own) == names(splits::group(&files, &splits::of_each(&files)))
        }
    };
    match agrees {
        true => Ok(()),
        false => Err(Error::new(format!("{} chooses among its folder's files", folder.join(CARD)))
            .cure("name that folder alone or as a source of its own, or its files with a glob")),
    }
}

fn configs(text: &str) -> Result<Vec<Config>> {
    let mut lines = text.trim_start_matches('\u{feff}').trim_start().split(['\r', '\n']);
    let is_fence = |line: &str| line.trim() == "---";
    if !lines.next().is_some_and(is_fence) {
        return Ok(Vec::new());
    }
    let front: Vec<&str> = lines.take_while(|line| !is_fence(line)).collect();
    // Any other README may start with a rule, and go on with what is no YAML.
    if !front.iter().any(|line| line.contains("config_name")) {
        return Ok(Vec::new());
    }
    let card: Card = serde_yaml_ng::from_str(&front.join("\n")).map_err(Error::other)?;
    Ok(card.configs.unwrap_or_default())
}

fn default(configs: &[Config]) -> Result<Option<&Config>> {
    let is_default = |it: &&Config| {
        let is_marked = ["true", "yes", "on"].contains(&&*it.default.to_lowercase());
        configs.len() == 1 || is_marked || it.config_name == "default"
    };
    match configs.iter().filter(is_default).collect::<Vec<_>>()[..] {
        [] if configs.is_empty() => Ok(None),
        [only] => Ok(Some(only)),
        _ => Err(Error::new(format!(
            "it has the configurations {}, and no single default",
            listed(configs)
        ))),
    }
}

fn listed(configs: &[Config]) -> String {
    let names = configs.iter().take(MAX_LISTED).map(|config| config.config_name.as_str());
    let names = Vec::from_iter(names).join(", ");
    match configs.len().saturating_sub(MAX_LISTED) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}

impl Config {
    fn choose(&self, files: &[Listed]) -> Result<Chosen> {
        let matching = |patterns| self.matching(patterns, files);
        let chosen = match &self.data_files {
            None => Chosen::Files(self.matching(&Patterns::One("**/*".into()), files)?),
            Some(DataFiles::Train(patterns)) => {
                Chosen::Splits(Splits::from([(TRAIN.into(), matching(patterns)?)]))
            }
            Some(DataFiles::BySplit(splits)) => {
                let each = splits.iter().map(|it| Ok((it.split.clone(), matching(&it.path)?)));
                Chosen::Splits(each.collect::<Result<_>>()?)
            }
        };
        let is_empty = match &chosen {
            Chosen::Files(files) => files.is_empty(),
            Chosen::Splits(splits) => splits.values().all(Vec::is_empty),
        };
        if is_empty {
            let name = &self.config_name;
            return Err(Error::new(format!(
                "the files of the configuration {name} are missing, or are not in the data's format"
            )));
        }
        Ok(chosen)
    }

    fn matching(&self, patterns: &Patterns, files: &[Listed]) -> Result<Vec<Listed>> {
        let patterns = match patterns {
            Patterns::One(pattern) => std::slice::from_ref(pattern),
            Patterns::Many(patterns) => patterns,
        };
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let compile = |pattern: &String| {
            let parts = self.data_dir.split('/').chain(pattern.split('/'));
            let path = Vec::from_iter(parts.filter(|part| !matches!(*part, "" | "."))).join("/");
            Pattern::new(&path).map_err(|error| Error::at(pattern, error))
        };
        let patterns = patterns.iter().map(compile).collect::<Result<Vec<_>>>()?;
        let is_used = |it: &&Pattern| files.iter().any(|file| it.matches_with(&file.name, options));
        let (used, unused): (Vec<_>, Vec<_>) = patterns.iter().partition(is_used);
        // A split that is not there at all is an error only if it is wanted.
        if let (Some(unused), false) = (unused.first(), used.is_empty()) {
            return Err(Error::new(format!("{unused} is missing, or is not in the data's format")));
        }
        let matches = |file: &&Listed| used.iter().any(|it| it.matches_with(&file.name, options));
        Ok(files.iter().filter(matches).cloned().collect())
    }
}
