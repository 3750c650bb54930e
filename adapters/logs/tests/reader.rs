//! Whole folders of logs: restarts, replicas, several loaders, pictures and the report.

use std::fmt::Write as _;
use std::io::Write as _;
use std::ops::Range;
use std::path::Path;

use feedline_core::{Fingerprint, SampleId, SampleRng};
use feedline_logs::{Drawing, Format, Header, Kind, Log, Modality, Reader, Recorder, SourceInfo};
use tempfile::{TempDir, tempdir};

const SAMPLES: u64 = 480;
const BATCH: u64 = 24;

/// Rank `rank` of `ranks` at `step` of a sound order, with 20 steps to an epoch.
fn batch(step: u64, rank: u64, ranks: u64) -> Vec<SampleId> {
    let epoch = step * BATCH / SAMPLES;
    let mut rng = SampleRng::keyed(Fingerprint::new().word(epoch));
    let mut order: Vec<u64> = (0..SAMPLES).collect();
    order.sort_by_cached_key(|_| rng.below(u64::MAX));
    let rows = order.into_iter().skip((step * BATCH % SAMPLES + rank * BATCH / ranks) as usize);
    rows.take((BATCH / ranks) as usize).map(|index| SampleId { source: 0, epoch, index }).collect()
}

fn keys(step: u64, rank: u64, ranks: u64) -> Vec<u64> {
    batch(step, rank, ranks).iter().map(|id| id.index).collect()
}

fn record(dir: &Path, format: Format, run: Header, steps: Range<u64>, share: (u64, u64)) {
    let run = run.first_step(steps.start).source(SourceInfo::new("", SAMPLES));
    let mut recorder = Recorder::create(dir, &run, format).unwrap();
    for step in steps {
        let ids = batch(step, share.0, share.1);
        recorder.record(step, &ids, ids.iter().map(|id| id.index.to_string())).unwrap();
    }
}

fn append(dir: &TempDir, name: &str, lines: impl IntoIterator<Item = String>) {
    let mut file =
        std::fs::File::options().append(true).create(true).open(dir.path().join(name)).unwrap();
    lines.into_iter().for_each(|line| writeln!(file, "{line}").unwrap());
}

