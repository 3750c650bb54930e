//! Data behind a URL: the same batches as from a disk, in few requests, whatever the server does.
#![cfg(feature = "remote")]

mod cache;
#[path = "../common/mod.rs"]
mod common;
mod faults;
mod hub;
mod keys;
mod listings;
mod redirects;
mod replies;
mod server;

use std::fs;
use std::io::Write;

use common::{outcome, output, refusal};
use server::Server;
use tempfile::{TempDir, tempdir};

/// `shards` shards in `bucket/set`, of samples with a class and `size` bytes of data. The members
/// of the last shard's samples lie apart.
fn data_set(shards: usize, samples: usize, size: usize) -> TempDir {
    let folder = tempdir().unwrap();
    fs::create_dir_all(folder.path().join("bucket/set")).unwrap();
    for shard in 0..shards {
        let members = (0..samples).flat_map(|n| [(n, "cls"), (n, "bin")]);
        let mut members: Vec<_> = members.collect();
        if shard == shards - 1 && size < 1000 {
            members.sort_by_key(|member| member.1);
        }
        let mut archive = tar::Builder::new(Vec::new());
        for (n, field) in members {
            let mut data = (shard * samples + n).to_string().into_bytes();
            data.resize(if field == "bin" { size + n % 7 } else { data.len() }, 7);
            let mut header = tar::Header::new_ustar();
            header.set_size(data.len() as u64);
            archive.append_data(&mut header, format!("{n:05}.{field}"), &data[..]).unwrap();
        }
        let path = folder.path().join(format!("bucket/set/s{shard:02}.tar"));
        fs::write(path, archive.into_inner().unwrap()).unwrap();
    }
    folder
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn chunks_in_a_store_are_those_of_the_disk_whatever_the_manifest_was_made_with() {
    let (folder, pairs) = (tempdir().unwrap(), "../adapters/pipeline/tests/data/records/megatron");
    fs::create_dir_all(folder.path().join("bucket/set")).unwrap();
    for file in fs::read_dir(pairs).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.path().join("bucket/set").join(file.file_name())).unwrap();
    }
    let server = Server::new(&folder);
    let command = |line: &str| output(&folder, &format!("{} {line}", server.variables()));
    let (documents, raw) = ("--chunk 4 --overlap 1", "--format tokens --dtype uint16 --chunk 5");
    let runs = [documents, &format!("{documents} --shuffle window"), &format!("{raw} --eos 0")];
    let run = |data: &str| {
        runs.map(|flags| command(&format!("run {data} --batch 4 --epochs 2 --print {flags}")))
    };
    let wanted = run("bucket/set");
    assert_eq!(run("s3://bucket/set"), wanted);
    for flags in ["", "--chunk 4", documents, raw] {
        command(&format!("index s3://bucket/set {flags}"));
        assert_eq!(run("s3://bucket/set"), wanted, "{flags}");
    }
}

#[test]
fn every_store_and_every_way_to_name_shards_gives_the_batches_of_the_disk() {
    let folder = data_set(4, 30, 100);
    let server = Server::new(&folder);
    let (address, variables) = (&server.address, server.variables());
    let run = |data: &str, flags: &str| {
        output(&folder, &format!("{variables} run {data} --batch 12 --print {flags}"))
    };
    let shuffles = [
        "--epochs 2",
        "--epochs 2 --shuffle window --lanes 4 --rank 1 --ranks 2",
        "--shuffle window --from-step 7 --steps 30",
        "--eval",
    ];
    let wanted = shuffles.map(|flags| run("bucket/set", flags));
    for stage in ["nothing", "a manifest", "indexes"] {
        match stage {
            "a manifest" => drop(output(&folder, &format!("{variables} index s3://bucket/set"))),
            "indexes" => {
                fs::remove_file(folder.path().join("bucket/set/feedline.manifest")).unwrap()
            }
            _ => {}
        }
        let braces = format!("{address}/bucket/set/s{{00..03}}.tar");
        for (flags, wanted) in shuffles.iter().zip(&wanted) {
            assert!(run(&braces, flags) == *wanted, "{flags}, with {stage}");
        }
        let mut names =
            ["s3://bucket/set", "gs://bucket/set/*.tar", "az://bucket/set/s{00..03}.tar"]
                .map(String::from)
                .to_vec();
        if stage == "a manifest" {
            names.push(format!("{address}/bucket/set/"));
            names.extend(["s3://bucket", "bucket"].map(|it| format!("{it}/set/feedline.manifest")));
        }
        for name in names {
            assert!(run(&name, shuffles[1]) == wanted[1], "{name}, with {stage}");
        }
    }
}

