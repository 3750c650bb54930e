//! What passes is retried, what does not is named, and no secret is shown.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::common::{command, outcome, output, refusal};
use crate::data_set;
use crate::server::{Fault, Request, Server};

const FLAGS: &str = "--batch 8 --lanes 2 --epochs 2 --shuffle window --print";

fn is_shard(request: &Request, name: &str) -> bool {
    request.target.split('?').next().unwrap().ends_with(name)
}

#[test]
fn throttling_errors_cuts_and_stalls_change_no_batch() {
    let folder = data_set(4, 30, 100);
    let wanted = output(&folder, &format!("run bucket/set {FLAGS}"));
    for indexed in [false, true] {
        if indexed {
            output(&folder, "index bucket/set");
        }
        let server = Server::faulty(&folder, |request| match request.number % 21 {
            1 => Fault::Status(429),
            4 => Fault::Cut,
            7 => Fault::Status(503),
            10 => Fault::StallWithin,
            13 => Fault::HangUp,
            16 => Fault::StallBefore,
            19 => Fault::Status(500),
            _ => Fault::None,
        });
        for data in
            [format!("{}/bucket/set/s{{00..03}}.tar", server.address), "s3://bucket/set".into()]
        {
            let line =
                format!("FEEDLINE_STALL_SECONDS=0.2 {} run {data} {FLAGS}", server.variables());
            assert!(output(&folder, &line) == wanted, "{data}");
            assert!(server.take().len() > 21);
        }
    }
}

#[test]
fn a_fault_that_stays_is_an_error_that_names_the_object_and_no_secret() {
    let folder = data_set(4, 30, 100);
    output(&folder, "index bucket/set");
    type Make = fn() -> Fault;
    let faults: [(Make, &str); 7] = [
        (|| Fault::Status(404), "there is no such object"),
        (|| Fault::Status(403), "access is refused (HTTP 403 Refused)"),
        (|| Fault::Status(400), "HTTP 400"),
        (|| Fault::Status(503), "tried for"),
        (|| Fault::Cut, "was cut"),
        (|| Fault::HangUp, "was cut"),
        (|| Fault::IgnoreRange, "ignores byte ranges"),
    ];
    for (fault, words) in faults {
        let server = Server::faulty(&folder, move |request| match is_shard(request, "s02.tar") {
            true => fault(),
            false => Fault::None,
        });
        let web = server.address.replace("//", "//me:hush@") + "/bucket/set/s{00..03}.tar?key=hush";
        for data in [&web, "s3://bucket/set", "az://bucket/set/s{00..03}.tar"] {
            let line =
                format!("FEEDLINE_RETRY_SECONDS=0.1 {} run {data} {FLAGS}", server.variables());
            assert!(!refusal(&folder, &line, &["/set/s02.tar", words]).contains("hush"));
        }
    }
}

#[test]
fn an_object_that_changes_during_the_run_is_named() {
    let folder = data_set(4, 30, 100);
    output(&folder, "index bucket/set");
    type Header = fn(usize) -> String;
    let headers: [Header; 2] = [
        |reads| format!("ETag: \"{}\"", reads.min(45) / 45),
        |reads| format!("Last-Modified: Mon, 01 Jan 2024 00:00:0{} GMT", reads.min(45) / 45),
    ];
    for header in headers {
        let reads = AtomicUsize::new(0);
        let server = Server::faulty(&folder, move |request| match is_shard(request, "s01.tar") {
            true => Fault::Header(header(reads.fetch_add(1, Ordering::Relaxed))),
            false => Fault::None,
        });
        let line = format!("run {}/bucket/set --batch 8 --epochs 2", server.address);
        refusal(&folder, &line, &["s01.tar was changed during the run"]);
    }
}

#[test]
fn an_object_that_was_written_since_the_start_is_named_by_the_stores_own_clock() {
    let folder = data_set(1, 30, 100);
    output(&folder, "index bucket/set");
    // Just now; before the start, on a clock far from ours; and in the future, as `touch` can.
    for (written, refused) in [("00:10:00", true), ("00:05:00", false), ("00:15:00", false)] {
        let server = Server::faulty(&folder, move |request| {
            if refused && is_shard(request, ".fidx") {
                std::thread::sleep(std::time::Duration::from_millis(2200));
            }
            let day = "Thu, 01 Jan 2099";
            Fault::Header(format!(
                "ETag: 1\r\nDate: {day} 00:10:00 GMT\r\nLast-Modified: {day} {written} GMT"
            ))
        });
        let (_, _, errors) = outcome(
            &folder,
            &format!("{} run s3://bucket/set/s00.tar {FLAGS}", server.variables()),
        );
        let words = if refused { "s00.tar was changed during the run" } else { "60 samples" };
        assert!(errors.contains(words), "{errors}");
    }
}

