//! Open files. The limit and the count are the whole process's, so this file has one test.

mod common;

use common::{numbered, write};
use feedline_formats::{Shards, WebDataset};
use feedline_loader::{Pipeline, World};
use feedline_storage::file::Map;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// How many files stay open after two shuffled epochs.
fn kept_open(limit: u64, shards: usize, samples: usize, indexed: bool) -> usize {
    setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..getrlimit(Resource::Nofile) })
        .unwrap();
    let open = || std::fs::read_dir("/dev/fd").unwrap().count();
    let (folder, before) = (tempfile::tempdir().unwrap(), open());
    for shard in 0..shards {
        write(&folder.path().join(format!("{shard:04}.tar")), numbered(shard * samples, samples));
    }
    if indexed {
        Shards::new([folder.path()]).index().unwrap();
    }
    let batches = Pipeline::new(WebDataset::open(folder.path()).unwrap()).batch(100).epochs(2);
    // A second thread may open an index again just as it is mapped, which would change the count.
    let batches = batches.threads(if indexed { 1 } else { 4 });
    for batch in batches.start(World::single()).unwrap().map(Result::unwrap) {
        assert!(
            batch.iter().zip(batch.ids()).all(|(sample, id)| sample.key().parse() == Ok(id.index))
        );
    }
    open() - before
}

#[test]
fn a_quarter_of_the_limit_stays_open() {
    for (limit, quarter) in [(64, 16), (2000, 500)] {
        // Threads that open files at once may each leave a place free.
        let open = kept_open(limit, 1500, 1, false);
        assert!((quarter - 4..=quarter).contains(&open), "{open} of {limit}");
    }
    // A shard with checksums and its index are closed once they are mapped.
    let file = tempfile::NamedTempFile::new().unwrap();
    write(file.path(), numbered(0, 1));
    let mapped = Map::new(file.as_file(), file.path(), 0).is_some();
    assert_eq!(kept_open(2000, 20, 50, true), if mapped { 0 } else { 40 });
}
