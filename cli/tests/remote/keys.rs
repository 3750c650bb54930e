//! AWS's profiles, and keys that expire.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tempfile::TempDir;

use crate::common::{output, refusal};
use crate::data_set;
use crate::server::{Fault, Server};

const RUN: &str = "run s3://bucket/set --batch 8 --epochs 2 --print";

/// Variables for a user whose home is `folder`, and whose metadata service is `server` too.
fn user(folder: &TempDir, server: &Server, profile: &str) -> String {
    let (home, address) = (folder.path().display(), &server.address);
    let config = format!("[profile lab]\nregion = eu-north-1\nendpoint_url = {address}\n{profile}");
    fs::create_dir_all(folder.path().join(".aws")).unwrap();
    fs::write(folder.path().join(".aws/config"), config).unwrap();
    format!(
        "HOME={home} PATH=/usr/bin:/bin AWS_PROFILE=lab AWS_EC2_METADATA_DISABLED=true \
         AWS_EC2_METADATA_SERVICE_ENDPOINT={address} AWS_METADATA_ENDPOINT={address}"
    )
}

fn credentials(key: &str) -> String {
    format!("[lab]\naws_access_key_id = {key}\naws_secret_access_key = hush-hush\n")
}

#[test]
fn a_profile_gives_the_endpoint_and_the_region_and_keys_that_are_read_again_when_they_expire() {
    let folder = data_set(2, 30, 100);
    let (file, has_expired) = (folder.path().join(".aws/credentials"), AtomicBool::new(false));
    let renewed = file.clone();
    let server = Server::faulty(&folder, move |request| {
        if request.number == 20 {
            fs::write(&renewed, credentials("NEW")).unwrap();
            has_expired.store(true, Relaxed);
        }
        match request.headers.contains("=OLD/") && has_expired.load(Relaxed) {
            true => Fault::Refusal(400, "x-error-code: ExpiredToken".into()),
            false => Fault::None,
        }
    });
    let variables = user(&folder, &server, "");
    fs::write(file, credentials("OLD")).unwrap();
    let wanted = output(&folder, &RUN.replace("s3://", ""));
    assert!(output(&folder, &format!("{variables} {RUN}")) == wanted);
    let requests = server.take();
    assert!(requests.iter().all(|it| it.headers.contains("/eu-north-1/s3/")));
    assert!(requests.last().unwrap().headers.contains("=NEW/"));
}

#[test]
fn a_process_is_asked_again_before_its_keys_expire() {
    let folder = data_set(1, 30, 100);
    let has_paused = Arc::new(AtomicBool::new(false));
    let server = Server::faulty(&folder, move |_| match has_paused.swap(true, Relaxed) {
        false => Fault::Refusal(503, "Retry-After: 2".into()),
        true => Fault::None,
    });
    let script = r#"echo >> calls; end=$(date -u -d '3 seconds' +%FT%TZ)
        echo '{"Version":1,"AccessKeyId":"K'$(wc -l < calls)'","SecretAccessKey":"s","Expiration":"'$end'"}'"#;
    fs::write(folder.path().join("keys.sh"), script).unwrap();
    output(
        &folder,
        &format!("{} {RUN}", user(&folder, &server, "credential_process = sh keys.sh")),
    );
    let requests = server.take();
    assert!(requests[0].headers.contains("=K1/") && requests[1].headers.contains("=K2/"));
    assert!(fs::read(folder.path().join("calls")).unwrap().len() < requests.len() / 4);
}

#[test]
fn keys_that_stay_expired_or_are_missing_get_their_own_advice() {
    let folder = data_set(1, 30, 100);
    let server =
        Server::faulty(&folder, |_| Fault::Refusal(400, "x-error-code: ExpiredToken".into()));
    let profile = user(&folder, &server, "");
    refusal(&folder, &format!("{profile} {RUN}"), &["no AWS credentials", "AWS_SKIP_SIGNATURE"]);
    assert!(server.take().is_empty(), "the metadata service is asked");

    let hanging = user(&folder, &server, "credential_process = sleep 2");
    refusal(&folder, &format!("FEEDLINE_RETRY_SECONDS=0.2 {hanging} {RUN}"), &["none came in"]);

    user(&folder, &server, "");
    fs::write(folder.path().join(".aws/credentials"), credentials("OLD")).unwrap();
    let older_name = profile.replace("AWS_PROFILE=", "AWS_PROFILE= AWS_DEFAULT_PROFILE=");
    for variables in [profile, older_name, server.variables()] {
        let errors =
            refusal(&folder, &format!("{variables} {RUN}"), &["have expired", "renew them"]);
        assert!(!errors.contains("hush"));
    }
}