#[test]
fn a_checkpoint_of_a_filtered_mix_moves_from_a_disk_to_a_store_and_back() {
    let folder = data_set(4, 30, 100);
    let shard = fs::read(folder.path().join("bucket/set/s00.tar")).unwrap();
    fs::write(folder.path().join("bucket/z.tar.gz"), gzip(&shard)).unwrap();
    let text = "batch = 8\nlanes = 2\n[[source]]\nname = 'a'\npath = 'set/s{00..03}.tar'\n\
                require = ['cls']\n[[source]]\nname = 'z'\npath = 'z.tar.gz'\n";
    fs::write(folder.path().join("bucket/mix.toml"), text).unwrap();
    let server = Server::new(&folder);
    let remote = format!("{}/bucket/mix.toml", server.address);

    let parts = [
        output(&folder, "run bucket/mix.toml --print --steps 9 --save state"),
        output(&folder, &format!("run {remote} --print --steps 31 --resume state --save state")),
        output(&folder, "run bucket/mix.toml --print --steps 40 --resume state"),
    ];
    assert!(parts.concat() == output(&folder, "run bucket/mix.toml --print --steps 40"));
}

#[test]
fn criteo_rows_come_from_a_store_as_from_a_disk() {
    let folder = tempdir().unwrap();
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/../adapters/criteo/tests/data");
    let server = Server::new(data);
    let records = ["full", "window", "none"].map(|shuffle| ("{train,val}_data.bin", shuffle));
    for (files, shuffle) in records.into_iter().chain([("day_0_reordered.npz", "none")]) {
        let dumped = [data, &server.address].map(|place| {
            let flags = format!("--batch 16 --lanes 2 --steps 8 --shuffle {shuffle} --dump out");
            output(&folder, &format!("run {place}/{files} {flags}"));
            let read =
                |step| fs::read(folder.path().join(format!("out/step-{step:06}.npz"))).unwrap();
            (0..8).map(read).collect::<Vec<_>>()
        });
        assert!(dumped[0] == dumped[1], "{shuffle}");
    }
}

#[test]
fn a_window_shuffle_fetches_each_byte_once_in_large_requests() {
    let folder = data_set(3, 800, 20_000);
    output(&folder, "index bucket/set");
    let (server, stored) = (Server::new(&folder), 3.0 * 800.0 * (20_480.0 + 1536.0));
    for rank in 0..2 {
        let flags =
            format!("--batch 14 --lanes 2 --epochs 1 --shuffle window --rank {rank} --ranks 2");
        output(&folder, &format!("run {}/bucket/set {flags}", server.address));
    }
    let requests = server.take();
    let bytes = requests.iter().map(|request| request.bytes_sent).sum::<usize>();
    assert!((1.0..1.01).contains(&(bytes as f64 / stored)), "{bytes} of {stored}");
    assert!(bytes / requests.len() >= 512 << 10, "{} requests", requests.len());
}

#[test]
fn with_a_manifest_a_rank_starts_in_one_request_and_without_it_is_told_the_cost() {
    let folder = data_set(70, 2, 1000);
    let server = Server::new(&folder);
    let start = |flags: &str| {
        let data = format!("{}/bucket/set/s{{00..69}}.tar", server.address);
        let (code, _, warnings) =
            outcome(&folder, &format!("run {data} --batch 4 --steps 0 {flags}"));
        assert_eq!(code, 0);
        (server.take().len(), warnings)
    };
    assert_eq!(
        start("--shuffle window").1.matches("has no index, so every rank downloads").count(),
        1
    );
    output(&folder, "index bucket/set");
    fs::remove_file(folder.path().join("bucket/set/feedline.manifest")).unwrap();
    assert!(start("--shuffle window").1.contains("70 shards are in no feedline.manifest"));

    // Two jobs index a half each.
    output(&folder, "index bucket/set/s{00..39}.tar --keep-indexes");
    output(&folder, "index bucket/set/s{40..69}.tar --keep-indexes");
    let (requests, warnings) = start("--shuffle window");
    assert!(requests == 1 && !warnings.contains("warning"), "{requests}: {warnings}");
    assert_eq!(start("").1.matches("a full shuffle takes a request for each").count(), 1);
}

#[test]
fn a_listed_shard_is_read_although_the_manifest_lacks_it_or_is_stale() {
    let folder = data_set(3, 30, 100);
    output(&folder, "index bucket");
    let (set, other) = (folder.path().join("bucket/set"), data_set(1, 50, 100));
    for name in ["s01.tar", "s07.tar"] {
        fs::copy(other.path().join("bucket/set/s00.tar"), set.join(name)).unwrap();
    }
    let server = Server::new(&folder);
    let run = |data| {
        output(&folder, &format!("{} run {data} --batch 8 --eval --print", server.variables()))
    };
    assert!(run("s3://bucket/set") == run("bucket/set"));
    assert!(
        server
            .take()
            .iter()
            .all(|request| !request.target.ends_with("s00.tar.fidx") || request.bytes_sent > 112)
    );
    for data in [
        format!("{}/bucket/set/s{{00..02}}.tar", server.address),
        "bucket/feedline.manifest".into(),
    ] {
        refusal(&folder, &format!("run {data} --batch 8 --eval"), &["s01.tar", "feedline index"]);
    }
}

