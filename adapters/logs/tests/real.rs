//! Logs of real loaders, sound and with faults that people report. scripts/faulty_loaders.py writes them.

use feedline_logs::{Kind, Reader};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/real");

#[test]
fn the_first_finding_is_the_fault_that_each_loader_was_given() {
    let cases = std::fs::read_to_string(format!("{FOLDER}/cases.tsv")).unwrap();
    assert!(cases.lines().count() > 10);
    for case in cases.lines().skip(1) {
        let [name, samples, faults, _] = Vec::from_iter(case.split('\t'))[..] else {
            panic!("{case}")
        };
        let log = Reader::new([format!("{FOLDER}/{name}.jsonl.gz")]).read().unwrap();
        let verdict = log.audit(Some(samples.parse().unwrap())).unwrap();
        let first = verdict.findings.iter().find(|finding| finding.kind != Kind::PoorShuffle);
        let found = first.map_or("none".into(), |finding| finding.kind.to_string());
        assert!(faults.split(',').any(|fault| fault == found), "{name}: {verdict}");
    }
}
