#![allow(dead_code)]

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use feedline_core::Result;
use feedline_formats::{Sample, Shards};
use feedline_loader::{Pipeline, Source, World, set_warning_handler};

pub(crate) fn archive(members: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, data) in members {
        let mut header = tar::Header::new_ustar();
        header.set_size(data.as_ref().len() as u64);
        archive.append_data(&mut header, name.as_ref(), data.as_ref()).unwrap();
    }
    archive.into_inner().unwrap()
}

/// Samples `first..first + count`, each with its number as text.
pub(crate) fn numbered(first: usize, count: usize) -> Vec<u8> {
    archive(
        &(first..first + count)
            .map(|n| (format!("{n:04}.txt"), format!("{n:04}")))
            .collect::<Vec<_>>(),
    )
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub(crate) fn text(sample: &Sample) -> String {
    let fields =
        sample.fields().map(|(name, data)| format!("{name}={}", String::from_utf8_lossy(data)));
    fields.collect::<Vec<_>>().join(" ")
}

/// Each sample in storage order, as `key field=data ...`.
pub(crate) fn contents(set: impl Source<Sample = Sample>) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for batch in Pipeline::new(set).batch(7).keys().eval().start(World::single())? {
        let batch = batch?;
        lines.extend(
            batch.keys().zip(batch.iter()).map(|(key, sample)| format!("{key} {}", text(sample))),
        );
    }
    Ok(lines)
}

pub(crate) fn read(name: impl AsRef<Path>) -> Result<Vec<String>> {
    contents(Shards::new([name]).open()?)
}

/// The warnings of all tests since the first call that hold `words`.
pub(crate) fn warnings(words: &str) -> Vec<String> {
    static ALL: Mutex<Vec<String>> = Mutex::new(Vec::new());
    set_warning_handler(|warning| ALL.lock().unwrap().push(warning.into()));
    ALL.lock().unwrap().iter().filter(|warning| warning.contains(words)).cloned().collect()
}
