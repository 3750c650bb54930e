//! The disk cache spares requests, stays within its size, and never changes a batch.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::process::Stdio;

use tempfile::TempDir;

use crate::common::{command, outcome, output, refusal};
use crate::data_set;
use crate::server::{Fault, Server};

const FLAGS: &str = "--batch 16 --epochs 2 --print";

/// Four indexed shards of about 2.5 MB, and their size together.
fn indexed() -> (TempDir, usize) {
    let folder = data_set(4, 200, 11_000);
    output(&folder, "index bucket/set");
    let size = fs::metadata(folder.path().join("bucket/set/s00.tar")).unwrap().len();
    (folder, 4 * size as usize)
}

/// The requests for shards since the last call, and their bytes.
fn fetched(server: &Server) -> (usize, usize) {
    let requests = server.take().into_iter().filter(|it| it.target.ends_with(".tar"));
    requests.fold((0, 0), |(count, bytes), it| (count + 1, bytes + it.bytes_sent))
}

fn files(folder: &TempDir) -> impl Iterator<Item = (PathBuf, fs::Metadata)> {
    let entries = walkdir::WalkDir::new(folder.path().join("cache")).min_depth(1).into_iter();
    entries.flatten().map(|entry| (entry.path().into(), entry.metadata().unwrap()))
}

fn held(folder: &TempDir) -> usize {
    files(folder).map(|(_, file)| file.blocks() as usize * 512).sum()
}

#[test]
fn the_ranks_of_a_host_and_later_runs_fetch_each_byte_once() {
    let (folder, size) = indexed();
    let server = Server::new(&folder);
    let line = |data: &str, rank| {
        let variables = server.variables();
        format!("{variables} run {data} {FLAGS} --rank {rank} --ranks 4 --cache cache")
    };
    for wanted_bytes in [size, 0] {
        let start = |rank| {
            let mut command = command(&folder, &line("s3://bucket/set", rank));
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
        };
        for (rank, process) in [0, 1, 2, 3].map(start).into_iter().enumerate() {
            let got = process.wait_with_output().unwrap();
            let errors = String::from_utf8(got.stderr).unwrap();
            assert!(
                got.stdout == output(&folder, &line("bucket/set", rank)).as_bytes(),
                "{errors}"
            );
            assert!(!errors.contains("warning"), "{errors}");
        }
        let (requests, bytes) = fetched(&server);
        assert!(requests < 100 && bytes.abs_diff(wanted_bytes) < 100, "{requests}, {bytes}");
    }
}

#[test]
fn a_damaged_cache_is_mended() {
    let folder = data_set(2, 200, 11_000);
    let (server, wanted) =
        (Server::new(&folder), output(&folder, &format!("run bucket/set {FLAGS}")));
    let line = format!("{} run s3://bucket/set {FLAGS} --cache cache", server.variables());
    assert!(output(&folder, &line) == wanted);
    let damages: [fn(&fs::File); 3] = [
        |file| file.write_all_at(&[1; 9], 3).unwrap(),
        |file| file.write_all_at(&[0; 5000], 1_500_000).unwrap(),
        |file| file.set_len(1).unwrap(),
    ];
    for damage in damages {
        for (path, _) in files(&folder).filter(|(_, file)| file.is_file() && file.len() > 0) {
            damage(&fs::File::options().write(true).open(path).unwrap());
        }
        server.take();
        for is_mended in [false, true] {
            assert!(output(&folder, &line) == wanted);
            assert_eq!(fetched(&server).1 < 100, is_mended);
        }
    }
}

#[test]
fn another_version_of_an_object_is_fetched_again_with_or_without_an_etag() {
    let folder = data_set(1, 30, 100);
    let path = folder.path().join("bucket/set/s00.tar");
    for header in ["ETag: \"N\"", "Last-Modified: Mon, 01 Jan 2024 00:00:0N GMT", "Server: x"] {
        let version = path.clone();
        let server = Server::faulty(&folder, move |_| {
            Fault::Header(header.replace('N', &fs::read(&version).unwrap()[512].to_string()[1..]))
        });
        for class in [b"1", b"2"] {
            fs::File::options().write(true).open(&path).unwrap().write_all_at(class, 512).unwrap();
            let run = |root: &str| {
                output(&folder, &format!("run {root}/bucket/set/s00.tar {FLAGS} --cache cache"))
            };
            assert!(run(&server.address) == run("."), "{header}");
        }
    }
}

