//! Loading plugins, and what only a wrapper in C around the real one can reach: the key-value
//! callbacks and the profiler.

use std::env;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use feedline_core::Result;
use feedline_loader::{Array, World};
use feedline_monitor::{Capture, Profiler};
use feedline_xla::{Client, Mesh, Program, Rendezvous};

use crate::placement::refused;
use crate::plugin_files::headers;

fn wrapper(folder: &Path, name: &str, flags: &[&str]) -> Option<PathBuf> {
    let (source, library) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/wrapper.c"), folder.join(name));
    let mut compile = Command::new("cc");
    compile.args([source, "-shared", "-fPIC", "-I"]).arg(headers()?).args(flags);
    assert!(compile.arg("-o").arg(&library).status().unwrap().success());
    Some(library)
}

#[test]
fn a_missing_plugin_says_how_to_get_one_and_bad_settings_never_reach_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plugin.so");
    let builder = || Client::builder().plugin(&path);
    refused(builder().build(), "plugin.so: not a PJRT plugin");
    refused(builder().build(), "pip install xla-cpu-pjrt");
    refused(builder().option("cpu_device_count", "8").build(), "must be an integer");
    refused(builder().cpu_devices(0).build(), "CPU devices, not 0");
    refused(builder().option("cpu_device_count", -1).build(), "CPU devices, not -1");
    refused(builder().in_flight(33).build(), "in flight, not 33");
}

#[test]
fn a_library_of_another_version_or_kind_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (name, flags, words) in [
        ("new.so", &["-DMAJOR=1", "-DMINOR=81"][..], "version 1.81"),
        ("old.so", &["-DMAJOR=0", "-DMINOR=40"], "version 0.40"),
        ("other.so", &["-DGetPjrtApi=Other"], "GetPjrtApi"),
    ] {
        let Some(library) = wrapper(folder.path(), name, flags) else { return };
        refused(Client::builder().plugin(library).build(), words);
    }
}

#[test]
fn a_plugins_profiler_is_found_and_its_data_written() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let Some(library) = wrapper(folder.path(), "wrapper.so", &[]) else { return Ok(()) };
    assert!(Client::builder().build()?.profiler().is_none());
    let client = Client::builder().plugin(library).build()?;
    let (mut profiler, capture) =
        (client.profiler().unwrap(), Capture::new(folder.path().join("step-9"), 3));
    for _ in 0..2 {
        profiler.start(&capture)?;
        refused(client.profiler().unwrap().start(&capture), "profiler: already running");
        let path = profiler.stop(&capture)?;
        assert_eq!(path, folder.path().join("plugins/profile/step-9/rank-3.xplane.pb"));
        assert_eq!(std::fs::read(path).unwrap(), b"\x22\x02hi\x0a\x00");
    }
    Ok(())
}

#[test]
fn each_run_has_the_next_launch_id() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let Some(library) = wrapper(folder.path(), "wrapper.so", &[]) else { return Ok(()) };
    let client = Client::builder().plugin(library).build()?;
    let text = "func.func @main(%x: tensor<i32>) -> tensor<i32> { return %x : tensor<i32> }";
    let same = Program::compile(&client, text, &Mesh::line("x", [client.devices()[0]])?)?;
    let x = same.argument(0, Array::scalar(5i32))?;
    for _ in 0..3 {
        assert_eq!(same.run([&x])?[0].to_host()?, Array::scalar(5i32));
    }
    Ok(())
}

/// One rank of the job that the test below starts.
fn meet(library: &str) -> Result<()> {
    let rendezvous = match env::var("MEETING_FOLDER") {
        Ok(folder) => Rendezvous::folder(folder, &World::from_env()?)?,
        Err(_) => Rendezvous::from_env()?,
    };
    let client = Client::builder().plugin(library).rendezvous(rendezvous).build();
    refused(client, "the job has 2 processes, but the plugin sees the devices of 1");
    Ok(())
}

#[test]
fn two_processes_meet_through_the_c_callbacks() -> Result<()> {
    if let Ok(library) = env::var("WRAPPER") {
        return meet(&library);
    }
    let folder = tempfile::tempdir().unwrap();
    let Some(library) = wrapper(folder.path(), "wrapper.so", &[]) else { return Ok(()) };
    let (meeting, test) = (folder.path().join("meeting"), std::thread::current());
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let port = (free - 1).to_string();
    let by_folder = [("MEETING_FOLDER", meeting.to_str().unwrap())];
    for place in [&by_folder[..], &[("MASTER_ADDR", "127.0.0.1"), ("MASTER_PORT", &port)]] {
        let start = |rank: usize| {
            let mut command = Command::new(env::current_exe().unwrap());
            command.args(["--exact", test.name().unwrap()]).env("WRAPPER", &library);
            command.env("RANK", rank.to_string()).env("WORLD_SIZE", "2").envs(place.to_vec());
            let process = command.stdout(Stdio::piped()).spawn().unwrap();
            // Rank 1 has to wait for rank 0 to be there.
            std::thread::sleep(std::time::Duration::from_millis(300 * rank as u64));
            (rank, process)
        };
        for (rank, process) in [1, 0].map(start) {
            let output = process.wait_with_output().unwrap();
            let (printed, other) = (String::from_utf8_lossy(&output.stdout), 1 - rank);
            let value = format!("topology/{other} = 3 bytes: 7 0 {other}\n");
            let expected = format!(
                "node {rank} of 2\n{value}{value}error 5: no process has set the key never\n\
                 error 4: no process set the key never in time\n{}",
                if rank == 0 { "done = 0 bytes:\n" } else { "" }
            );
            assert!(output.status.success() && printed.contains(&expected), "{printed}");
        }
    }
    refused(Rendezvous::folder(meeting, &World::new(1, 2)), "a rank 1 has met here before");
    Ok(())
}
