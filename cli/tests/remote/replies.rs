//! Replies that are valid but unusual give the same batches, and a pause that is asked for is kept.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::common::{output, refusal};
use crate::data_set;
use crate::server::{Fault, Server};

const FLAGS: &str = "--batch 8 --lanes 2 --epochs 2 --shuffle window --print";

#[test]
fn valid_replies_give_the_batches_of_the_disk() {
    let folder = data_set(2, 30, 100);
    let wanted = output(&folder, &format!("run bucket/set {FLAGS}"));
    let kinds: [fn() -> Fault; 5] = [
        || Fault::Chunked,
        || Fault::Short(3000),
        || Fault::Header("Content-Disposition: inline; filename=\"größe\"\r\nETag: \"ö\"".into()),
        || Fault::Header("Last-Modified: Tuesday, 14-Nov-23 22:13:20 GMT".into()),
        || Fault::Header("x-amz-meta-name: größe\r\nLast-Modified: yesterday".into()),
    ];
    for kind in kinds {
        let server = Server::faulty(&folder, move |_| kind());
        for root in [&server.address, "s3:/", "az:/"] {
            let line =
                format!("{} run {root}/bucket/set/s{{00..01}}.tar {FLAGS}", server.variables());
            assert!(output(&folder, &line) == wanted, "{root}");
        }
    }
}

#[test]
fn replicas_may_have_their_own_etags_but_not_their_own_bytes() {
    let folder = data_set(1, 30, 2000);
    let tagged = |tag: usize| move |_: &_| Fault::Header(format!("ETag: \"{tag}\""));
    let replicas = [0, 1, 2].map(|tag| Server::faulty(&folder, tagged(tag)).address);
    let balanced = |replicas: Vec<String>| {
        let balancer = Server::faulty(&folder, move |request| {
            Fault::Redirect(replicas[request.number % replicas.len()].clone() + &request.target)
        });
        format!("run {}/bucket/set/s00.tar {FLAGS}", balancer.address)
    };
    let wanted = output(&folder, &format!("run bucket/set {FLAGS}"));
    assert!(output(&folder, &balanced(replicas.to_vec())) == wanted);

    let other = data_set(1, 30, 2000);
    let path = other.path().join("bucket/set/s00.tar");
    let bytes = fs::read(&path).unwrap().into_iter().map(|byte| if byte == 7 { 8 } else { byte });
    fs::write(&path, Vec::from_iter(bytes)).unwrap();
    let stale = Server::faulty(&other, tagged(3)).address;
    let line = balanced(vec![replicas[0].clone(), stale]);
    refusal(&folder, &line, &["s00.tar was changed during the run"]);
}

#[test]
fn a_reply_from_a_cache_is_as_old_as_it_says() {
    let folder = data_set(1, 30, 100);
    output(&folder, "index bucket/set");
    // It was cached just as it was written, an hour ago.
    let server = Server::faulty(&folder, |request| {
        if request.target.ends_with(".fidx") {
            std::thread::sleep(Duration::from_millis(2200));
        }
        let time = "Mon, 01 Jan 2024 00:10:00 GMT";
        Fault::Header(format!("ETag: 1\r\nDate: {time}\r\nAge: 3600\r\nLast-Modified: {time}"))
    });
    output(&folder, &format!("{} run s3://bucket/set/s00.tar {FLAGS}", server.variables()));
}

#[test]
fn no_request_comes_within_a_pause_that_is_longer_than_the_time_for_retries() {
    let folder = data_set(2, 30, 100);
    for header in ["Retry-After: 1", "RateLimit: \"resolvers\";r=0;t=1"] {
        let times = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&times);
        let server = Server::faulty(&folder, move |request| {
            noted.lock().unwrap().push(Instant::now());
            if request.number == 0 { Fault::Refusal(429, header.into()) } else { Fault::None }
        });
        let line = format!("run {}/bucket/set/s00.tar {FLAGS}", server.address);
        output(&folder, &format!("FEEDLINE_RETRY_SECONDS=0.1 {line}"));
        let times = times.lock().unwrap();
        assert!(times[1] - times[0] >= Duration::from_secs(1));
    }
    for (header, words) in
        [("Retry-After: 0", "tried for"), ("Retry-After: 86400", "asked to wait")]
    {
        let server = Server::faulty(&folder, move |_| Fault::Refusal(503, header.into()));
        let line = format!("FEEDLINE_RETRY_SECONDS=0.2 run {}/a.tar {FLAGS}", server.address);
        refusal(&folder, &line, &[words]);
    }
}
