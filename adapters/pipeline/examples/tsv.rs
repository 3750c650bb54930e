//! A format and an op, added from outside feedline.
//!
//! The format says where each record lies and what its fields are. Patterns, stores, gzip, indexes,
//! checksums, shuffles and resuming come from `FileSet`.

use std::fs;
use std::io::BufRead;

use feedline::formats::{Fields, Format, Scanner};
use feedline::{Config, Error, Example, Registry, Result, SampleRng, Value, World};

/// Lines of a class number, a tab and a text.
#[derive(Debug)]
struct Tsv;

impl Format for Tsv {
    fn name(&self) -> &str {
        "tsv"
    }

    fn endings(&self) -> &[&str] {
        &[".tsv", ".tsv.gz"]
    }

    fn scan(&self, file: &mut Scanner<'_>) -> Result<()> {
        let mut start = 0;
        for line in file.stream()?.split(b'\n') {
            let line = line.map_err(Error::other)?;
            let text = line.strip_suffix(b"\r").unwrap_or(&line);
            if !text.is_empty() {
                file.record(start..start + text.len() as u64);
            }
            start += line.len() as u64 + 1;
        }
        Ok(())
    }

    fn fields(&self, record: &[u8], fields: &mut Fields<'_>) -> Result<()> {
        let tab = record.iter().position(|&byte| byte == b'\t');
        let tab = tab.ok_or_else(|| Error::new("the line has no tab"))?;
        fields.add("cls", 0..tab);
        fields.add("txt", tab + 1..record.len());
        Ok(())
    }
}

/// Puts the field `txt` in capitals.
fn shout(example: &mut Example, _: &mut SampleRng) -> Result<()> {
    let Some(Value::Text(text)) = example.get("txt") else {
        return Err(Error::new("the sample has no text"));
    };
    example.set("txt", text.to_uppercase());
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    for part in 0..3 {
        let lines: String = (0..20).map(|n| format!("{n}\tline {n} of part {part}\n")).collect();
        fs::write(folder.path().join(format!("part-{part}.tsv")), lines)?;
    }

    let registry = Registry::default().format(|_| Ok(Tsv)).op("shout", |_| Ok(shout));
    let config = Config::new([folder.path()])?.registry(registry).pp("shout").batch(4);
    config.index(false)?;
    let batches = config.open()?.keys().epochs(1);

    let mut loader = batches.start(World::single())?;
    loader.next().transpose()?;
    let mut resumed = batches.resume(loader.state()).start(World::single())?;
    let (batch, again) = (loader.next().transpose()?, resumed.next().transpose()?);
    let (batch, again) = batch.zip(again).ok_or("the run ended early")?;
    assert!(batch.keys().eq(again.keys()));
    println!("{:?}\n{:?}", batch.keys().collect::<Vec<_>>(), batch.get("txt"));
    Ok(())
}
