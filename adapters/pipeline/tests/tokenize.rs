//! `tokenize` in a pipeline. Its one test changes the working directory, so it has its own process.

use std::{env, fs};

use feedline::{Config, Spec, World};

const TOKENIZER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ops/tests/tokenizers/bpe.json");

fn tokens(spec: Spec) -> Vec<i32> {
    let mut batches = Config::from(spec).batch(1).open().unwrap().start(World::single()).unwrap();
    batches.next().unwrap().unwrap().array("tokens").unwrap().values().unwrap().to_vec()
}

#[test]
fn a_spec_finds_its_tokenizer_from_any_directory() {
    let folder = tempfile::tempdir().unwrap();
    env::set_current_dir(&folder).unwrap();
    let job = r#"a "job" [1]|\"#;
    fs::create_dir(job).unwrap();
    fs::copy(TOKENIZER, format!("{job}/t.json")).unwrap();
    fs::copy(TOKENIZER, "here.json").unwrap();

    let (mut archive, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_ustar());
    header.set_size(4);
    archive.append_data(&mut header, "0.txt", &b"</s>"[..]).unwrap();
    let data = folder.path().join("text.tar");
    fs::write(&data, archive.into_inner().unwrap()).unwrap();

    let (file, source) = (format!("{job}/p.toml"), format!("[[source]]\npath = {data:?}"));
    let from_file = |text: String| {
        fs::write(&file, text).unwrap();
        Config::new([&file]).unwrap()
    };
    let configs = [
        from_file(format!("pp = 'tokenize(\"t.json\", eos=0)|keep(\"tokens\")'\n{source}")),
        from_file(format!("{source}\npp = 'tokenize(eos=0, path=\"t.json\")|keep(\"tokens\")'")),
        from_file(source).pp("tokenize('here.json', eos=0)|keep('tokens')"),
    ];
    env::set_current_dir(env!("CARGO_MANIFEST_DIR")).unwrap();
    for config in configs {
        let sent = serde_json::to_string(config.spec()).unwrap();
        assert_eq!(tokens(serde_json::from_str(&sent).unwrap()), [2, 0], "{sent}");
    }
}
