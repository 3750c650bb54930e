//! `features.json`, as a flat list of features.
//!
//! A feature is a protocol buffer as JSON: `{"tensor": {…}}`. In older releases of TFDS it was
//! `{"type": "module.Tensor", "content": {…}}`, whose content may be either form.

use feedline_core::{Error, Result};
use feedline_loader::DType;
use serde_json::Value as Json;

use crate::record_values::dtype_named;

/// A feature may hold another as a JSON string, so the JSON parser's limit does not bound the depth.
const MAX_DEPTH: usize = 64;

/// The length of each dimension, where it is the same in all samples.
pub(super) type Shape = Vec<Option<usize>>;

/// How a tensor's values are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Encoding {
    /// As a list of integers or of floats.
    None,
    /// As one string of their bytes.
    Bytes,
    Zlib,
}

#[derive(Debug)]
pub(super) struct Tensor {
    pub(super) dtype: DType,
    pub(super) shape: Shape,
    pub(super) encoding: Encoding,
}

#[derive(Debug)]
pub(super) enum Kind {
    Tensor(Tensor),
    Text,
    /// A tensor of strings, which may be binary.
    Strings(Shape),
    /// The bytes of an image's or a sound's file.
    File,
    /// A feature that cannot be read, and why.
    Unsupported(String),
}

/// A feature that holds no other.
#[derive(Debug)]
pub(super) struct Leaf {
    pub(super) name: String,
    pub(super) kind: Kind,
    /// The lengths of the `Sequence`s around it, from the outermost.
    pub(super) sequences: Shape,
    pub(super) is_optional: bool,
}

/// The features of a dataset.
#[derive(Debug)]
pub(crate) struct Schema {
    pub(super) leaves: Vec<Leaf>,
}

impl Schema {
    pub(crate) fn new(features: &Json) -> Result<Self> {
        let mut schema = Self { leaves: Vec::new() };
        schema.add("", &[], features, 0)?;
        if schema.leaves.iter().any(|leaf| leaf.name.is_empty()) {
            return Err(Error::new("it does not describe a dictionary of features"));
        }
        Ok(schema)
    }

    fn push(&mut self, name: &str, sequences: &[Option<usize>], kind: Kind, is_optional: bool) {
        self.leaves.push(Leaf {
            name: name.into(),
            kind,
            sequences: sequences.into(),
            is_optional,
        });
    }

    fn add(
        &mut self,
        name: &str,
        outer: &[Option<usize>],
        json: &Json,
        depth: usize,
    ) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Error::new(format!("the features are nested over {MAX_DEPTH} deep")));
        }
        let Connector { class, content, is_proto } = Connector::new(json);
        let parsed: Option<Json> = content.as_str().and_then(|it| serde_json::from_str(it).ok());
        let content = parsed.as_ref().unwrap_or(content);
        let child = |key: &str| if name.is_empty() { key.into() } else { format!("{name}/{key}") };
        let within = |length: Option<usize>| [outer, &[length]].concat();
        let is_set = |camel: &str, snake: &str| content[camel] == true || content[snake] == true;
        let is_variable = class == "TranslationVariableLanguages"
            || is_set("variableLanguagesPerExample", "variable_languages_per_example");
        let plain = |dtype, shape| Kind::Tensor(Tensor { dtype, shape, encoding: Encoding::None });
        let kind = match class {
            "FeaturesDict" => {
                let features = if is_proto { &content["features"] } else { content };
                for (key, feature) in features.as_object().into_iter().flatten() {
                    self.add(&child(key), outer, feature, depth + 1)?;
                }
                return Ok(());
            }
            "Sequence" | "Dataset" => {
                let outer = within(side(&content["length"]));
                return self.add(name, &outer, &content["feature"], depth + 1);
            }
            _ if is_variable => {
                for key in ["language", "translation"] {
                    self.push(&child(key), &within(None), Kind::Text, false);
                }
                return Ok(());
            }
            "Translation" => {
                for key in content["languages"].as_array().into_iter().flatten() {
                    self.push(&child(key.as_str().unwrap_or_default()), outer, Kind::Text, false);
                }
                return Ok(());
            }
            "Video" => {
                self.push(name, &within(None), Kind::File, false);
                return Ok(());
            }
            "Image" | "LabeledImage" => Kind::File,
            "Audio" if is_set("lazyDecode", "lazy_decode") => Kind::File,
            "Tensor" | "Scalar" | "Audio" => tensor(content),
            "ClassLabel" => plain(DType::I64, Vec::new()),
            "BBoxFeature" | "BoundingBox" => plain(DType::F32, vec![Some(4)]),
            // The deprecated encoders stored tokens.
            "Text" if content["use_encoder"] == true => plain(DType::I64, vec![None]),
            "Text" => Kind::Text,
            other => Kind::Unsupported(format!("its class {other:?} is not one of TFDS's own")),
        };
        self.push(name, outer, kind, content["optional"] == true);
        Ok(())
    }
}