#[test]
fn a_full_cache_keeps_what_the_run_reads_and_gives_way_to_the_next() {
    let (folder, size) = indexed();
    let server = Server::new(&folder);
    let run = |root: &str, shards: &str, limit: usize| {
        let variables = server.variables();
        let flags = format!("{FLAGS} --cache cache --cache-size {limit}");
        let line = format!("{variables} run {root}bucket/set/s{shards}.tar {flags}");
        output(&folder, &line)
    };
    let limit = size * 6 / 10;
    assert!(run("s3://", "{00..03}", limit) == run("", "{00..03}", limit));
    assert!(fetched(&server).1 < size * 17 / 10);
    assert!((limit * 7 / 10..=limit).contains(&held(&folder)));

    run("s3://", "00", size / 3);
    assert!(held(&folder) <= size / 3);
    for is_cached in [false, true] {
        server.take();
        run("s3://", "01", size / 3);
        assert!(held(&folder) <= size / 3);
        assert!(!is_cached || fetched(&server).1 < 100);
    }
    assert!(run("s3://", "02", 0) == run("", "02", 0));
}

#[test]
fn a_cache_that_cannot_be_used_is_named() {
    let folder = data_set(1, 30, 100);
    let server = Server::new(&folder);
    let line = format!("{} run s3://bucket/set {FLAGS}", server.variables());
    refusal(&folder, &format!("{line} --cache bucket/set/s00.tar"), &["s00.tar: "]);
    refusal(&folder, &format!("{line} --cache s3://bucket/c"), &["not at a URL"]);
    refusal(&folder, &format!("{line} --cache-size 9"), &["not its folder"]);

    // One that fails in mid-run only costs requests.
    let wanted = output(&folder, &format!("{line} --cache cache"));
    let ends_in_blocks =
        |(path, _): &(PathBuf, _)| path.extension().is_some_and(|it| it == "blocks");
    let (path, _) = files(&folder).find(ends_in_blocks).unwrap();
    fs::remove_file(&path).and_then(|()| fs::create_dir(&path)).unwrap();
    let (_, got, errors) = outcome(&folder, &format!("{line} --cache cache"));
    assert!(got == wanted && errors.contains("adds nothing more to the cache"), "{errors}");
}

#[test]
fn a_pipeline_files_cache_is_beside_it_and_no_part_of_a_checkpoint() {
    let folder = data_set(1, 30, 100);
    let server = Server::new(&folder);
    let source = format!("[[source]]\npath = '{}/bucket/set/s00.tar'", server.address);
    fs::write(folder.path().join("bucket/p.toml"), format!("cache = 'kept'\n{source}")).unwrap();
    let first = output(&folder, "run bucket/p.toml --batch 4 --steps 3 --print --save state");
    assert!(folder.path().join("bucket/kept").is_dir());
    let local = "run bucket/set --batch 4 --steps 9 --print";
    assert!(first + &output(&folder, &format!("{local} --resume state")) == output(&folder, local));
}

#[test]
fn a_stopped_process_that_holds_the_locks_is_not_waited_for_again_and_again() {
    let folder = data_set(1, 30, 100);
    let server = Server::new(&folder);
    let wanted = output(&folder, "run bucket/set --batch 1 --epochs 9 --print --cache cache");
    let locks = folder.path().join("cache/feedline-cache-1/locks");
    let held = (0..128).map(|number| fs::File::create(locks.join(number.to_string())).unwrap());
    let _held: Vec<_> = held.inspect(|file| file.lock().unwrap()).collect();
    // A wait for each step would take over 20 minutes.
    let line = "run s3://bucket/set --batch 1 --epochs 9 --prefetch 1 --print --cache cache";
    assert!(output(&folder, &format!("{} {line}", server.variables())) == wanted);
}
