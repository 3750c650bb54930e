//! Several ranks, and several jobs, that share folders.

mod common;

use std::fs;
use std::path::Path;

use common::{DIGITS, outcome, output, refusal, steps};
use tempfile::tempdir;

#[test]
fn a_rollback_stays_rolled_back_even_to_step_0() {
    let folder = tempdir().unwrap();
    let run = "run DIGITS --batch 8 --save state --keep 99";
    output(&folder, &format!("{run} --steps 0"));
    output(&folder, &format!("{run} --steps 90 --save-every 10"));
    for (from, end) in [(70, 75), (70, 71), (35, 35), (0, 5)] {
        output(&folder, &format!("{run} --resume state --from-step {from} --steps {end}"));
        let resumed = steps(&folder, "run DIGITS --batch 8 --resume state --steps 99 --print");
        assert_eq!(resumed[0]["step"], end);
    }
}

#[test]
fn a_rank_that_sees_other_data_stops_before_its_first_step() {
    for shared in ["--save out", "--log out", "--log out --log-format energon", "--log out --eval"]
    {
        let folder = tempdir().unwrap();
        let arrive = |name: &str| fs::copy(Path::new(DIGITS).join(name), folder.path().join(name));
        let rank = |rank| {
            format!("run *.tar --batch 8 --steps 9 --print {shared} --ranks 2 --rank {rank}")
        };
        arrive("digits-00.tar").unwrap();
        output(&folder, &rank(0));
        refusal(&folder, &format!("{} --seed 1", rank(1)), &["out: ", "seed 0, not"]);
        arrive("digits-01.tar").unwrap();
        let (code, printed, errors) = outcome(&folder, &rank(1));
        assert!(code == 2 && printed.is_empty() && errors.contains("other data"), "{errors}");
        fs::remove_file(folder.path().join("digits-01.tar")).unwrap();
        output(&folder, &rank(1));
    }
}

#[test]
fn later_jobs_and_evaluations_may_share_a_folder_of_logs() {
    let folder = tempdir().unwrap();
    for (job, ranks) in [("--seed 1", [0, 1]), ("--seed 2", [1, 0]), ("--eval", [0, 1])] {
        for rank in ranks {
            output(
                &folder,
                &format!("run DIGITS --batch 8 --steps 2 --log out {job} --ranks 2 --rank {rank}"),
            );
        }
    }
    assert_eq!(fs::read_dir(folder.path().join("out")).unwrap().count(), 6);
}

#[test]
fn a_released_folder_takes_the_saves_of_the_run_that_resumes_it() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/v1");
    for name in ["plain", "mix", "packed", "criteo"] {
        let (folder, step) = (tempdir().unwrap(), "step-000000000100");
        fs::create_dir(folder.path().join(step)).unwrap();
        for file in fs::read_dir(stored.join(name).join(step)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.path().join(step).join(file.file_name())).unwrap();
        }
        let run =
            format!("run {}/{name}.toml --resume . --save . --keep 1 --print", stored.display());
        for step in [100, 101] {
            assert_eq!(steps(&folder, &format!("{run} --steps {}", step + 1))[0]["step"], step);
        }
        assert!(!folder.path().join(step).exists(), "{name}: it is never pruned");
    }
}

#[test]
fn ranks_dump_to_files_of_their_own_and_say_which_variables_placed_them() {
    let folder = tempdir().unwrap();
    for rank in 0..2 {
        let variables = format!("TPU_WORKER_ID={rank} TPU_WORKER_HOSTNAMES=a,b");
        let said = format!("rank {rank} of 2, from TPU_WORKER_ID and TPU_WORKER_HOSTNAMES");
        for line in ["run DIGITS --dump out", "order --samples 9"] {
            assert!(
                outcome(&folder, &format!("{variables} {line} --batch 8 --steps 1"))
                    .2
                    .contains(&said)
            );
        }
        assert!(folder.path().join(format!("out/step-000000.rank-{rank}.npz")).exists());
    }
    let pod = "JOB_COMPLETION_INDEX=1 run DIGITS --batch 8 --steps 1";
    refusal(&folder, pod, &["JOB_COMPLETION_INDEX", "--ranks"]);
    output(&folder, &format!("{pod} --rank 1 --ranks 2"));
}
