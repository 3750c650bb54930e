//! `tokenize`: text to the ids of a Hugging Face tokenizer.

use std::sync::Arc;

use feedline_core::{Error, Fingerprint, Result, SampleRng};
use feedline_loader::{DType, Example, Value, warn};
use feedline_storage::Location;

use crate::args::{Args, FromLiteral, expected};
use crate::call::{Call, Literal};
use crate::keys::{missing, null, require};
use crate::op::{Access, Op};
use crate::tokenizer::Tokenizer;

/// The parameters of big_vision's `tokenize` that this one does not share.
const BIG_VISION_PARAMETERS: [&str; 6] =
    ["add_bos", "lower", "max_len", "model", "pad_value", "sample_if_multi"];

const USAGE: &str = "give a Hugging Face tokenizer and ids, as in \
    tokenize(\"tokenizer.json\", eos=1); [pack] sets the rows' length, and lower is an op";

/// The id of a token.
#[derive(Clone, Copy)]
struct Id(i32);

impl FromLiteral for Id {
    fn from_literal(literal: &Literal) -> Result<Self> {
        match i64::from_literal(literal).map(i32::try_from) {
            Ok(Ok(id)) if id >= 0 => Ok(Self(id)),
            _ => expected("a token's id", literal).map_err(|error| error.cure(USAGE)),
        }
    }
}

struct Tokenize {
    tokenizer: Arc<Tokenizer>,
    /// The first of these fields that a sample has is its text.
    inputs: Vec<String>,
    output: String,
    bos: Option<i32>,
    eos: Option<i32>,
}

/// `tokenize("gpt2/tokenizer.json", eos=50256)`.
pub(crate) fn tokenize(call: &Call) -> Result<impl Op + use<>> {
    refuse_big_vision_arguments(call)?;
    let args = Args::with_named(call, &["path"], &["bos", "eos", "key", "inkey", "outkey"])?;
    let inputs = match (args.optional("key")?, args.optional("inkey")?) {
        (Some(_), Some(_)) => return Err(Error::new("key and inkey both name its input")),
        (Some(name), None) | (None, Some(name)) => vec![name],
        (None, None) => vec!["text".into(), "txt".into()],
    };
    let output = args.or("outkey", "tokens".to_owned())?;
    let id = |name| args.optional(name).map(|id| id.map(|Id(id)| id));
    let (bos, eos) = (id("bos")?, id("eos")?);
    let path = args.optional::<String>("path")?.filter(|path| !path.is_empty());
    let path = path.ok_or_else(|| Error::new("it names no tokenizer").cure(USAGE))?;
    let file = Location::new(path)?;
    let tokenizer = Tokenizer::open(&file)?;
    // It is no error, since a model may have more ids than its tokenizer.
    for id in bos.into_iter().chain(eos).filter(|&id| !tokenizer.has_id(id)) {
        warn(format_args!("pp: tokenize adds the id {id}, which {file} does not have"));
    }
    Ok(Tokenize { tokenizer, inputs, output, bos, eos })
}

fn refuse_big_vision_arguments(call: &Call) -> Result<()> {
    let by_place = matches!(call.arguments.first(), Some(Literal::Int(_))).then_some("max_len");
    let mut names = call.keywords.iter().map(|keyword| keyword.0.as_str());
    match by_place.or_else(|| names.find(|name| BIG_VISION_PARAMETERS.contains(name))) {
        Some(name) => {
            Err(Error::new(format!("big_vision's argument {name} is absent from feedline"))
                .cure(USAGE))
        }
        None => Ok(()),
    }
}

fn as_text<'a>(name: &str, value: &'a Value) -> Result<&'a str> {
    match value {
        Value::Text(text) => Ok(text),
        Value::Array(bytes) if bytes.dtype() == DType::U8 && bytes.shape().len() == 1 => {
            str::from_utf8(bytes.bytes()).map_err(|error| Error::at("not UTF-8 text", error))
        }
        Value::Null => Err(null(name)),
        _ => Err(Error::new("it holds numbers, not text")),
    }
}

impl Op for Tokenize {
    fn apply(&self, example: &mut Example, _rng: &mut SampleRng) -> Result<()> {
        let found = self.inputs.iter().find_map(|name| Some((name, example.get(name)?)));
        let Some((name, value)) = found else {
            // The cure is part of the message, so that a caller's own cure does not replace it.
            let (absent, cure) = (missing(example, &self.inputs[0]), require(&self.inputs[0]));
            return Err(Error::new(format!("{absent}\n  name the text with key=, or, {cure}")));
        };
        let tokens = as_text(name, value)
            .and_then(|text| self.tokenizer.encode(text, self.bos, self.eos))
            .map_err(|error| error.context(format!("field {name}")))?;
        example.set(&self.output, tokens);
        Ok(())
    }

    fn access(&self) -> Access {
        Access::fields(&self.inputs, &[&self.output])
    }

    fn pinned(&self) -> Option<u64> {
        let mut hash = Fingerprint::new().word(self.tokenizer.content_hash());
        for id in [self.bos, self.eos] {
            hash = hash.word(id.map_or(u64::MAX, |id| id as u64));
        }
        let hash = hash.bytes(self.inputs[0].as_bytes()).bytes(self.output.as_bytes());
        Some(hash.finish())
    }
}
