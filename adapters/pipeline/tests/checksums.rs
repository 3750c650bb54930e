//! What an index's checksums notice, in each format.

use std::fs;
use std::io::Write;
use std::path::Path;

use feedline::{Arrays, Batches, Config, Result, SampleRng, Shuffle, World};

const LABEL_OF_SAMPLE_0: usize = 512;

fn archive() -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for number in 0..40 {
        let mut header = tar::Header::new_ustar();
        header.set_size(1);
        archive.append_data(&mut header, format!("{number}.cls"), &b"2"[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

/// With no compression, so that its size does not depend on the labels.
fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The name of a file of 40 samples, and its bytes with the label of sample `changed` altered.
fn files(changed: Option<usize>) -> [(&'static str, Vec<u8>); 3] {
    let (mut tar, mut clicks) = (archive(), vec![0; 40 * 160]);
    if let Some(sample) = changed {
        tar[LABEL_OF_SAMPLE_0 + sample * 1024] ^= 1;
        clicks[sample * 160] ^= 1;
    }
    [("s.tar.gz", gzip(&tar)), ("s.tar", tar), ("s.bin", clicks)]
}

fn config(path: &Path) -> Config {
    Config::new([path]).unwrap().batch(4).lanes(1).shuffle(Shuffle::None)
}

fn epoch(path: &Path) -> Result<Batches<Arrays>> {
    Ok(config(path).open()?.epochs(1))
}

fn data(batches: Result<Batches<Arrays>>) -> Result<Vec<Arrays>> {
    batches?.start(World::single())?.map(|batch| Ok(batch?.into_data())).collect()
}

#[test]
fn a_flipped_bit_is_an_error_that_names_the_file_before_its_batch() {
    let mut rng = SampleRng::keyed(feedline::Fingerprint::new());
    for sample in [0, 39].into_iter().chain((0..6).map(|_| rng.below(40) as usize)) {
        for ((name, sound), (_, damaged)) in files(None).into_iter().zip(files(Some(sample))) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join(name);
            fs::write(&path, sound).unwrap();
            config(&path).index(false).unwrap();
            fs::write(&path, damaged).unwrap();

            let error = data(epoch(&path)).unwrap_err().to_string();
            assert!(error.contains(name) && error.contains("feedline index"), "{error}");
            let loader = epoch(&path).and_then(|batches| batches.start(World::single()));
            let delivered = loader.map_or(0, |loader| loader.take_while(Result::is_ok).count());
            assert!(delivered <= sample / 4, "{name}: {delivered} batches, sample {sample}");
        }
    }
}

#[test]
fn a_rewritten_label_refuses_a_resume_and_indexing_alone_does_not() {
    for ((name, sound), (_, rewritten)) in files(None).into_iter().zip(files(Some(13))) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        fs::write(&path, sound).unwrap();
        let whole = data(epoch(&path)).unwrap();

        let mut running = epoch(&path).unwrap().prefetch(1).start(World::single()).unwrap();
        running.next().unwrap().unwrap();
        let before_index = running.state();
        config(&path).index(false).unwrap();
        assert_eq!(running.map(|it| it.unwrap().into_data()).collect::<Vec<_>>(), whole[1..]);

        let mut resumed =
            epoch(&path).unwrap().resume(before_index).start(World::single()).unwrap();
        assert_eq!(resumed.next().unwrap().unwrap().into_data(), whole[1]);
        let state = resumed.state();
        drop(resumed);

        fs::write(&path, rewritten).unwrap();
        config(&path).index(false).unwrap();
        assert_eq!(data(epoch(&path)).unwrap().len(), 10);
        let error = data(epoch(&path).map(|it| it.resume(state))).unwrap_err().to_string();
        assert!(error.contains("other data"), "{name}: {error}");
    }
}
