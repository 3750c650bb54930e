//! A source hears of coming reads while they go to a disk, and only then.

#![cfg(target_os = "linux")]

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use feedline_core::{Fingerprint, Result};
use feedline_loader::{Cached, Footprint, Info, Pipeline, Request, Source, World};
use feedline_storage::file::disk_reads;

struct Pages {
    file: File,
    is_cold: bool,
    hinted: Arc<Mutex<HashSet<u64>>>,
}

impl Pages {
    fn touch(&self) {
        if self.is_cold {
            rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        }
        self.file.read_exact_at(&mut [0], 0).unwrap();
    }
}

#[derive(Clone)]
struct Page {
    /// At the time that it was read.
    was_hinted: bool,
}

impl Footprint for Page {
    fn footprint(&self) -> usize {
        0
    }
}

impl Source for Pages {
    type Sample = Page;

    fn info(&self) -> Info {
        Info::new(1 << 20, Fingerprint::new())
    }

    fn read(&self, request: &mut Request<'_>, out: &mut Vec<Page>) -> Result<()> {
        self.touch();
        std::thread::sleep(Duration::from_millis(1));
        let hinted = self.hinted.lock().unwrap();
        out.extend(request.indices().iter().map(|it| Page { was_hinted: hinted.contains(it) }));
        Ok(())
    }

    fn will_read(&self, indices: &[u64]) {
        self.hinted.lock().unwrap().extend(indices);
    }
}

#[test]
fn samples_are_hinted_before_they_are_read_from_a_disk() {
    for (is_cold, is_filtered) in [(true, false), (true, true), (false, false), (false, true)] {
        let mut file = tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        file.write_all(&[1; 4096]).and_then(|()| file.sync_all()).unwrap();
        let (pages, before) = (Pages { file, is_cold, hinted: Arc::default() }, disk_reads());
        pages.touch();
        if is_cold && disk_reads() == before {
            return eprintln!("SKIPPED: the target folder is not on a disk");
        }
        let mut pipeline = Pipeline::new(pages);
        if is_filtered {
            pipeline = pipeline.filter(|_| true);
        }
        let loader = pipeline.batch(8).threads(2).steps(160).start(World::single()).unwrap();
        // A page of the program itself may come from the disk at first.
        let hinted =
            loader.skip(80).map(|batch| batch.unwrap().iter().filter(|it| it.was_hinted).count());
        let hinted: usize = hinted.sum();
        assert_eq!(hinted > 320, is_cold, "{hinted} of 640 were hinted");
    }
}

#[test]
fn a_cache_passes_on_the_hints_for_what_it_lacks() {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&[1]).unwrap();
    let hinted = Arc::default();
    let cached = Cached::new(Pages { file, is_cold: false, hinted: Arc::clone(&hinted) }, 1 << 20);
    cached.read(&mut Request::new(&[1, 3]), &mut Vec::new()).unwrap();
    cached.will_read(&[0, 1, 2, 3]);
    assert_eq!(*hinted.lock().unwrap(), HashSet::from([0, 2]));
}
