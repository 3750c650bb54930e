//! Pipeline files, and the decoding of fields.

use std::fs;
use std::path::Path;

use feedline::{Array, Arrays, Column, Config, Result, Shuffle, Spec, World, decode};
use tempfile::TempDir;

const FILE: &str = "seed = 7\nbatch = 4\nshuffle = \"none\"\n\n[[source]]\nname = \"web\"\npath = \"web\"\nweight = 1\n";

fn npy(values: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({},), }}\n", values.len());
    [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), values].concat()
}

fn folder() -> TempDir {
    let (folder, mut archive) = (tempfile::tempdir().unwrap(), tar::Builder::new(Vec::new()));
    for number in 0..4u8 {
        let fields = [
            ("cls", format!("{number}\r\n").into_bytes()),
            ("tokens.npy", npy(&[number, 9])),
            ("a.txt", "\u{feff}größe".into()),
            ("a.json", "[1]".into()),
            ("raw", vec![1; number.into()]),
        ];
        for (field, data) in fields {
            let mut header = tar::Header::new_ustar();
            header.set_size(data.len() as u64);
            archive.append_data(&mut header, format!("{number}.{field}"), &data[..]).unwrap();
        }
    }
    fs::create_dir(folder.path().join("web")).unwrap();
    fs::write(folder.path().join("web/0.tar"), archive.into_inner().unwrap()).unwrap();
    folder
}

fn config(folder: &Path, text: impl AsRef<[u8]>) -> Result<Config> {
    fs::write(folder.join("p.toml"), text).unwrap();
    Config::new([folder.join("p.toml")])
}

fn first(config: Config) -> Arrays {
    config.open().unwrap().start(World::single()).unwrap().next().unwrap().unwrap().into_data()
}

#[test]
fn fields_are_decoded_by_their_endings() {
    let folder = folder();
    let batch = first(config(folder.path(), FILE).unwrap());
    assert_eq!(
        batch.iter().map(|column| column.0).collect::<Vec<_>>(),
        ["a.json", "a.txt", "cls", "raw", "tokens"]
    );
    assert_eq!(batch.array("cls").unwrap(), &Array::list(&[0i64, 1, 2, 3]));
    assert_eq!(
        batch.array("tokens").unwrap(),
        &Array::new(&[0u8, 9, 1, 9, 2, 9, 3, 9], &[4, 2]).unwrap()
    );
    assert_eq!(batch.get("a.txt"), Some(&Column::Text(vec!["größe".into(); 4])));
    assert!(
        matches!(batch.get("raw"), Some(Column::Ragged(raw)) if raw.offsets() == [0, 0, 1, 3, 6])
    );

    let only = first(config(folder.path(), format!("{FILE}fields = [\"tokens\"]")).unwrap());
    assert_eq!(only.iter().map(|column| column.0).collect::<Vec<_>>(), ["tokens"]);
}

#[test]
fn a_field_that_is_not_what_its_name_says_is_an_error() {
    assert!(decode::class(b"cat").unwrap_err().to_string().contains("\"cat\""));
    assert!(
        decode::text(b"\xff").is_err()
            && decode::json::<Vec<u8>>(b"{}").is_err()
            && decode::npy(b"[1]").is_err()
    );
    assert_eq!(decode::json::<Vec<u8>>("\u{feff}[1, 2]\n".as_bytes()).unwrap(), [1, 2]);
}

