//! Datasets on the Hugging Face Hub, from a server that answers as `huggingface_hub` expects.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;
use tempfile::TempDir;

use crate::common::{output, refusal};
use crate::data_set;
use crate::server::{Fault, Server};

const FLAGS: &str = "--batch 8 --epochs 2 --print";
const API: &str = "/api/datasets/lab/Set/";

/// A private repository that holds `bucket`, and the server of its files. That one's signatures
/// expire after `life` requests.
fn hub(folder: &TempDir, life: usize) -> (Server, Server) {
    let (bucket, period) = (folder.path().join("bucket"), Arc::new(AtomicUsize::new(0)));
    let signed = Arc::clone(&period);
    let files = Server::faulty(&bucket, move |request| {
        let now = period.fetch_max(request.number / life, Relaxed).max(request.number / life);
        let is_valid = request.target.ends_with(&format!("?sig={now}"));
        if is_valid && request.headers.starts_with("GET") {
            Fault::None
        } else {
            Fault::Status(403)
        }
    });
    let address = files.address.clone();
    let hub = Server::faulty(folder, move |request| {
        let missing = |what| Fault::Refusal(404, format!("X-Error-Code: {what}NotFound"));
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        if !request.headers.contains("authorization: Bearer hush\r\n") {
            return Fault::Refusal(401, "X-Error-Code: RepoNotFound".into());
        }
        if let Some(file) = path.strip_prefix("/datasets/lab/Set/resolve/c0ffee/") {
            return match bucket.join(file).is_file() {
                true => Fault::Redirect(format!("{address}/{file}?sig={}", signed.load(Relaxed))),
                false => missing("Entry"),
            };
        }
        match path.strip_prefix(API).unwrap_or(path) {
            "revision/main" | "revision/refs%2Fconvert%2Fparquet" => {
                Fault::Body(json!({"sha": "c0ffee"}).to_string())
            }
            "tree/c0ffee" | "tree/c0ffee/set" => {
                let shard = usize::from(query.contains("cursor=1"));
                let name = format!("set/s0{shard}.tar");
                let size = bucket.join(&name).metadata().unwrap().len();
                let page = json!([
                    {"type": "directory", "path": "set", "size": 0},
                    {"type": "file", "path": name, "size": size},
                ]);
                let next = format!("Link: <{address}{path}?recursive=true&cursor=1>; rel=\"next\"");
                Fault::Page(if shard == 0 { next } else { "Server: x".into() }, page.to_string())
            }
            path => missing(if path.starts_with("tree") { "Entry" } else { "Revision" }),
        }
    });
    (hub, files)
}

#[test]
fn each_way_to_name_a_data_set_gives_the_batches_of_the_disk_with_one_redirect_a_file() {
    let folder = data_set(2, 30, 100);
    let (hub, files) = hub(&folder, usize::MAX);
    fs::write(folder.path().join("token"), "hush\n").unwrap();
    for (name, local, token) in [
        ("", "bucket", "HF_TOKEN=hush"),
        ("/set", "bucket/set", "HF_HOME=."),
        ("@main/set/*.tar", "bucket/set", "HF_TOKEN_PATH=token"),
        ("@refs/convert/parquet/set/s{00..01}.tar", "bucket/set", "HF_TOKEN=hush"),
    ] {
        let line =
            format!("HF_ENDPOINT={} {token} run hf://datasets/lab/Set{name} {FLAGS}", hub.address);
        assert!(
            output(&folder, &line) == output(&folder, &format!("run {local} {FLAGS}")),
            "{name}"
        );
        let asked = hub.take();
        let count = |part| asked.iter().filter(|it| it.target.ends_with(part)).count();
        assert_eq!([count("expand=sha"), count("s00.tar"), count("s01.tar")], [1; 3]);
        let ranges = files.take();
        assert!(ranges.len() > 20 && ranges.iter().all(|it| !it.headers.contains("hush")));
    }
}

#[test]
fn an_address_that_has_expired_is_asked_for_again() {
    let folder = data_set(2, 100, 9000);
    let (hub, _files) = hub(&folder, 200);
    let variables = format!("HF_ENDPOINT={} HF_TOKEN=hush", hub.address);
    let run = |data: &str| output(&folder, &format!("{variables} run {data} {FLAGS} --prefetch 2"));
    assert!(run("hf://datasets/lab/Set/set") == run("bucket/set"));
    assert!(hub.take().iter().filter(|it| it.target.ends_with("s00.tar")).count() > 1);
}

#[test]
fn what_the_hub_refuses_is_named_with_its_cure() {
    let folder = data_set(2, 3, 10);
    let (hub, _files) = hub(&folder, usize::MAX);
    for (token, line, words) in [
        ("hush-not", "run NAME FLAGS", "set HF_TOKEN"),
        ("hush", "run NAME@v9 FLAGS", "RevisionNotFound"),
        ("hush", "run NAME/other FLAGS", "holds no .tar"),
        ("hush", "run NAME/set/s07.tar FLAGS", "s07.tar: there is no such object"),
        ("hush", "index NAME", "does not write to the Hub"),
    ] {
        let line = line.replace("NAME", "hf://datasets/lab/Set").replace("FLAGS", FLAGS);
        let line = format!("HF_ENDPOINT={} HF_TOKEN={token} {line}", hub.address);
        assert!(!refusal(&folder, &line, &["hf://datasets/lab/Set", words]).contains("hush"));
    }
}
