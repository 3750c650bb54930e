//! One line of Energon's log or of the plain log.

use alloc::format;
use alloc::vec::Vec;

use serde::de::DeserializeOwned;

use super::energon::Config;
use super::json::Json;
use super::native::{check_version, from_words, too_many_samples};
use super::{Batch, EnergonLoader, Event, Header, Key, KeyList, MAX_STEP_SAMPLES, Origin};
use crate::{Error, Result};

/// The text of each member that matters. Which ones must be there is known only at the end.
#[derive(Default)]
pub(super) struct Line<'a> {
    t: &'a str,
    r: &'a str,
    w: &'a str,
    id: &'a str,
    worker_id: &'a str,
    worker_idx: &'a str,
    global_idx: &'a str,
    count: &'a str,
    key: &'a str,
    config: &'a str,
    feedline: &'a str,
    feedline_version: &'a str,
    feedline_details: &'a str,
    feedline_ids: &'a str,
    rank: &'a str,
    step: &'a str,
    epoch: &'a str,
    piece_offsets: &'a str,
    has_keys: bool,
}

impl<'a> Line<'a> {
    /// Reads `bytes` as a JSON object, and replaces `keys` with its keys.
    pub(super) fn parse(bytes: &'a [u8], keys: &mut KeyList) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|_| Error::new("the line is not UTF-8 text"))?;
        let (mut json, mut line) = (Json::new(text), Self::default());
        keys.clear();
        json.each(b"{}", |json| {
            let member = match &*json.name()? {
                "keys" => {
                    line.has_keys = true;
                    keys.clear();
                    return read_keys(json, keys, 2);
                }
                "t" => &mut line.t,
                "r" => &mut line.r,
                "w" => &mut line.w,
                "id" => &mut line.id,
                "worker_id" => &mut line.worker_id,
                "worker_idx" => &mut line.worker_idx,
                "global_idx" => &mut line.global_idx,
                "count" => &mut line.count,
                "key" => &mut line.key,
                "config" => &mut line.config,
                "feedline" => &mut line.feedline,
                "feedline_version" => &mut line.feedline_version,
                "feedline_details" => &mut line.feedline_details,
                "feedline_ids" => &mut line.feedline_ids,
                "rank" => &mut line.rank,
                "step" => &mut line.step,
                "epoch" => &mut line.epoch,
                "piece_offsets" => &mut line.piece_offsets,
                _ => &mut "",
            };
            *member = json.skip()?;
            Ok(())
        })?;
        if json.peek().is_some() { Err(json.expected("the end of the line")) } else { Ok(line) }
    }

    /// Whether it has all that a line of the plain log needs.
    pub(super) fn is_plain(&self) -> bool {
        self.has_keys && !self.step.is_empty()
    }

    /// A plain log may have a `t` of its own, for the time.
    pub(super) fn is_energon(&self) -> bool {
        self.t.starts_with('"') && !self.r.is_empty() && self.step.is_empty()
    }