fn plain(rank: u64, step: u64, keys: Vec<u64>) -> String {
    format!(r#"{{"rank": {rank}, "step": {step}, "keys": {keys:?}}}"#)
}

fn energon(id: u64, training: bool, steps: Range<u64>) -> Vec<String> {
    let config =
        format!(r#"{{"map_fn_config": {{"training": {training}, "_path": "/data/{id}"}}}}"#);
    let first =
        format!(r#"{{"t": "SavableLoader.__init__", "r": 0, "id": {id}, "config": {config}}}"#);
    let batches = steps.enumerate().map(|(count, step)| {
        let mut line = format!(r#"{{"t": "SavableDataLoader.yield", "r": 0, "id": {id}, "#);
        let (worker, made, keys) = (step % 2, step / 2, keys(step, 0, 1));
        write!(line, r#""worker_id": {worker}, "worker_idx": {made}, "global_idx": {count}, "keys": {keys:?}}}"#).unwrap();
        line
    });
    [first].into_iter().chain(batches).collect()
}

fn read(dir: &TempDir) -> Log {
    Reader::new([dir.path()]).read().unwrap()
}

/// The findings, the deliveries that the audit counts, and the steps of the picture.
fn outcome(dir: &TempDir) -> (Vec<Kind>, u64, u64) {
    let log = read(dir);
    let verdict = log.audit(None).unwrap();
    let kinds = verdict.findings.iter().map(|finding| finding.kind).collect();
    (kinds, verdict.deliveries, log.draw(&Drawing::new()).unwrap().steps())
}

#[test]
fn a_killed_run_resumed_on_fewer_ranks_is_sound_in_both_formats() {
    for format in [Format::Native, Format::Energon] {
        let dir = tempdir().unwrap();
        for (ranks, steps) in [(4, 0..33), (3, 25..70)] {
            for rank in 0..ranks {
                let end = steps.end + if ranks == 4 { rank } else { 0 };
                record(
                    dir.path(),
                    format,
                    Header::new(BATCH).rank(rank as u32, ranks as u32),
                    steps.start..end,
                    (rank, ranks),
                );
            }
        }
        assert_eq!(outcome(&dir), (vec![], 70 * BATCH, 70));
    }
}

#[test]
fn hosts_with_the_same_rows_are_replicas_and_with_other_rows_overlap() {
    let (replicas, copies) = (tempdir().unwrap(), tempdir().unwrap());
    for rank in 0..4 {
        let (run, half) = (Header::new(BATCH).rank(rank, 4), u64::from(rank / 2));
        let rows = std::iter::once(half * 12..half * 12 + 12);
        record(replicas.path(), Format::Native, run.clone().rows(rows), 0..40, (half, 2));
        record(copies.path(), Format::Native, run, 0..40, (half, 2));
    }
    assert_eq!(outcome(&replicas), (vec![], 40 * BATCH, 40));
    assert_eq!(outcome(&copies).0, [Kind::RanksOverlap]);
}

#[test]
fn one_rank_of_a_feedline_run_misses_nothing() {
    let dir = tempdir().unwrap();
    record(dir.path(), Format::Native, Header::new(BATCH).rank(0, 2), 0..100, (0, 2));
    assert_eq!(outcome(&dir).0, []);
}

#[test]
fn plain_steps_redone_on_fewer_ranks_count_once() {
    for name_of_resumed in [|_| "all.jsonl".to_owned(), |rank| format!("resumed-{rank}.jsonl")] {
        let dir = tempdir().unwrap();
        let first =
            (0..33).flat_map(|step| (0..4).map(move |rank| plain(rank, step, keys(step, rank, 4))));
        append(&dir, "all.jsonl", first);
        for rank in 0..2 {
            append(
                &dir,
                &name_of_resumed(rank),
                (25..70).map(|step| plain(rank, step, keys(step, rank, 2))),
            );
        }
        assert_eq!(outcome(&dir), (vec![], 70 * BATCH, 70));
    }
}

#[test]
fn steps_that_start_again_are_epochs_unless_the_line_says_otherwise() {
    let (guessed, logged) = (tempdir().unwrap(), tempdir().unwrap());
    append(&guessed, "0.jsonl", (0..60).map(|step| plain(0, step % 20, keys(step, 0, 1))));
    assert_eq!(outcome(&guessed), (vec![], 60 * BATCH, 60));
    assert!(read(&guessed).notes()[0].contains("read as a new epoch"));

    let line = |step| {
        plain(0, step % 20, keys(step, 0, 1))
            .replace('}', &format!(r#", "epoch": {}}}"#, step / 20))
    };
    append(&logged, "0.jsonl", (0..30).chain(20..60).map(line));
    assert_eq!(outcome(&logged), (vec![], 60 * BATCH, 60));
}

#[test]
fn a_resume_may_count_the_rest_of_its_epoch_from_0() {
    // It had done 8 of epoch 1's 20 steps.
    for (skipped, wanted) in [(8, vec![]), (14, vec![Kind::ShortEpoch])] {
        let dir = tempdir().unwrap();
        let line = |step: u64, logged| {
            plain(0, logged, keys(step, 0, 1))
                .replace('}', &format!(r#", "epoch": {}}}"#, step / 20))
        };
        append(&dir, "0.jsonl", (0..28).map(|step| line(step, step % 20)));
        append(
            &dir,
            "0.jsonl",
            (20 + skipped..40).zip(0..).map(|(step, logged)| line(step, logged)),
        );
        append(&dir, "0.jsonl", (40..70).map(|step| line(step, step % 20)));
        assert_eq!(outcome(&dir), (wanted, (78 - skipped) * BATCH, 78 - skipped));
    }
}

#[test]
fn keys_that_energons_shards_share_are_no_repeats() {
    for (shards, is_sound) in [
        (r#"[{"count": 120}, {"count": 120}, {"count": 120}, {"count": 120}]"#, true),
        (r#"[{"count": 120}]"#, false),
    ] {
        let dir = tempdir().unwrap();
        let config = format!(r#"{{"map_fn_config": {{"training": true, "shards": {shards}}}}}"#);
        append(
            &dir,
            "0.jsonl",
            [format!(r#"{{"t": "SavableLoader.__init__", "r": 0, "id": 0, "config": {config}}}"#)],
        );
        let batch = |step: u64| {
            let keys = Vec::from_iter(keys(step / 4, step % 4, 4).iter().map(|key| key % 120));
            format!(
                r#"{{"t": "SavableDataLoader.yield", "r": 0, "id": 0, "global_idx": {step}, "keys": {keys:?}}}"#
            )
        };
        append(&dir, "0.jsonl", (0..160).map(batch));
        assert_eq!(!outcome(&dir).0.contains(&Kind::Repeats), is_sound);
    }
}

#[test]
fn a_log_with_too_many_keys_is_sampled_and_judged_alike() {
    const LARGE: u64 = 40_000;
    // At step 140 the second epoch may go on in the first's order.
    for (is_faulty, wanted) in [(false, vec![]), (true, vec![Kind::Replayed])] {
        let dir = tempdir().unwrap();
        let orders = [0, 1, 2].map(|epoch| {
            let (mut order, mut rng) =
                (Vec::from_iter(0..LARGE), SampleRng::keyed(Fingerprint::new().word(epoch)));
            order.sort_by_cached_key(|_| rng.below(u64::MAX));
            order
        });
        for rank in 0..2 {
            let line = |step: usize| {
                let epoch = if is_faulty && (140..200).contains(&step) { 0 } else { step / 100 };
                let keys = orders[epoch][step % 100 * 400 + rank * 200..][..200].to_vec();
                plain(rank as u64, step as u64, keys)
                    .replace('}', &format!(r#", "epoch": {}}}"#, step / 100))
            };
            append(&dir, &format!("{rank}.jsonl"), (0..300).map(line));
        }
        let verdict = Reader::new([dir.path()])
            .key_memory(400_000)
            .read()
            .unwrap()
            .audit(Some(LARGE))
            .unwrap();
        assert_eq!(Vec::from_iter(verdict.findings.iter().map(|it| it.kind)), wanted, "{verdict}");
        assert!(
            verdict.key_sampling >= 4
                && verdict.notes.iter().any(|it| it.contains("only one key in"))
        );
        assert!(
            verdict.unique_keys.abs_diff(LARGE) < LARGE / 10 && verdict.logged_steps == 300,
            "{verdict}"
        );
    }
}

#[test]
fn ranks_that_leave_an_epoch_at_different_steps_are_uneven() {
    let dir = tempdir().unwrap();
    for rank in 0..2 {
        let steps = (0..60).filter(|step| rank == 0 || !(17..20).contains(step));
        append(&dir, "0.jsonl", steps.map(|step| plain(rank, step % 20, keys(step, rank, 2))));
    }
    assert_eq!(outcome(&dir).0, [Kind::UnevenRanks]);
}

#[test]
fn a_restored_energon_run_is_drawn_after_the_first_and_audited_in_place() {
    let dir = tempdir().unwrap();
    append(&dir, "0-restored.jsonl", energon(0, true, 21..45));
    append(&dir, "1.jsonl", energon(0, true, 0..26));
    assert_eq!(outcome(&dir), (vec![], 45 * BATCH, 50));
}

#[test]
fn processes_that_all_believe_they_are_rank_0_overlap() {
    let dir = tempdir().unwrap();
    ["a.jsonl", "b.jsonl"].iter().for_each(|name| append(&dir, name, energon(0, true, 0..26)));
    let verdict = read(&dir).audit(None).unwrap();
    assert_eq!(verdict.findings[0].kind, Kind::RanksOverlap);
    assert_eq!(verdict.findings[0].ranks, ["0 (a.jsonl)", "0 (b.jsonl)"]);
}

#[test]
fn a_loader_is_picked_by_modality_id_or_question() {
    let dir = tempdir().unwrap();
    append(
        &dir,
        "0.jsonl",
        [energon(0, true, 0..3), energon(1, false, 0..4), energon(2, true, 0..5)].concat(),
    );
    let reader = || Reader::new([dir.path()]);
    let refusal = reader().read().unwrap_err().to_string();
    assert!(refusal.contains("2: train /data/2") && refusal.contains("--loader"), "{refusal}");
    assert_eq!(reader().modalities([Modality::Val]).read().unwrap().loader().id(), 1);
    assert_eq!(reader().loader(2).read().unwrap().draw(&Drawing::new()).unwrap().steps(), 5);
    assert_eq!(reader().choose(|fitting| Ok(fitting[1].id())).read().unwrap().loader().id(), 2);
    assert!(reader().loader(9).read().unwrap_err().to_string().contains("no loader has id 9"));
}

#[test]
fn a_loader_whose_first_line_is_lost_is_still_read() {
    let dir = tempdir().unwrap();
    append(
        &dir,
        "0.jsonl",
        [energon(1, false, 0..4), energon(0, true, 0..7)[1..].to_vec()].concat(),
    );
    assert_eq!(outcome(&dir).2, 7);
}

#[test]
fn batches_without_keys_fall_back_to_the_loading_order() {
    let dir = tempdir().unwrap();
    let sample = |count| {
        format!(
            r#"{{"t": "WebdatasetSampleLoaderDataset._slices_iter.yield", "r": 0, "w": 0, "key": "k{count}", "count": {count}}}"#
        )
    };
    append(&dir, "0.jsonl", energon(0, true, 0..0).into_iter().chain((1..=9).map(sample)));
    let picture = read(&dir).draw(&Drawing::new()).unwrap();
    assert_eq!((picture.unique_keys(), picture.steps()), (9, 9));
}

#[test]
fn rows_follow_first_sight_or_storage_and_odd_sizes_halve() {
    let dir = tempdir().unwrap();
    append(
        &dir,
        "0.jsonl",
        [10, 9, 8].into_iter().zip(0..).map(|(key, step)| plain(0, step, vec![key])),
    );
    let lit = |drawing: Drawing| -> Vec<u8> {
        read(&dir)
            .draw(&drawing.gain(1.0).unwrap())
            .unwrap()
            .pixels()
            .into_iter()
            .step_by(3)
            .collect()
    };
    assert_eq!(lit(Drawing::new()), [255, 0, 0, 0, 255, 0, 0, 0, 255]);
    assert_eq!(lit(Drawing::new().storage_rows(true)), [0, 0, 255, 0, 255, 0, 255, 0, 0]);
    assert_eq!(lit(Drawing::new().skip(1)), [255, 0, 0, 255]);
    assert_eq!(lit(Drawing::new().size(2, 1).unwrap()), [255, 127]);
    assert!([0.0, -1.0, f32::NAN].iter().all(|&gain| Drawing::new().gain(gain).is_err()));
}

#[test]
fn the_largest_steps_and_ranks_cost_nothing() {
    let dir = tempdir().unwrap();
    let far = [0, i64::MAX as u64]
        .repeat(4)
        .into_iter()
        .map(|step| plain(u32::MAX.into(), step, vec![1]));
    append(&dir, "0.jsonl", far);
    let log = read(&dir);
    assert_eq!(log.draw(&Drawing::new()).unwrap().unique_keys(), 1);
    log.report(&log.audit(Some(u64::MAX)).unwrap(), dir.path().join("report.html")).unwrap();
}

#[test]
fn gzip_gives_the_same_result_and_warns_when_cut_short() {
    let dir = tempdir().unwrap();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    (0..40).for_each(|step| writeln!(gzip, "{}", plain(0, step, keys(step, 0, 1))).unwrap());
    let (bytes, path) = (gzip.finish().unwrap(), dir.path().join("0.jsonl.gz"));
    std::fs::write(&path, &bytes).unwrap();
    assert_eq!(outcome(&dir), (vec![], 40 * BATCH, 40));
    std::fs::write(&path, &bytes[..bytes.len() - 20]).unwrap();
    assert!(read(&dir).warnings()[0].ends_with("0.jsonl.gz: the compressed file is cut short"));
}

#[test]
fn a_file_that_is_named_twice_or_beside_its_gzip_is_read_once() {
    let dir = tempdir().unwrap();
    for name in ["0.jsonl", "0.jsonl.gz"] {
        append(&dir, name, (0..40).map(|step| plain(0, step, keys(step, 0, 1))));
    }
    let paths = ["0.jsonl.gz", ".", "0.jsonl"].map(|name| dir.path().join(name));
    let verdict = Reader::new(paths).read().unwrap().audit(None).unwrap();
    assert_eq!((verdict.findings, verdict.deliveries), (vec![], 40 * BATCH));
}

#[test]
fn the_report_keeps_keys_as_text() {
    let dir = tempdir().unwrap();
    let line =
        |step: u64| format!(r#"{{"step": {step}, "keys": ["<b>&{0}", "<b>{0}"]}}"#, step % 20);
    append(&dir, "0.jsonl", (0..60).map(line));
    let (log, path) = (read(&dir), dir.path().join("report.html"));
    log.report(&log.audit(None).unwrap(), &path).unwrap();
    let page = std::fs::read_to_string(path).unwrap();
    assert!(page.contains("error: same-order") && page.contains("<code>&lt;b&gt;&amp;1</code>"));
    assert!(!page.contains("<code><b>"));
}

#[test]
fn a_log_whose_only_keys_were_rolled_back_has_no_delivery() {
    let dir = tempdir().unwrap();
    let lines = "{\"step\": 5, \"keys\": [\"a\"]}\n{\"step\": 3, \"keys\": []}\n";
    std::fs::write(dir.path().join("run.jsonl"), lines).unwrap();
    let verdict = Reader::new([dir.path()]).read().unwrap().audit(None).unwrap();
    assert_eq!((verdict.deliveries, verdict.findings.len()), (0, 0));
}
