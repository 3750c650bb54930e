//! A store's listing gives each shard once, or an error.

use std::fs;

use crate::common::{outcome, output, refusal};
use crate::data_set;
use crate::server::{Fault, Server};

const FLAGS: &str = "--batch 4 --eval --print";

/// A page of a listing, with these objects and then `rest`. A key that is no file has no bytes.
fn page(folder: &tempfile::TempDir, keys: &[&str], rest: &str) -> String {
    let object = |key: &&str| {
        let file = folder.path().join("bucket").join(key).metadata().ok().filter(|it| it.is_file());
        let (size, time) = (file.map_or(0, |file| file.len()), "2024-01-01T00:00:00Z");
        format!(
            "<Contents><Key>{key}</Key><Size>{size}</Size><LastModified>{time}</LastModified></Contents>"
        )
    };
    format!(
        "<ListBucketResult>{}{rest}</ListBucketResult>",
        keys.iter().map(object).collect::<String>()
    )
}

/// A server that gives this for every listing.
fn listing(folder: &tempfile::TempDir, page: String) -> Server {
    Server::faulty(folder, move |request| match request.target.contains("list") {
        true => Fault::Body(page.clone()),
        false => Fault::None,
    })
}

#[test]
fn a_folder_marker_doubles_no_shard() {
    let folder = data_set(2, 3, 10);
    fs::rename(folder.path().join("bucket/set"), folder.path().join("bucket/v.tar.d")).unwrap();
    let keys = ["empty/", "v.tar.d/", "v.tar.d/s00.tar", "v.tar.d/s01.tar"];
    let wanted = output(&folder, &format!("run bucket/* {FLAGS}"));
    let whole = listing(&folder, page(&folder, &keys, ""));
    let run = |name: &str| output(&folder, &format!("{} run {name} {FLAGS}", whole.variables()));
    assert_eq!(run("s3://bucket/**/*"), wanted);
    assert_eq!(run("s3://bucket"), output(&folder, &format!("run bucket {FLAGS}")));

    let marked = listing(&folder, page(&folder, &keys[1..], ""));
    for name in ["s3://bucket/*", "gs://bucket/*/*", "s3://bucket/v.tar.d"] {
        assert_eq!(output(&folder, &format!("{} run {name} {FLAGS}", marked.variables())), wanted);
    }
}

#[test]
fn a_listing_that_is_cut_or_goes_round_is_an_error() {
    let folder = data_set(2, 3, 10);
    let truncated = |token: &str| {
        page(&folder, &["set/s00.tar"], &format!("<IsTruncated>true</IsTruncated>{token}"))
    };
    for (page, words) in [
        (truncated(""), "no continuation token"),
        (truncated("<NextContinuationToken></NextContinuationToken>"), "no continuation token"),
        (truncated("<NextContinuationToken>1</NextContinuationToken>"), "repeats a"),
        ("<html><body>Sign in</body></html>".into(), "not a listing"),
    ] {
        let server = listing(&folder, page);
        for name in ["s3://bucket/set", "gs://bucket/set/*.tar"] {
            refusal(
                &folder,
                &format!("{} run {name} {FLAGS}", server.variables()),
                &["bucket/set", words],
            );
        }
    }
    let azure = listing(
        &folder,
        "<EnumerationResults><Blobs/><NextMarker>1</NextMarker></EnumerationResults>".into(),
    );
    refusal(&folder, &format!("{} run az://bucket/set {FLAGS}", azure.variables()), &["repeats a"]);

    let last = "<IsTruncated>false</IsTruncated><NextContinuationToken/>";
    let server = listing(&folder, page(&folder, &["set/s00.tar"], last));
    let run = format!("{} run s3://bucket/set {FLAGS}", server.variables());
    assert_eq!(output(&folder, &run), output(&folder, &format!("run bucket/set/s00.tar {FLAGS}")));
    // Only the manifest shows that this one is short.
    output(&folder, "index bucket/set");
    refusal(&folder, &run, &["lacks s3://bucket/set/s01.tar"]);
    fs::remove_file(folder.path().join("bucket/set/s01.tar")).unwrap();
    let (code, _, said) = outcome(&folder, &run);
    assert!(code == 0 && said.contains("in the manifest and not in the store: 1"), "{said}");
}

#[test]
fn a_store_has_the_rules_of_a_folder() {
    let folder = data_set(2, 3, 10);
    let (server, set) = (Server::new(&folder), folder.path().join("bucket/set"));
    let run = |name: &str| format!("{} run s3://bucket/{name} {FLAGS}", server.variables());
    let wanted = output(&folder, &run("set"));
    for name in ["s00.tar.md5", "s00.parquet", "s00_stats.json", "._s00.tar"] {
        fs::write(set.join(name), "x").unwrap();
    }
    fs::write(set.join("s00.tgz"), crate::gzip(&fs::read(set.join("s00.tar")).unwrap())).unwrap();
    for name in ["set", "*", "set/*"] {
        assert_eq!(output(&folder, &run(name)), wanted, "{name}");
    }
    for (file, glob) in
        [("z.tar.part", "set/*.tar"), (".z.tar.Ab12Cd", "set/*.tar"), ("z.txz", "set/*")]
    {
        fs::write(set.join(file), "x").unwrap();
        for name in ["set", "*", glob] {
            refusal(&folder, &run(name), &[file]);
        }
        fs::remove_file(set.join(file)).unwrap();
    }
}

#[test]
fn links_in_a_remote_shard_give_their_targets_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let shard = include_bytes!("../../../adapters/formats/tests/data/links.tar");
    let server = Server::new(&folder);
    for (name, bytes) in [("a.tar", shard.to_vec()), ("b.tgz", crate::gzip(shard))] {
        fs::write(folder.path().join(name), bytes).unwrap();
        let run = |root: &str| output(&folder, &format!("run {root}/{name} {FLAGS}"));
        let wanted = run(".");
        assert!(wanted.contains(&format!("{name}/c")), "{wanted}");
        assert_eq!(run(&server.address), wanted);
        output(&folder, &format!("index {name}"));
        assert_eq!(run(&server.address), wanted);
    }
}

#[test]
fn a_key_that_is_no_path_fails_only_if_it_is_read() {
    let folder = data_set(2, 3, 10);
    let wanted = output(&folder, &format!("run bucket/set {FLAGS}"));
    let keys = ["set/Icon&#13;", "set/notes//todo.txt", "set/s00.tar", "set/s01.tar", "set/x/../y"];
    let size = folder.path().join("bucket/set/s00.tar").metadata().unwrap().len();
    let blob = |key| {
        let properties =
            format!("<Properties><Content-Length>{size}</Content-Length></Properties>");
        format!("<Blob><Name>{key}</Name>{properties}</Blob>")
    };
    let azure = format!(
        "<EnumerationResults><Blobs>{}</Blobs></EnumerationResults>",
        keys.map(blob).concat()
    );
    for (scheme, page) in [("s3", page(&folder, &keys, "")), ("az", azure)] {
        let run = |page| {
            let line =
                format!("{} run {scheme}://bucket/set {FLAGS}", listing(&folder, page).variables());
            outcome(&folder, &line)
        };
        assert_eq!(run(page.clone()).1, wanted);
        let (code, _, errors) = run(page.replace("set/s01", "set//s01"));
        assert!(
            code == 2 && errors.contains("set//s01.tar") && errors.contains("plain key"),
            "{errors}"
        );
    }
}