    /// The line's event, if it has one. `in_run` is whether feedline began this log.
    pub(super) fn event<'k>(
        &self,
        keys: &'k mut KeyList,
        in_run: bool,
    ) -> Result<Option<Event<'k>>> {
        if !self.is_energon() {
            return self.plain(keys).map(Some);
        }
        let (origin, step) = match self.t.trim_matches('"') {
            "SavableLoader.__init__" | "BasicDataLoader.__init__" => return self.start().map(Some),
            "SavableDataLoader.yield" | "BasicDataLoader.yield" => {
                let step = required("global_idx", self.global_idx)?;
                if in_run && !self.feedline_ids.is_empty() {
                    from_words(&typed::<Vec<u64>>("feedline_ids", self.feedline_ids)?, keys)?;
                    (Origin::Feedline, step)
                } else {
                    let loader = required("id", self.id)?;
                    let worker = number("worker_id", self.worker_id)?.unwrap_or(0);
                    let worker_step = number("worker_idx", self.worker_idx)?.unwrap_or(0);
                    (Origin::Energon { loader, worker, worker_step }, step)
                }
            }
            "WebdatasetSampleLoaderDataset._slices_iter.yield"
            | "WebdatasetSampleLoaderDataset._shards_iter.yield" => {
                keys.clear();
                read_keys(&mut Json::new(self.key), keys, 0).map_err(|e| e.context("`key`"))?;
                let worker = number("w", self.w)?.unwrap_or(0);
                (Origin::Disk { worker }, required("count", self.count)?.saturating_sub(1))
            }
            _ => return Ok(None),
        };
        Ok(Some(Event::Batch(Batch { origin, rank: rank("r", self.r)?, step, keys })))
    }

    fn plain<'k>(&self, keys: &'k mut KeyList) -> Result<Event<'k>> {
        if !self.has_keys {
            return Err(Error::new("the line has no `keys`"));
        }
        if !self.piece_offsets.is_empty() {
            keep_first_pieces(keys, &typed::<Vec<Vec<u64>>>("piece_offsets", self.piece_offsets)?)?;
        }
        let origin = Origin::Plain { epoch: number("epoch", whole_part(self.epoch))? };
        let (rank, step) = (rank("rank", self.rank)?, required("step", self.step)?);
        Ok(Event::Batch(Batch { origin, rank, step, keys }))
    }

    fn start(&self) -> Result<Event<'static>> {
        if !(self.feedline.is_empty() && self.feedline_version.is_empty()) {
            check_version(required("feedline_version", self.feedline_version)?)?;
            let mut run: Header = typed("feedline", self.feedline)?;
            if !self.feedline_details.is_empty() {
                run.details = typed("feedline_details", self.feedline_details)?;
            }
            return Ok(Event::Header(run));
        }
        let (id, rank) = (required("id", self.id)?, rank("r", self.r)?);
        let mut loader = EnergonLoader { id, rank, ..EnergonLoader::default() };
        // A user's own dataset may describe itself in any way. Its batches still count.
        if let Ok(config) = serde_json::from_str::<Config>(self.config) {
            config.describe(&mut loader);
        }
        Ok(Event::Loader(loader))
    }
}

/// Leaves in `keys` the documents that start in these rows, so that each counts once.
fn keep_first_pieces(keys: &mut KeyList, offsets: &[Vec<u64>]) -> Result<()> {
    if offsets.iter().map(Vec::len).sum::<usize>() != keys.len() {
        return Err(Error::new("`piece_offsets` does not have a number for each key"));
    }
    let all = core::mem::take(keys);
    for (key, &offset) in all.iter().zip(offsets.iter().flatten()) {
        if let (Key::Text(key), 0) = (key, offset) {
            keys.push(key);
        }
    }
    Ok(())
}

/// Reads a key, or lists of them `depth` deep: a packed row is a list, and padding is `null`.
fn read_keys(json: &mut Json<'_>, keys: &mut KeyList, depth: u8) -> Result<()> {
    if depth > 0 && json.peek() == Some(b'[') {
        return json.each(b"[]", |json| match json.peek() {
            Some(b'[') => read_keys(json, keys, depth - 1),
            _ => read_key(json, keys),
        });
    }
    read_key(json, keys)
}

#[inline(always)]
fn read_key(json: &mut Json<'_>, keys: &mut KeyList) -> Result<()> {
    if json.peek() == Some(b'"') {
        keys.push(&json.string()?);
    } else if let Some(digits) = json.integer() {
        keys.push(digits);
    } else if !json.word("null") {
        return Err(json.expected("a key, which is a string or an integer,"));
    }
    if keys.len() > MAX_STEP_SAMPLES { Err(too_many_samples()) } else { Ok(()) }
}

fn typed<T: DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::new(format!("`{name}`: {error}")))
}

/// Quotes are allowed, since a rank often comes straight from the environment.
fn number(name: &str, text: &str) -> Result<Option<u64>> {
    if matches!(text, "" | "null") {
        return Ok(None);
    }
    let number = text.trim_matches('"').parse().ok().filter(|number| number >> 63 == 0u64);
    let wrong =
        || Error::new(format!("`{name}` is {text:.40}, not a whole number from 0 to 2^63 - 1"));
    number.map(Some).ok_or_else(wrong)
}

/// Hugging Face's Trainer counts epochs in fractions.
fn whole_part(text: &str) -> &str {
    let is_fraction = |(_, rest): &(&str, &str)| rest.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once('.').filter(is_fraction).map_or(text, |(whole, _)| whole)
}

fn required(name: &str, text: &str) -> Result<u64> {
    number(name, text)?.ok_or_else(|| Error::new(format!("the line has no `{name}`")))
}

fn rank(name: &str, text: &str) -> Result<u32> {
    let rank = number(name, text)?.unwrap_or(0);
    rank.try_into().map_err(|_| Error::new(format!("`{name}` is {rank}, too large for a rank")))
}