/// One feature, in either form.
struct Connector<'a> {
    class: &'a str,
    /// Its settings, which may be JSON within a string.
    content: &'a Json,
    is_proto: bool,
}

impl<'a> Connector<'a> {
    fn new(json: &'a Json) -> Self {
        const CLASSES: [(&str, &str); 10] = [
            ("featuresDict", "FeaturesDict"),
            ("sequence", "Sequence"),
            ("tensor", "Tensor"),
            ("classLabel", "ClassLabel"),
            ("image", "Image"),
            ("video", "Video"),
            ("audio", "Audio"),
            ("boundingBox", "BoundingBox"),
            ("text", "Text"),
            ("translation", "Translation"),
        ];
        let class = |key: &str| json[key].as_str()?.rsplit('.').next();
        if let Some(message) = class("proto_cls") {
            let class = message.strip_suffix("Feature").unwrap_or(message);
            return Self { class, content: &json["content"], is_proto: true };
        }
        if let Some(class) = class("type") {
            return Self { class, content: &json["content"], is_proto: false };
        }
        match CLASSES.iter().find_map(|(key, class)| Some((class, json.get(key)?))) {
            Some((class, content)) => Self { class, content, is_proto: true },
            None => Self {
                class: class("pythonClassName").unwrap_or_default(),
                content: &json["jsonFeature"]["json"],
                is_proto: false,
            },
        }
    }
}

/// A count, which a protocol buffer's JSON has in a string.
pub(super) fn count(json: &Json) -> Option<u64> {
    json.as_u64().or_else(|| json.as_str()?.parse().ok())
}

/// The length of a dimension. One that varies is -1 or null.
fn side(json: &Json) -> Option<usize> {
    count(json)?.try_into().ok()
}

fn tensor(content: &Json) -> Kind {
    let sides = content["shape"].as_array().or(content["shape"]["dimensions"].as_array());
    let shape: Shape = sides.into_iter().flatten().map(side).collect();
    if shape.len() > MAX_DEPTH {
        return Kind::Unsupported(format!("it has over {MAX_DEPTH} dimensions"));
    }
    let encoding = match &*content["encoding"].as_str().unwrap_or("none").to_lowercase() {
        "none" | "" => Encoding::None,
        "bytes" => Encoding::Bytes,
        "zlib" => Encoding::Zlib,
        other => return Kind::Unsupported(format!("its encoding {other:?} is not supported")),
    };
    let name = content["dtype"].as_str().unwrap_or_default();
    match dtype_named(name) {
        Some(dtype) => Kind::Tensor(Tensor { dtype, shape, encoding }),
        None if matches!(name, "string" | "str" | "object") => Kind::Strings(shape),
        None => Kind::Unsupported(format!("its type {name:?} is not supported")),
    }
}
