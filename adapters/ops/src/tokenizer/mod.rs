//! A Hugging Face tokenizer that sources and threads share.

mod file;
mod pieces;

use std::sync::{Arc, Mutex, PoisonError, Weak};

use feedline_core::{Error, Fingerprint, Result};
use feedline_loader::{Array, DType};
use feedline_storage::{Location, PerProcess};
use tokenizers::{EncodeOptions, Token};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// A longer text is encoded twice, first to count its ids, so that they are never held twice.
const MAX_BUFFERED_BYTES: usize = 16 << 20;

/// The tokenizers that are in use. Only opening takes this lock.
static OPEN: PerProcess<Mutex<Vec<Weak<Tokenizer>>>> = PerProcess::new(Mutex::default);

/// Encodes on the calling thread. The crate keeps each thread's buffers in a lock-free pool.
pub(crate) struct Tokenizer {
    encoder: tokenizers::Tokenizer,
    content_hash: u64,
}

impl Tokenizer {
    /// The tokenizer in `file`. Files with the same contents give the same one.
    pub(crate) fn open(file: &Location) -> Result<Arc<Self>> {
        let bytes = file.read(MAX_FILE_BYTES).map_err(|error| match file.is_remote() {
            true => error,
            false => {
                error.cure("name a tokenizer.json; a path in a pipeline file is relative to that file, and any other to the working directory")
            }
        })?;
        let content_hash = Fingerprint::new().bytes(&bytes).finish();
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|tokenizer| tokenizer.strong_count() > 0);
        let same = open.iter().filter_map(Weak::upgrade).find(|it| it.content_hash == content_hash);
        if let Some(tokenizer) = same {
            return Ok(tokenizer);
        }
        let encoder = file::parse(&bytes).map_err(|error| error.context(file))?;
        let tokenizer = Arc::new(Self { encoder, content_hash });
        open.push(Arc::downgrade(&tokenizer));
        Ok(tokenizer)
    }

    /// A stable hash of the file's bytes.
    pub(crate) fn content_hash(&self) -> u64 {
        self.content_hash
    }

    pub(crate) fn has_id(&self, id: i32) -> bool {
        self.encoder.id_to_token(id.cast_unsigned()).is_some()
    }

    /// The ids of `text` between `bos` and `eos`, as a list of `i32`.
    pub(crate) fn encode(&self, text: &str, bos: Option<i32>, eos: Option<i32>) -> Result<Array> {
        let encode = |text: &str| self.encode_whole(text);
        if text.len() > MAX_BUFFERED_BYTES {
            let (mut count, mut at) = (0, 0);
            pieces::for_each(text, encode, |piece| count += piece.len())?;
            let mut array = framed(bos, count, eos)?;
            let out = &mut array.values_mut()?[usize::from(bos.is_some())..];
            pieces::for_each(text, encode, |piece| {
                copy(piece, &mut out[at..]);
                at += piece.len();
            })?;
            return Ok(array);
        }
        let mut ids = Vec::new();
        match text.len() <= pieces::PIECE_BYTES {
            true => ids = encode(text)?,
            false => pieces::for_each(text, encode, |piece| ids.extend_from_slice(piece))?,
        }
        let mut array = framed(bos, ids.len(), eos)?;
        copy(&ids, &mut array.values_mut()?[usize::from(bos.is_some())..]);
        Ok(array)
    }

    fn encode_whole(&self, text: &str) -> Result<Vec<Token>> {
        let mut ids = Vec::with_capacity(text.len() / 2);
        let options = EncodeOptions::no_specials();
        self.encoder.encode_into(text, &options, &mut ids).map_err(Error::other)?;
        Ok(ids)
    }
}

/// A list of `bos`, room for `count` ids, and `eos`.
fn framed(bos: Option<i32>, count: usize, eos: Option<i32>) -> Result<Array> {
    let (bos, eos) = (bos.as_slice(), eos.as_slice());
    let mut array = Array::zeros(DType::I32, &[bos.len() + count + eos.len()]);
    let ids = array.values_mut()?;
    ids[..bos.len()].copy_from_slice(bos);
    ids[bos.len() + count..].copy_from_slice(eos);
    Ok(array)
}

/// Every id fits, since a file with a larger one is refused.
fn copy(ids: &[Token], out: &mut [i32]) {
    out.iter_mut().zip(ids).for_each(|(out, id)| *out = id.id().cast_signed());
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tokenizers/wordpiece.json");

    #[test]
    fn files_with_the_same_contents_are_loaded_once() {
        let copy = tempfile::NamedTempFile::new().unwrap();
        std::fs::copy(FILE, &copy).unwrap();
        let first = Tokenizer::open(&Location::new(FILE).unwrap()).unwrap();
        let second = Tokenizer::open(&Location::new(&copy).unwrap()).unwrap();
        assert!(Arc::ptr_eq(&first, &second));
    }
}
