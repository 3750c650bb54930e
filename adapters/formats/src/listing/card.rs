//! The card of a Hugging Face data set: a `README.md` whose front matter assigns files to
//! configurations and splits.

use feedline_core::{Error, Result};
use feedline_storage::{Location, warn};
use glob::{MatchOptions, Pattern};
use serde::Deserialize;

use super::splits::TRAIN;
use crate::format::{Listed, Splits};

pub(super) const CARD: &str = "README.md";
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
    #[serde(default)]
    default: bool,
    #[serde(default)]
    data_dir: String,
    data_files: Option<DataFiles>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "data_files must be patterns, or a list of `split` and `path`")]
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
pub(super) enum Chosen {
    /// Their names show their splits.
    Files(Vec<Listed>),
    Splits(Splits),
}

/// What the card in `folder` chooses among `files`, if it has configurations.
pub(super) fn choose(folder: &Location, files: &[Listed]) -> Result<Option<Chosen>> {
    let card = folder.join(CARD);
    let text = card.read(MAX_BYTES)?;
    let choose = || {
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

fn configs(text: &str) -> Result<Vec<Config>> {
    let mut lines = text.trim_start_matches('\u{feff}').trim_start().lines();
    let is_fence = |line: &str| line.trim_end() == "---";
    if !lines.next().is_some_and(is_fence) {
        return Ok(Vec::new());
    }
    let front: Vec<&str> = lines.take_while(|line| !is_fence(line)).collect();
    // Any other README may start with a rule, and go on with what is no YAML.
    if !front.iter().any(|line| line.starts_with("configs:")) {
        return Ok(Vec::new());
    }
    let card: Card = serde_yaml_ng::from_str(&front.join("\n")).map_err(Error::other)?;
    Ok(card.configs.unwrap_or_default())
}

fn default(configs: &[Config]) -> Result<Option<&Config>> {
    let is_default = |it: &&Config| configs.len() == 1 || it.default || it.config_name == "default";
    match configs.iter().filter(is_default).collect::<Vec<_>>()[..] {
        [] if configs.is_empty() => Ok(None),
        [only] => Ok(Some(only)),
        _ => Err(Error::new(format!(
            "it has the configurations {}, and not one default",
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
            return Err(Error::new(format!("no file of the configuration {name} is there")));
        }
        Ok(chosen)
    }

    fn matching(&self, patterns: &Patterns, files: &[Listed]) -> Result<Vec<Listed>> {
        let patterns = match patterns {
            Patterns::One(pattern) => std::slice::from_ref(pattern),
            Patterns::Many(patterns) => patterns,
        };
        let compile = |pattern: &String| {
            let parts = self.data_dir.split('/').chain(pattern.split('/'));
            let path = Vec::from_iter(parts.filter(|part| !matches!(*part, "" | "."))).join("/");
            Pattern::new(&path).map_err(|error| Error::at(pattern, error))
        };
        let patterns = patterns.iter().map(compile).collect::<Result<Vec<_>>>()?;
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let matches =
            |file: &&Listed| patterns.iter().any(|it| it.matches_with(&file.name, options));
        Ok(files.iter().filter(matches).cloned().collect())
    }
}