#[test]
fn settings_override_the_file() {
    let folder = folder();
    let config =
        config(folder.path(), FILE).unwrap().seed(1).batch(6).lanes(3).shuffle(Shuffle::Window);
    let run = config.open().unwrap().describe(World::single()).unwrap();
    assert_eq!(
        (run.seed, run.layout.batch(), run.layout.lanes(), run.sources[0].shuffle),
        (1, 6, 3, Shuffle::Window)
    );
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same_batches() {
    let folder = folder();
    let windows = format!("\u{feff}\r\n{}", FILE.replace('\n', "\r\n"));
    assert_eq!(
        first(config(folder.path(), windows).unwrap()),
        first(config(folder.path(), FILE).unwrap())
    );
}

#[test]
fn an_error_names_the_line_and_the_key() {
    let folder = folder();
    for (from, to, line) in [
        ("seed = 7", "sead = 7", 1),
        ("seed = 7", "seed = \"7\"", 1),
        ("seed = 7", "version = 2", 1),
        ("seed = 7", "pack_pool = 2", 1),
        ("path = \"web\"", "path = []", 7),
        ("batch = 4", "batch = 0", 2),
        ("\"none\"", "\"some\"", 3),
        ("path = \"web\"", "path = 3", 7),
        ("weight = 1", "weight = -1", 8),
        ("weight = 1", "weight = nan", 8),
        ("weight = 1", "wieght = 1", 8),
    ] {
        let error = config(folder.path(), FILE.replace(from, to)).unwrap_err().to_string();
        assert!(error.contains(&format!("p.toml:{line}: ")) && error.contains(to), "{error}");
    }
    let newer = config(folder.path(), format!("new = 1\nversion = 2\n{FILE}")).unwrap_err();
    assert!(newer.to_string().contains("reads version 1"), "{newer}");
    let absent = config(folder.path(), FILE.replace("path = \"web", "path = \"absent"));
    assert!(absent.unwrap().open().unwrap_err().to_string().contains("p.toml: source web"));
    for text in
        [format!("x = {}", "[".repeat(100_000)).into_bytes(), vec![0xff, 0xfe, b's', 0], Vec::new()]
    {
        assert!(config(folder.path(), text).unwrap_err().to_string().contains("p.toml"));
    }
}

#[test]
fn bytes_of_no_known_width_are_not_packed_as_tokens() {
    let folder = folder();
    let batches =
        config(folder.path(), format!("{FILE}[pack]\nraw = 8\n")).unwrap().open().unwrap();
    let error = batches.start(World::single()).unwrap().next().unwrap().unwrap_err();
    assert!(error.to_string().contains("field raw: only an npy field can be packed"), "{error}");
}

#[test]
fn a_checkpoint_from_other_weights_filters_or_packing_is_refused() {
    let folder = folder();
    let file = format!(
        "{FILE}require = [\"cls\"]\n[[source]]\nname = \"b\"\npath = \"web\"\n[pack]\ntokens = 8\n"
    );
    let open = |text: &str| config(folder.path(), text).unwrap().open().unwrap();
    let state = open(&file).start(World::single()).unwrap().state();
    assert!(open(&file).resume(state.clone()).start(World::single()).is_ok());
    for (from, to, words) in [
        ("weight = 1", "weight = 2", "weights { web = 1, b = 1 }, not { web = 2, b = 1 }"),
        ("[\"cls\"]", "[\"raw\"]", "another pipeline"),
        ("tokens = 8", "tokens = 9", "pack { tokens = 8 }, not { tokens = 9 }"),
        ("seed = 7", "seed = 7\npack_pool = 1", "pack_pool 64, not 1"),
    ] {
        let error =
            open(&file.replace(from, to)).resume(state.clone()).start(World::single()).unwrap_err();
        assert!(error.to_string().contains(words), "{to}: {error}");
    }
}

#[test]
fn a_file_and_settings_build_the_same_spec_and_it_survives_being_sent() {
    let folder = folder();
    let file = "seed = 7\nbatch = 4\npp = 'keep(\"cls\")'\n[[source]]\npath = 'web'";
    let from_file = config(folder.path(), file).unwrap();
    let from_settings = Config::new([folder.path().join("web")]).unwrap();
    assert_eq!(from_settings.seed(7).batch(4).pp("keep(\"cls\")").spec(), from_file.spec());

    let sent = serde_json::to_string(from_file.spec()).unwrap();
    let received: Spec = serde_json::from_str(&sent).unwrap();
    assert_eq!(&received, from_file.spec());
    let batch = first(received.into());
    assert_eq!(batch.iter().map(|column| column.0).collect::<Vec<_>>(), ["cls"]);
    assert_eq!(batch, first(from_file));
}

#[test]
fn sources_of_different_formats_mix_and_an_added_op_runs_on_each() {
    let folder = folder();
    fs::create_dir(folder.path().join("clicks")).unwrap();
    fs::write(folder.path().join("clicks/a.bin"), [0; 4 * 160]).unwrap();
    let file = format!("{FILE}[[source]]\nname = 'clicks'\npath = 'clicks'\nweight = 1");
    let has_class = |example: &mut feedline::Example, _: &mut feedline::SampleRng| {
        *example = feedline::Example::new().with("web", i64::from(example.get("cls").is_some()));
        Ok(())
    };
    let registry = feedline::Registry::default().op("has_class", move |_| Ok(has_class));
    let config = config(folder.path(), file).unwrap().registry(registry).pp("has_class").batch(8);
    let mut loader = config.lanes(1).open().unwrap().keys().start(World::single()).unwrap();
    let batch = loader.next().unwrap().unwrap();
    let from_web: Vec<i64> = batch.keys().map(|key| key.starts_with("web:").into()).collect();
    assert_eq!(from_web.iter().sum::<i64>(), 4);
    assert_eq!(batch.array("web").unwrap(), &Array::list(&from_web));
}
