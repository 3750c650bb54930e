//! Credentials go only to the origin that the user named.

use crate::common::{output, refusal};
use crate::data_set;
use crate::server::{Fault, Server};

const FLAGS: &str = "--batch 8 --eval --print";

#[test]
fn no_credential_reaches_another_origin_over_a_chain_of_redirects() {
    let folder = data_set(1, 30, 100);
    let wanted = output(&folder, &format!("run bucket/set {FLAGS}"));
    let other = Server::faulty(&folder, |request| match request.target.strip_prefix("/hop") {
        Some(rest) => Fault::Redirect(rest.into()),
        None => Fault::Header("ETag: \"1\"\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT".into()),
    });
    let address = other.address.clone();
    // Like many servers, it copies the query into its redirects.
    let named = Server::faulty(&folder, move |request| {
        Fault::Redirect(match request.target.strip_prefix("/own") {
            Some(rest) => format!("{address}/hop{rest}"),
            None => format!("/own{}", request.target),
        })
    });
    let web = named.address.replace("//", "//me:hush@") + "/bucket/set/s00.tar?key=hush";
    for data in [&web, "s3://bucket/set", "gs://bucket/set", "az://bucket/set/s00.tar"] {
        assert_eq!(output(&folder, &format!("{} run {data} {FLAGS}", named.variables())), wanted);
        for request in other.take() {
            let headers = request.headers;
            assert!(!headers.contains("hush") && !headers.contains("authorization"), "{headers}");
        }
        for request in named.take() {
            let headers = request.headers;
            assert!(headers.contains("authorization") || headers.contains("sig=hush"), "{headers}");
        }
    }
}

#[test]
fn a_redirect_that_leads_nowhere_is_an_error() {
    let folder = data_set(1, 1, 1);
    for (location, words) in [("/again.tar", "10 redirects"), ("file:///a.tar", "not an HTTP URL")]
    {
        let server = Server::faulty(&folder, move |_| Fault::Redirect(location.into()));
        refusal(&folder, &format!("run {}/a.tar {FLAGS}", server.address), &[words]);
    }
}
