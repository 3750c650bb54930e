//! The commands of the manual's guide work, and print what it says.

mod common;

use std::fs;

use common::outcome;

#[test]
fn the_guide_to_a_language_model_runs_as_written() {
    let folder = tempfile::tempdir().unwrap();
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/../data");
    std::os::unix::fs::symlink(data, folder.path().join("data")).unwrap();
    let (mut file, mut printed, mut commands) = (String::new(), String::new(), 0);
    for block in include_str!("../../docs/language-model.md").split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("toml", text) => {
                file += text;
                fs::write(folder.path().join("lm.toml"), &file).unwrap();
            }
            ("sh", lines) => {
                printed.clear();
                for line in lines.lines() {
                    let (code, _, errors) =
                        outcome(&folder, line.strip_prefix("feedline ").unwrap());
                    assert_eq!(code, 0, "{line}: {errors}");
                    (printed, commands) = (printed + &errors, commands + 1);
                }
            }
            (_, lines) => {
                lines.lines().for_each(|line| assert!(printed.contains(line), "{line}\n{printed}"));
            }
        }
    }
    assert!(commands >= 7);
}
