//! `xla_digits`, as a user runs it.

use std::process::Command;

use serde_json::Value;

use crate::plugin_files::skip;
use crate::runtime;

#[test]
fn the_digits_are_learned_and_a_run_saved_on_8_devices_goes_on_on_4() {
    let Some(_) = runtime(8) else { return };
    let this = std::env::current_exe().unwrap();
    let example = Some(this.parent().unwrap().with_file_name("examples/xla_digits"));
    let built = example.filter(|example| example.exists());
    let Some(example) = built.or_else(|| skip("the example is not built")) else { return };
    let (folder, digits) =
        (tempfile::tempdir().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../data/digits"));
    let run = |flags: &str| -> Value {
        let data = [format!("--train={digits}/train"), format!("--test={digits}/test")];
        let mut command = Command::new(&example);
        let output =
            command.args(data).args(flags.split(' ')).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    };
    let whole = run("--steps 200 --devices 8");
    run("--steps 77 --devices 8 --save state");
    let resumed = run("--steps 200 --devices 4 --resume state");
    assert_eq!((&whole["eval_samples"], &resumed["step"]), (&357.into(), &200.into()));
    assert!(whole["eval_accuracy"].as_f64().unwrap() >= 0.9, "{whole}");
    let ratio = resumed["loss"].as_f64().unwrap() / whole["loss"].as_f64().unwrap();
    assert!((ratio - 1.0).abs() < 1e-3, "{resumed} {whole}");
}