#[test]
fn a_redirect_is_followed_without_the_secrets() {
    let folder = data_set(1, 30, 100);
    let other = Server::new(&folder);
    let address = other.address.clone();
    let server = Server::faulty(&folder, move |request| {
        Fault::Redirect(format!("{address}{}", request.target.split('?').next().unwrap()))
    });
    let data = server.address.replace("//", "//me:hush@") + "/bucket/set/s00.tar?key=hush";
    assert!(
        output(&folder, &format!("run {data} {FLAGS}"))
            == output(&folder, &format!("run bucket/set {FLAGS}"))
    );
    assert!(
        other.take().iter().all(|it| !it.headers.contains("hush") && !it.headers.contains("Basic"))
    );
}

#[test]
fn what_must_be_on_a_file_system_is_refused_at_a_url() {
    let (folder, url) = (tempfile::tempdir().unwrap(), "http://me:hush@127.0.0.1:1/a?hush");
    let flags = ["--save", "--resume", "--log", "--dump", "--metrics"];
    let runs = flags.map(|flag| format!("run DIGITS --batch 4 --steps 12 {flag}"));
    let others = ["audit", "analyze", "criteo prepare --out out"];
    for line in runs.iter().map(String::as_str).chain(others) {
        assert!(!refusal(&folder, &format!("{line} {url}"), &["not at a URL"]).contains("hush"));
    }
    assert!(!folder.path().join("http:").exists());
}

#[test]
fn a_login_and_a_query_go_with_each_request_and_into_no_file() {
    let folder = data_set(2, 30, 100);
    let server = Server::faulty(&folder, |request| {
        // "me:hush/1"
        let known =
            request.headers.contains("Basic bWU6aHVzaC8x") && request.target.ends_with("?key=hush");
        if known { Fault::None } else { Fault::Status(401) }
    });
    let data =
        server.address.replace("//", "//me:hush%2F1@") + "/bucket/set/s{00..01}.tar?key=hush";
    let line = format!("run {data} {FLAGS} --log out --save out --metrics out --profile out");
    let (code, printed, errors) = outcome(&folder, &line);
    assert!(code == 0 && !(printed + &errors).contains("hush"), "{errors}");
    let files = walkdir::WalkDir::new(folder.path().join("out")).into_iter().flatten();
    let contents: Vec<_> = files.filter_map(|file| fs::read(file.path()).ok()).collect();
    assert!(contents.len() >= 4 && !String::from_utf8_lossy(&contents.concat()).contains("hush"));

    fs::write(folder.path().join("bad.toml"), format!("[[source]]\npaths = \"{data}\"")).unwrap();
    assert!(!refusal(&folder, "run bad.toml", &["bad.toml:2"]).contains("hush"));
}

#[test]
fn a_host_that_never_answers_and_a_file_that_is_no_shard_are_refused() {
    let folder = data_set(1, 30, 100);
    // A client's port refuses connections, and no other test's server can take it.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let closed = client.local_addr().unwrap();
    refusal(
        &folder,
        &format!("run http://{closed}/a.tar {FLAGS}"),
        &[&closed.to_string(), "no connection"],
    );

    let server = Server::new(&folder);
    let shard = fs::read(folder.path().join("bucket/set/s00.tar")).unwrap();
    for (bytes, words) in
        [(&shard[..0], "is empty"), (&shard[..5000], "ends inside"), (b"<html>", "HTML")]
    {
        fs::write(folder.path().join("a.tar"), bytes).unwrap();
        refusal(&folder, &format!("run {}/a.tar {FLAGS}", server.address), &["/a.tar: ", words]);
    }
    refusal(&folder, &format!("run {}/bucket/set {FLAGS}", server.address), &["cannot be listed"]);
    refusal(
        &folder,
        &format!("{} run s3://bucket/none {FLAGS}", server.variables()),
        &["holds no .tar"],
    );
    refusal(&folder, &format!("run hdfs://a/b.tar {FLAGS}"), &["a URL starts with s3://"]);
}

#[test]
fn sigterm_saves_at_once_although_the_store_has_stalled() {
    let folder = data_set(4, 30, 100);
    output(&folder, "index bucket/set");
    let (stalled, waiting) = std::sync::mpsc::channel();
    let server = Server::faulty(&folder, move |request| match is_shard(request, "s02.tar") {
        true => (stalled.send(()), Fault::StallBefore).1,
        false => Fault::None,
    });
    let line = format!(
        "FEEDLINE_STALL_SECONDS=500 run {}/bucket/set {FLAGS} --save state",
        server.address
    );
    let mut child = command(&folder, &line);
    let child = child
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    waiting.recv().unwrap();
    crate::common::terminate(&child);
    let before = child.wait_with_output().unwrap();
    assert_eq!(before.status.code(), Some(143));
    let after = output(&folder, &format!("run bucket/set {FLAGS} --resume state"));
    assert!(
        String::from_utf8(before.stdout).unwrap() + &after
            == output(&folder, &format!("run bucket/set {FLAGS}"))
    );
}
