//! A pipeline as a serde value, with the keys of a pipeline file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use feedline_core::Shuffle;
use feedline_loader::{PackLong, PackMode, Weigh};
use feedline_storage::redact;
use serde::{Deserialize, Deserializer, Serialize};

use super::phase::PhaseSpec;

pub(crate) const VERSION: u32 = 1;

/// All that decides a run's batches, apart from the data itself. A pipeline file and the command's
/// flags each build one, and with a [`State`](crate::State) it is all that another process needs.
///
/// Its keys are those of a pipeline file. [`Config`](crate::Config) opens it.
///
/// ```
/// use feedline::{Config, Spec, World};
///
/// # std::env::set_current_dir("../..").unwrap();
/// let text = r#"{"batch": 64, "seed": 7, "source": [{"path": "data/digits/train"}]}"#;
/// let spec: Spec = serde_json::from_str(text).unwrap();
/// assert_eq!(&spec, Config::new(["data/digits/train"])?.batch(64).seed(7).spec());
///
/// let batch = Config::from(spec).open()?.start(World::single())?.next().unwrap()?;
/// assert_eq!(batch.array("cls")?.shape(), [64]);
/// # Ok::<(), feedline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Spec {
    /// The version of these keys.
    pub version: u32,
    /// The seed.
    pub seed: u64,
    /// The rows of the global batch.
    pub batch: Option<usize>,
    /// The number of lanes.
    pub lanes: Option<usize>,
    /// The shuffle of the sources that have none of their own.
    pub shuffle: Option<Shuffle>,
    /// The ops of the sources that have none of their own.
    pub pp: Option<String>,
    /// Whether to warn of and skip the samples that fail to decode.
    pub skip_errors: bool,
    /// The documents that may wait in each lane's packer.
    pub pack_pool: Option<usize>,
    /// What becomes of a document that is longer than a row.
    pub pack_long: Option<PackLong>,
    /// How rows are filled.
    pub pack_mode: Option<PackMode>,
    /// What the sources' weights count.
    pub weigh: Option<Weigh>,
    /// The folder that keeps remote data. It changes no batch.
    pub cache: Option<PathBuf>,
    /// The most bytes in the cache.
    pub cache_size: Option<u64>,
    /// The sources. A source's order depends on its place here.
    #[serde(rename = "source")]
    pub sources: Vec<SourceSpec>,
    /// The fields to pack, each with the length of its rows.
    pub pack: BTreeMap<String, usize>,
    /// What changes at later steps.
    #[serde(rename = "phase")]
    pub phases: Vec<PhaseSpec>,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            version: VERSION,
            seed: 0,
            batch: None,
            lanes: None,
            shuffle: None,
            pp: None,
            skip_errors: false,
            pack_pool: None,
            pack_long: None,
            pack_mode: None,
            weigh: None,
            cache: None,
            cache_size: None,
            sources: Vec::new(),
            pack: BTreeMap::new(),
            phases: Vec::new(),
        }
    }
}

/// One source of a [`Spec`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SourceSpec {
    /// What its samples' keys start with. Only a source that is alone may have none.
    pub name: Option<String>,
    /// Its files, as paths, patterns or URLs. A URL's secrets are serialized with it.
    #[serde(rename = "path", deserialize_with = "one_or_many")]
    pub paths: Vec<PathBuf>,
    /// The name of its format, where the files do not say.
    pub format: Option<String>,
    /// The type of raw tokens, such as `uint16`, for the format `tokens`.
    pub dtype: Option<String>,
    /// The tokens in a sample, for the formats `tokens` and `megatron`. It is then a finished row.
    pub chunk: Option<u64>,
    /// The tokens that a chunk shares with the next.
    pub overlap: Option<u64>,
    /// The token after which a segment of a chunk ends.
    pub eos: Option<i64>,
    /// Its relative share of the samples that are kept.
    #[serde(default = "one")]
    pub weight: f64,
    /// The fields that a sample must have, or it is dropped.
    #[serde(default)]
    pub require: Vec<String>,
    /// The only fields to decode.
    pub fields: Option<Vec<String>>,
    /// Its ops.
    pub pp: Option<String>,
    /// The fields to pack, if its rows hold no other source's documents.
    pub pack: Option<BTreeMap<String, usize>>,
    /// Its shuffle.
    pub shuffle: Option<Shuffle>,
    /// The samples in a block of the `window` shuffle.
    pub block: Option<u64>,
    /// The split to read.
    pub split: Option<String>,
    /// The modulus of Criteo's categories.
    pub max_ind_range: Option<u64>,
}

impl SourceSpec {
    /// The source of these files, with no other setting.
    pub fn new(paths: Vec<PathBuf>) -> Self {
        Self {
            name: None,
            paths,
            format: None,
            dtype: None,
            chunk: None,
            overlap: None,
            eos: None,
            weight: one(),
            require: Vec::new(),
            fields: None,
            pp: None,
            pack: None,
            shuffle: None,
            block: None,
            split: None,
            max_ind_range: None,
        }
    }
}

/// Without the secrets of URLs.
impl fmt::Debug for SourceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&redact(&serde_json::to_string(self).unwrap_or_default()))
    }
}

