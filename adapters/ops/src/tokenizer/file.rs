//! Reads a `tokenizer.json`.

use std::thread;

use feedline_core::{Error, Result};
use feedline_loader::catch_parser_panic;
use serde_json::{Map, Value};

use crate::decode;

/// The crate sizes its tables by the largest id, so a damaged one could exhaust the memory.
const MAX_ID: u64 = (1 << 24) - 1;

/// The parts of the file that change a text's ids after they are found, or that only decode them.
const IGNORED: [&str; 4] = ["truncation", "padding", "post_processor", "decoder"];

const CURE: &str = "give the tokenizer.json that Hugging Face's `tokenizers` or `transformers` saves, \
    and fetch it again if it is damaged";

/// The tokenizer in `bytes`, which neither truncates, pads, adds tokens nor drops merges.
pub(super) fn parse(bytes: &[u8]) -> Result<tokenizers::Tokenizer> {
    let parse = || {
        let mut json = Value::Object(deterministic(decode::text(bytes)?)?);
        tk_convert::canonicalize_value(&mut json).map_err(Error::other)?;
        let text = json.to_string();
        // Freeing a whole vocabulary takes a tenth of the time to load it.
        thread::scope(|scope| {
            let _ = thread::Builder::new().spawn_scoped(scope, move || drop(json));
            tokenizers::from_json(&text).map_err(Error::other)
        })
    };
    // The crate panics on a damaged character map of SentencePiece's.
    catch_parser_panic(parse).flatten().map_err(|error| error.cure(CURE))
}

fn deterministic(text: &str) -> Result<Map<String, Value>> {
    let mut json: Map<String, Value> =
        serde_json::from_str(text).map_err(|error| Error::at("not a JSON object", error))?;
    json.retain(|key, _| !IGNORED.contains(&key.as_str()));
    let model = json.get_mut("model").and_then(Value::as_object_mut);
    let model = model.ok_or_else(|| Error::new("not a tokenizer, since it has no \"model\""))?;
    model.remove("dropout");
    let mut vocabulary = model.get("vocab").and_then(Value::as_object).into_iter().flatten();
    match vocabulary.find(|(_, id)| id.as_u64() > Some(MAX_ID)) {
        Some((token, id)) => {
            Err(Error::new(format!("the token {token:?} has the id {id}, which is over {MAX_ID}")))
        }
        None => Ok(json),
    }
}
