//! Checkpoints that earlier versions of the format stored, which every release must go on from. They
//! hold fingerprints of the data and the pipeline, so those cannot change either. Never write them again.

mod common;

use std::fs;

use common::{keys, outcome, output, refusal, steps};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/v1");

#[test]
fn checkpoints_of_sound_runs_resume_with_the_batches_that_they_had() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["plain", "mix", "criteo"] {
        let wanted = fs::read_to_string(format!("{STORED}/{name}.jsonl")).unwrap();
        let run = format!("run {STORED}/{name}.toml --steps 102 --print");
        let (code, printed, errors) = outcome(&folder, &format!("{run} --resume {STORED}/{name}"));
        assert!(code == 0 && printed == wanted && !errors.contains("corrected"), "{errors}");
        assert_eq!(output(&folder, &format!("{run} --from-step 100")), wanted);
    }
}

/// Its two lanes each had one half of a compressed shard, in every epoch.
#[test]
fn a_checkpoint_of_an_uneven_run_resumes_at_its_step_in_the_corrected_order() {
    let folder = tempfile::tempdir().unwrap();
    let run = format!("run {STORED}/packed.toml --print --save state");
    let (code, _, errors) =
        outcome(&folder, &format!("{run} --resume {STORED}/packed --steps 100"));
    assert!(code == 0 && errors.contains("step 100 in the corrected order"), "{errors}");

    let (code, printed, errors) = outcome(&folder, &format!("{run} --resume state --steps 200"));
    assert!(code == 0 && !errors.contains("corrected"), "{errors}");
    let run = format!("run {STORED}/packed.toml --print --resume {STORED}/packed --steps 200");
    assert_eq!(output(&folder, &run), printed);
    let first_lane = keys(&steps(&folder, &format!("{run} --rank 0 --ranks 2")));
    let documents = first_lane.iter().flat_map(|row| row.as_array().unwrap());
    assert_eq!(documents.collect::<std::collections::HashSet<_>>().len(), 40);
}

/// `long.toml` has rows of 4 tokens, to which version 1 cut the documents.
#[test]
fn a_checkpoint_that_cut_documents_goes_on_splitting_or_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let resume = format!("--resume {STORED}/long --print --steps 12");
    let (code, printed, errors) = outcome(&folder, &format!("run {STORED}/long.toml {resume}"));
    assert!(code == 0 && errors.contains("long documents lost their ends"), "{errors}");
    assert!(printed.starts_with(r#"{"step": 10,"#) && printed.contains("piece_offsets"));

    let file = fs::read_to_string(format!("{STORED}/long.toml")).unwrap();
    let file = file.replace("tokens.tar.gz", &format!("{STORED}/tokens.tar.gz"));
    fs::write(folder.path().join("cut.toml"), format!("pack_long = 'truncate'\n{file}")).unwrap();
    let (code, printed, errors) = outcome(&folder, &format!("run cut.toml {resume} --save state"));
    assert!(code == 0 && !errors.contains("corrected"), "{errors}");
    assert_eq!(printed, fs::read_to_string(format!("{STORED}/long.jsonl")).unwrap());
    let change = format!("run {STORED}/long.toml --resume state");
    refusal(&folder, &change, &["pack_long truncate, not split"]);
}

#[test]
fn locate_follows_a_packed_job_from_its_checkpoint_of_version_1() {
    let folder = tempfile::tempdir().unwrap();
    let (job, key) = (format!("{STORED}/long.toml"), "text:tokens.tar.gz/07");
    output(&folder, &format!("run {job} --resume {STORED}/long --steps 20 --save state"));
    let mut wanted = Vec::new();
    for step in steps(&folder, &format!("run {job} --resume state --steps 2000 --print")) {
        for (row, keys) in step["keys"].as_array().unwrap().iter().enumerate() {
            if keys.as_array().unwrap().contains(&key.into()) {
                wanted.push(format!("step {}, row {row}", step["step"]));
            }
        }
    }
    let found = output(&folder, &format!("locate {job} --key {key} --epochs 3 --resume state"));
    let found: Vec<String> =
        found.lines().map(|line| line.split_once(": ").unwrap().1.into()).collect();
    assert!(found.len() >= 2 && wanted.starts_with(&found), "{found:?} {wanted:?}");
}

/// Version 1 had evaluated the first six documents, one in each row.
#[test]
fn a_half_finished_evaluation_goes_on_with_every_piece_of_the_other_documents() {
    let folder = tempfile::tempdir().unwrap();
    let pieces = |flags: &str| -> Vec<String> {
        let run = format!("run {STORED}/long.toml --eval --print {flags}");
        let rows = keys(&steps(&folder, &run));
        let keys = rows.iter().filter_map(|row| row.as_array()).flatten();
        keys.map(|key| key.as_str().unwrap().into()).collect()
    };
    let mut wanted = pieces("");
    wanted.retain(|key| key.as_str() >= "text:tokens.tar.gz/06");
    let mut rest = pieces(&format!("--resume {STORED}/eval --steps 6 --save state"));
    rest.extend(pieces("--resume state"));
    wanted.sort();
    rest.sort();
    assert!(rest == wanted && wanted.len() > 34, "{rest:?}");
}

#[test]
fn a_checkpoint_after_a_padded_step_loses_nothing_in_a_longer_run() {
    let folder = tempfile::tempdir().unwrap();
    let run = format!("run {STORED}/plain.toml --resume {STORED}/padded --epochs 2 --print");
    assert!(outcome(&folder, &run).2.contains("step 90 in the corrected order"));
    let mut second = keys(&steps(&folder, &run));
    second.retain(|key| !key.is_null());
    assert_eq!(
        (second.len(), second.iter().collect::<std::collections::HashSet<_>>().len()),
        (357, 357)
    );
}

/// Version 1 left out the shard's links, and with them a whole sample.
#[test]
fn a_checkpoint_of_misread_data_resumes_and_is_saved_over_in_its_own_folder() {
    let folder = tempfile::tempdir().unwrap();
    let step = folder.path().join("state/step-000000000003");
    fs::create_dir_all(&step).unwrap();
    for file in
        fs::read_dir(format!("{STORED}/links/step-000000000003")).unwrap().map(Result::unwrap)
    {
        fs::copy(file.path(), step.join(file.file_name())).unwrap();
    }
    let run = format!("run {STORED}/links.toml --resume state --save state --print");
    let (code, printed, errors) = outcome(&folder, &format!("{run} --steps 5"));
    assert!(code == 0 && errors.contains("step 3 in the corrected order"), "{errors}");
    assert!(printed.starts_with(r#"{"step": 3,"#));
    assert_eq!(steps(&folder, &format!("{run} --steps 6"))[0]["step"], 5);
}