#[test]
fn no_way_to_name_shards_leaves_any_out_or_mixes_splits_in_silence() {
    let folder = data_set(3, 2, 10);
    let (server, bucket) = (Server::new(&folder), folder.path().join("bucket"));
    let run = |data: &str| {
        let data = data.replace("WEB", &server.address);
        outcome(&folder, &format!("{} run {data} --batch 8 --eval", server.variables())).2
    };
    let says =
        |data: &str, words: &str| assert!(run(data).contains(words), "{data}: {}", run(data));
    fs::rename(bucket.join("set/s02.tar"), bucket.join("s02.tar")).unwrap();
    says("s3://bucket/*", " 6 samples");
    output(&folder, "index bucket/set/s00.tar");
    says("WEB/bucket/set", "may have more shards than the 1");
    output(&folder, "index bucket/set");
    says("bucket/set/feedline.manifest bucket/s02.tar", " 6 samples");
    says("bucket/set/*", " 4 samples");
    for root in ["bucket", "s3://bucket"] {
        says(&format!("{root}/**/*.tar"), " 6 samples");
    }
    fs::copy(bucket.join("s02.tar"), bucket.join("set/new.tar")).unwrap();
    says("bucket/set/feedline.manifest bucket/set/new.tar", " 6 samples");
    fs::remove_file(bucket.join("set/new.tar")).unwrap();

    // Appended within the padding, so that the size stays.
    let padded = |samples| {
        let mut bytes =
            fs::read(data_set(2, samples, 10).path().join("bucket/set/s00.tar")).unwrap();
        bytes.resize(10_240, 0);
        fs::write(bucket.join("set/s00.tar"), bytes).unwrap();
    };
    padded(2);
    output(&folder, "index bucket/set");
    padded(4);
    for data in ["s3://bucket/set", "bucket/set/feedline.manifest"] {
        says(data, "s00.tar does not match its index");
    }
    // That renews the nearer manifest too.
    let index = format!("{} index s3://bucket", server.variables());
    refusal(&folder, &format!("{index} --keep-indexes"), &["s00.tar does not match its index"]);
    output(&folder, &index);
    says("WEB/bucket/set", " 6 samples");

    fs::create_dir(bucket.join("set/.nv-meta")).unwrap();
    fs::write(bucket.join("set/.nv-meta/split.yaml"), "split_parts: {train: [s01.tar]}").unwrap();
    output(&folder, "index bucket/set");
    says("WEB/bucket/set", " 2 samples");
    says("bucket/set/feedline.manifest", "has splits");
    says("s3://bucket/set bucket/s02.tar", "has splits");
    fs::remove_dir_all(bucket.join("set/.nv-meta")).unwrap();
    says("s3://bucket/set", "has splits");
}

#[test]
fn indexing_leaves_no_manifest_stale_and_a_stale_one_passes_no_other_data() {
    let (folder, other) = (data_set(3, 4, 1000), data_set(1, 4, 1001));
    let (server, bucket) = (Server::new(&folder), folder.path().join("bucket"));
    fs::create_dir(bucket.join("val")).unwrap();
    fs::rename(bucket.join("set/s02.tar"), bucket.join("val/s02.tar")).unwrap();
    let same_on_the_web = |name: &str| {
        let run = |root: &str| {
            output(&folder, &format!("run {root}bucket/{name} --batch 4 --eval --print"))
        };
        assert!(run("") == run(&format!("{}/", server.address)), "{name}");
    };
    output(&folder, "index bucket/set bucket/val");
    ["set", "val"].into_iter().for_each(same_on_the_web);
    output(&folder, "index bucket");
    let stale = fs::read(bucket.join("feedline.manifest")).unwrap();

    // As large, and with as many samples.
    fs::copy(other.path().join("bucket/set/s00.tar"), bucket.join("set/s00.tar")).unwrap();
    fs::rename(bucket.join("set/s01.tar"), bucket.join("set/s07.tar")).unwrap();
    output(&folder, "index bucket/set");
    ["", "set"].into_iter().for_each(same_on_the_web);
    fs::write(bucket.join("feedline.manifest"), stale).unwrap();
    let run = format!("run {}/bucket --batch 4 --eval", server.address);
    refusal(&folder, &run, &["s00.tar does not match its index"]);
}

#[test]
fn a_layout_that_is_costly_to_fetch_or_looks_unfinished_is_named() {
    let folder = data_set(2, 4, 10);
    let (server, set) = (Server::new(&folder), folder.path().join("bucket/set"));
    let gzip = gzip(&fs::read(set.join("s00.tar")).unwrap());
    fs::write(set.join("a.tgz"), &gzip).unwrap();
    fs::write(set.join("b.tgz"), [gzip, vec![7; 512]].concat()).unwrap();
    fs::write(set.join("zeros.tar"), vec![0; 1 << 17]).unwrap();
    for (names, words) in [
        ("s01.tar", "take many small requests"),
        ("b.tgz", "other data follows"),
        ("{s00,zeros}.tar", "end in many zeros"),
    ] {
        let run = format!("run {}/bucket/set/{names} --batch 4 --steps 1", server.address);
        let said = outcome(&folder, &run).2;
        assert!(said.contains(words), "{names}: {said}");
    }
}
