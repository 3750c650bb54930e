//! Fields decode as in the Python package `webdataset`, whose `TarWriter` wrote `fields.tar.gz`.

use std::io::Write;

use feedline::image::{self, Image};
use feedline::{Array, Arrays, Config, Request, Sample, Source, Value, WebDataset, World, decode};

const SHARD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/fields.tar.gz");

fn sample() -> Sample {
    let mut samples = Vec::new();
    WebDataset::open(SHARD).unwrap().read(&mut Request::new(&[0]), &mut samples).unwrap();
    samples.remove(0)
}

#[test]
fn each_ending_gives_its_value() {
    let (sample, example) = (sample(), decode::fields(&sample()).unwrap());
    let ramp: Vec<u8> =
        (0..3).flat_map(|y| (0..4).flat_map(move |x| [8 * x, 10 * y, 77])).collect();
    let mut wanted: Vec<(&str, Value)> = vec![
        ("a", 3i64.into()),
        ("b", 41i64.into()),
        ("c", (-5i64).into()),
        ("d", 6i64.into()),
        ("e", "said".into()),
        ("f", r#"{"x": NaN, "y": [Infinity, -Infinity], "z": "NaN"}"#.into()),
        ("note", "plain".into()),
        ("tokens", Array::list(&[7, 8]).into()),
        ("pair.ids", Array::list(&[0, 1, 2]).into()),
        ("pair.Mask", Array::new(&[1u8, 1], &[1, 2]).unwrap().into()),
        ("one", Array::new(&[1.5f32, 2.0], &[1, 2]).unwrap().into()),
        ("two.0", Array::list(&[1i64]).into()),
        ("two.1", Array::list(&[2u16, 3]).into()),
        ("kept", Array::list(sample.field("kept.pyd").unwrap()).into()),
    ];
    for name in ["ramp_webp", "ramp_tif", "ramp_gif", "ramp_bmp", "ramp_ppm", "ramp_apng"] {
        wanted.push((name, Array::new(&ramp, &[3, 4, 3]).unwrap().into()));
    }
    for name in ["deep_png", "deep_tiff", "deep_pgm"] {
        wanted.push((name, Array::new(&[1u16, 200, 1234], &[1, 3, 1]).unwrap().into()));
    }
    assert_eq!(example.iter().len(), wanted.len());
    for (name, value) in wanted {
        assert_eq!(example.get(name), Some(&value), "{name}");
    }
}

#[test]
fn a_pipeline_file_finds_a_field_without_its_endings() {
    let folder = tempfile::tempdir().unwrap();
    let values = |settings: &str, name: &str| -> feedline::Result<Vec<i32>> {
        let path = folder.path().join("p.toml");
        let text = format!("batch = 1\n[[source]]\nname = 's'\npath = '{SHARD}'\n{settings}");
        std::fs::write(&path, text).unwrap();
        let batch = Config::new([path])?.open()?.start(World::single())?.next().unwrap()?;
        let arrays: &Arrays = &batch;
        Ok(arrays.array(name)?.values::<i32>()?.to_vec())
    };
    let all =
        "require = ['tokens', 'tokens.npy', 'note', 'pair.mask']\nfields = ['tokens', 'pair.ids']";
    assert_eq!(values(all, "tokens").unwrap(), [7, 8]);
    assert_eq!(values(all, "pair.ids").unwrap(), [0, 1, 2]);
    assert_eq!(values("[pack]\ntokens = 2", "tokens").unwrap(), [7, 8]);
    assert_eq!(values("[pack]\n'pair.ids' = 3", "pair.ids").unwrap(), [0, 1, 2]);
    let refusal = |settings| values(settings, "").unwrap_err().to_string();
    assert!(refusal("fields = ['pair']").contains("pair.ids, pair.Mask"));
    assert!(refusal("[pack]\nnote = 9").contains("note.txt.gz: only an npy"));
}

#[test]
fn numbers_are_read_as_python_writes_them() {
    let (list, text): (Vec<f64>, String) =
        decode::json(br#"[[NaN, Infinity, -Infinity, 1.5], "a NaN"]"#).unwrap();
    assert!(list[0].is_nan());
    assert_eq!((&list[1..], &*text), (&[f64::INFINITY, f64::NEG_INFINITY, 1.5][..], "a NaN"));
    let deep = "[".repeat(100_000) + "NaN" + &"]".repeat(100_000);
    for bad in ["[NaN,]", "[1NaN]", "-NaN", "{NaN: 1}", "[nan]", &deep] {
        assert!(decode::json::<serde_json::Value>(bad.as_bytes()).is_err(), "{bad:.20}");
    }
    let classes = [" +1_000\n", "_1", "1__0", "1.0"].map(|it| decode::class(it.as_bytes()).ok());
    assert_eq!(classes, [Some(1000), None, None, None]);
}

#[test]
fn a_truncated_field_is_an_error() {
    let sample = sample();
    type Decodes = fn(&[u8]) -> bool;
    let fields: [(&str, Decodes); 5] = [
        ("note.txt.gz", |bytes| decode::gunzip(bytes).is_ok()),
        ("pair.npz", |bytes| decode::npz(bytes).is_ok()),
        ("one.ten", |bytes| decode::tenbin(bytes).is_ok()),
        ("ramp_bmp.bmp", |bytes| image::pixels(bytes).is_ok()),
        ("ramp_ppm.ppm", |bytes| image::pixels(bytes).is_ok()),
    ];
    for (field, decodes) in fields {
        let whole = sample.field(field).unwrap();
        assert_eq!(
            (1..=whole.len()).find(|&len| decodes(&whole[..len])),
            Some(whole.len()),
            "{field}"
        );
    }
}

#[test]
fn a_gzip_field_may_have_several_members_and_padding() {
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    member.write_all(b"ab").unwrap();
    let padded = [member.finish().unwrap(), vec![0; 9]].concat();
    assert_eq!(decode::gunzip(&padded.repeat(2)).unwrap(), b"abab");
    assert!(decode::gunzip(&[&padded, &b"junk"[..]].concat()).is_err());
}

#[test]
fn sixteen_bits_are_kept_or_their_loss_is_named() {
    let error = Image::decode(sample().field("deep_png.png").unwrap()).unwrap_err();
    assert!(error.to_string().contains("image::pixels"), "{error}");

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 1, 1);
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_depth(png::BitDepth::Sixteen);
    encoder.write_header().unwrap().write_image_data(&[1, 2, 3, 4, 5, 6, 7, 8]).unwrap();
    assert_eq!(image::pixels(&file).unwrap().values::<u16>().unwrap(), [0x102, 0x304, 0x506]);
    let (sender, warnings) = std::sync::mpsc::channel();
    feedline::set_warning_handler(move |warning| drop(sender.send(warning.to_owned())));
    assert_eq!(Image::decode(&file).unwrap().pixels(), [1, 3, 5]);
    assert!(warnings.try_iter().any(|warning| warning.contains("upper 8 bits")));
}
