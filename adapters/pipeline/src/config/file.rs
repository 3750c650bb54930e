//! The pipeline file. docs/pipeline-file.md describes it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use feedline_core::{Error, Result};
use feedline_loader::PackLong;
use feedline_storage::{Location, redact};
use serde::Deserialize;
use toml::Spanned;

use super::{Config, SourceConfig};

const MOST_BYTES: u64 = 16 << 20;
const VERSION: u32 = 1;

/// All that is known of a file of any version.
#[derive(Deserialize)]
struct Versioned {
    version: Option<Spanned<u32>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PipelineFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    seed: Option<u64>,
    batch: Option<Spanned<usize>>,
    lanes: Option<Spanned<usize>>,
    shuffle: Option<Spanned<String>>,
    skip_errors: Option<bool>,
    pack_pool: Option<Spanned<usize>>,
    pack_long: Option<Spanned<String>>,
    #[serde(default)]
    source: Vec<SourceTable>,
    #[serde(default)]
    pack: BTreeMap<String, Spanned<usize>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceTable {
    name: Spanned<String>,
    path: Spanned<Paths>,
    weight: Option<Spanned<f64>>,
    #[serde(default)]
    require: Vec<String>,
    fields: Option<Spanned<Vec<String>>>,
    shuffle: Option<Spanned<String>>,
    block: Option<Spanned<usize>>,
    split: Option<String>,
    max_ind_range: Option<u64>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a path or a list of paths")]
enum Paths {
    One(PathBuf),
    Many(Vec<PathBuf>),
}

pub(super) fn read(path: &Location) -> Result<Config> {
    let text = String::from_utf8(path.read(MOST_BYTES)?)
        .map_err(|error| Error::at(path, error).cure("save it as UTF-8"))?;
    // The line itself is quoted, and with it the key.
    let at = |span: Range<usize>, problem: &dyn std::fmt::Display| {
        let number = text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        let line = text.lines().nth(number).unwrap_or_default().trim();
        let (problem, line) = (redact(&problem.to_string()), redact(line));
        Error::new(format!("{path}:{}: {problem}\n  {line:.200}", number + 1))
    };
    let invalid = |error: toml::de::Error| at(error.span().unwrap_or(0..0), &error.message());
    let Versioned { version } = toml::from_str(&text).map_err(invalid)?;
    if let Some(version) = version.filter(|version| *version.get_ref() != VERSION) {
        return Err(at(
            version.span(),
            &format!("this feedline reads version {VERSION} of the pipeline file"),
        ));
    }
    let file: PipelineFile = toml::from_str(&text).map_err(invalid)?;
    let pack_settings =
        [file.pack_pool.as_ref().map(Spanned::span), file.pack_long.as_ref().map(Spanned::span)];
    if let Some(span) = pack_settings.into_iter().flatten().find(|_| file.pack.is_empty()) {
        return Err(at(span, &"there is no [pack] for this to set"));
    }
    let pack_long = match &file.pack_long {
        Some(name) => name.get_ref().parse().map_err(|error| at(name.span(), &error))?,
        None => PackLong::default(),
    };
    let positive = |count: Spanned<usize>| match count.get_ref() {
        0 => Err(at(count.span(), &"it must be at least 1")),
        &count => Ok(count),
    };
    let shuffle = |name: Option<Spanned<String>>| {
        name.map(|name| name.get_ref().parse().map_err(|error| at(name.span(), &error))).transpose()
    };
    let common_shuffle = shuffle(file.shuffle)?;
    let mut sources: Vec<SourceConfig> = Vec::new();
    for table in file.source {
        let (span, name) = (table.name.span(), table.name.into_inner());
        if name.is_empty() || sources.iter().any(|source| source.name.as_ref() == Some(&name)) {
            return Err(at(span, &"each source needs a name of its own"));
        }
        if let Some(weight) =
            table.weight.as_ref().filter(|weight| !(0.0..f64::INFINITY).contains(weight.get_ref()))
        {
            return Err(at(weight.span(), &"a weight must be 0 or more"));
        }
        let (span, paths) = match (table.path.span(), table.path.into_inner()) {
            (span, Paths::One(path)) => (span, vec![path]),
            (span, Paths::Many(paths)) => (span, paths),
        };
        if paths.is_empty() || paths.iter().any(|path| path.as_os_str().is_empty()) {
            return Err(at(span, &"the path is empty"));
        }
        if let Some(fields) = table.fields.as_ref().filter(|_| !file.pack.is_empty()) {
            return Err(at(fields.span(), &"with [pack], only the packed fields are decoded"));
        }
        sources.push(SourceConfig {
            name: Some(name),
            paths: paths.iter().map(|name| path.beside(name)).collect(),
            weight: table.weight.map_or(1.0, Spanned::into_inner),
            require: table.require.iter().map(|field| field.to_lowercase()).collect(),
            fields: table
                .fields
                .map(|fields| fields.get_ref().iter().map(|field| field.to_lowercase()).collect()),
            shuffle: shuffle(table.shuffle)?.or(common_shuffle),
            block: table.block.map(positive).transpose()?.map(|samples| samples as u64),
            split: table.split,
            max_ind_range: table.max_ind_range,
        });
    }
    if sources.iter().all(|source| source.weight == 0.0) {
        return Err(Error::new(format!("{path}: there is no [[source]] with a weight above 0")));
    }
    let pack =
        file.pack.into_iter().map(|(name, length)| Ok((name.to_lowercase(), positive(length)?)));
    Ok(Config {
        file: Some(path.clone()),
        sources,
        seed: file.seed.unwrap_or(0),
        batch: file.batch.map(positive).transpose()?,
        lanes: file.lanes.map(positive).transpose()?,
        pack: pack.collect::<Result<_>>()?,
        pack_pool: file.pack_pool.map(positive).transpose()?,
        pack_long,
        skip_errors: file.skip_errors.unwrap_or(false),
        ..Config::blank()
    })
}