fn one() -> f64 {
    1.0
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a path or a list of paths")]
    enum Paths {
        One(PathBuf),
        Many(Vec<PathBuf>),
    }
    Ok(match Paths::deserialize(deserializer)? {
        Paths::One(path) => vec![path],
        Paths::Many(paths) => paths,
    })
}

/// A setting that cannot be used.
pub(crate) struct Problem {
    /// The list of tables and the number of the one that has it, and its key.
    pub(crate) entry: Option<(&'static str, usize)>,
    pub(crate) key: String,
    pub(crate) message: String,
}

impl Spec {
    /// Whether a source has a weight at any step.
    pub(crate) fn uses(&self, source: &SourceSpec) -> bool {
        let is_named = |name: &String| self.phases.iter().any(|phase| phase.uses(name));
        source.weight > 0.0 || source.name.as_ref().is_some_and(is_named)
    }

    /// The packed fields and their lengths, which all rows have. Empty if nothing is packed.
    pub(crate) fn packed(&self) -> &BTreeMap<String, usize> {
        let mut own =
            self.sources.iter().filter_map(|it| it.pack.as_ref().filter(|_| self.uses(it)));
        if self.pack.is_empty() { own.next().unwrap_or(&self.pack) } else { &self.pack }
    }

    pub(crate) fn check(&self) -> feedline_core::Result<()> {
        let Some(Problem { key, message, .. }) = self.problem() else { return Ok(()) };
        let error = feedline_core::Error::new(message);
        Err(if key.is_empty() { error } else { error.context(key) })
    }

    /// The first setting that cannot be used, if there is one.
    pub(crate) fn problem(&self) -> Option<Problem> {
        const POSITIVE: &str = "it must be at least 1";
        const NO_PACK: &str = "there is no [pack] for this to set";
        let packs = !self.packed().is_empty();
        let weighs_nothing = self.weigh == Some(Weigh::Tokens)
            && !packs
            && self.sources.iter().any(|source| self.uses(source) && source.chunk.is_none());
        let version = format!("this feedline reads version {VERSION} of the pipeline file");
        let mut rules = vec![
            (None, "version".to_owned(), self.version != VERSION, &*version),
            (None, "batch".into(), self.batch == Some(0), POSITIVE),
            (None, "lanes".into(), self.lanes == Some(0), POSITIVE),
            (None, "pack_pool".into(), self.pack_pool.is_some() && !packs, NO_PACK),
            (None, "pack_pool".into(), self.pack_pool == Some(0), POSITIVE),
            (None, "pack_long".into(), self.pack_long.is_some() && !packs, NO_PACK),
            (None, "pack_mode".into(), self.pack_mode.is_some() && !packs, NO_PACK),
            (
                None,
                "weigh".into(),
                weighs_nothing,
                "only rows of tokens have any to count: add [pack]",
            ),
        ];
        rules.extend(
            self.pack.iter().map(|(name, &len)| (None, format!("pack.{name}"), len == 0, POSITIVE)),
        );
        for (number, source) in self.sources.iter().enumerate() {
            let is_nameless = source.name.as_ref().map_or(self.sources.len() > 1, String::is_empty);
            let is_taken = self.sources[..number].iter().any(|other| other.name == source.name);
            let has_no_path = source.paths.is_empty() || source.paths.contains(&PathBuf::new());
            let has_fields =
                source.fields.is_some() && packs && source.pp.is_none() && self.pp.is_none();
            let pack = source.pack.as_ref().filter(|_| self.uses(source));
            let own = [
                ("name", is_nameless || is_taken, "each source needs a name of its own"),
                (
                    "weight",
                    !(0.0..f64::INFINITY).contains(&source.weight),
                    "a weight must be 0 or more",
                ),
                ("path", has_no_path, "the path is empty"),
                ("fields", has_fields, "with [pack], only the packed fields are decoded"),
                ("pack", pack.is_some_and(BTreeMap::is_empty), "it names no field"),
                ("pack", pack.is_some_and(|it| it.values().any(|&len| len == 0)), POSITIVE),
                (
                    "pack",
                    pack.is_some() && source.chunk.is_some(),
                    "a chunk is a finished row, and is not packed",
                ),
                (
                    "pack",
                    pack.is_some_and(|it| it != self.packed()),
                    "all rows must have the same fields and lengths",
                ),
                ("block", source.block == Some(0), POSITIVE),
            ];
            rules.extend(
                own.map(|(key, is_broken, message)| (Some(number), key.into(), is_broken, message)),
            );
            let chunks = self.chunks_problem(number);
            rules.extend(chunks.map(|(key, message)| (Some(number), key.into(), true, message)));
        }
        let is_empty = self.sources.iter().all(|source| source.weight == 0.0);
        rules.push((None, String::new(), is_empty, "there is no [[source]] with a weight above 0"));
        if let Some((source, key, _, message)) = rules.into_iter().find(|rule| rule.2) {
            let entry = source.map(|number| ("source", number));
            return Some(Problem { entry, key, message: message.into() });
        }
        let names: Vec<&str> = self.sources.iter().filter_map(|it| it.name.as_deref()).collect();
        self.phases.iter().enumerate().find_map(|(number, phase)| {
            let (key, message) = phase.problem(&names)?;
            Some(Problem { entry: Some(("phase", number)), key: key.into(), message })
        })
    }
}
