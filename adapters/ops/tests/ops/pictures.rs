use feedline_loader::{Array, DType, Example};
use feedline_ops::vision::{self, Channels, Distortion};

use crate::common::{assert_fails, cases, compare, difference, recorded, rng, run};

/// Each recorded file, with its name.
fn files() -> impl Iterator<Item = (String, Array)> {
    let cases = cases("decodes").into_iter().filter(|case| case["pp"] == "decode");
    cases.map(|case| (case["file"].to_string(), recorded(&case["input"]["image"])))
}

fn with_image(image: Array) -> Example {
    Example::new().with("image", image)
}

#[test]
fn resizes_and_crops_are_those_of_tensorflow() {
    compare("resizes", |_| [1.0, 0.05]);
}

#[test]
fn every_kind_of_file_is_decoded_as_tensorflow_does() {
    compare("decodes", |case| {
        match (case["file"].as_str().unwrap(), case["pp"].as_str().unwrap()) {
            // These round where TensorFlow truncates, or the other way.
            ("cmyk.jpg" | "ycck.jpg", "decode(precise=True)")
            | ("rgb_16.png", "decode(channels=1)") => [1.0, 0.5],
            _ => [0.0, 0.0],
        }
    });
}

#[test]
fn distortions_are_those_of_big_vision() {
    let mut failures = Vec::new();
    for case in cases("distortions") {
        let distortion = Distortion::ALL.into_iter().find(|it| case["name"] == format!("{it:?}"));
        let (image, magnitude) = (recorded(&case["input"]), case["magnitude"].as_f64().unwrap());
        let apply = |seed| distortion.unwrap().apply(image.clone(), magnitude, &mut rng(seed));
        let ours: Vec<_> = (0..12).map(|seed| apply(seed).unwrap()).collect();
        let theirs: Vec<_> = case["outputs"].as_array().unwrap().iter().map(recorded).collect();
        let is_among = |one: &Array, others: &[Array]| {
            others.iter().any(|other| matches!(difference(one, other), [..=2.0, ..0.05]))
        };
        if !ours.iter().all(|it| is_among(it, &theirs))
            || !theirs.iter().all(|it| is_among(it, &ours))
        {
            failures.push(format!("{case}: {:?}", difference(&ours[0], &theirs[0])));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn decoding_only_the_crop_changes_no_pixel() {
    for (name, file) in files() {
        for seed in 0..30 {
            let result = |pp| run(pp, with_image(file.clone()), seed).unwrap();
            assert_eq!(
                result("decode|inception_crop"),
                result("decode|flatten|inception_crop"),
                "{name}"
            );
            let mut direct = rng(seed);
            let crop = vision::InceptionCrop::default();
            let whole = vision::decode(file.bytes(), Channels::Rgb).unwrap();
            let part = crop.decode(file.bytes(), &mut direct).unwrap();
            assert_eq!(part, crop.apply(&whole, &mut rng(seed)).unwrap(), "{name}");
        }
    }
}

#[test]
fn a_truncated_file_is_an_error_whatever_the_crop() {
    for (name, file) in files() {
        let bytes = file.bytes();
        for (seed, len) in (0..).zip([0, 1, 20, bytes.len() / 2, bytes.len() - 40]) {
            for pp in ["decode", "decode(precise=True)", "decode_jpeg_and_inception_crop(4, 5, 6)"]
            {
                let result = run(pp, with_image(Array::list(&bytes[..len])), seed);
                assert!(result.is_err(), "{pp} on {len} bytes of {name}");
            }
        }
    }
}

#[test]
fn a_damaged_jpeg_gives_an_error_or_a_picture() {
    let mut errors = 0;
    for (_, file) in files().filter(|file| file.0.contains(".jpg")) {
        let mut rng = rng(1);
        for seed in 0..300 {
            let mut damaged = file.clone();
            let at = rng.below(file.bytes().len() as u64) as usize;
            damaged.bytes_mut()[at] = rng.below(256) as u8;
            match run("decode_jpeg_and_inception_crop(4)", with_image(damaged), seed) {
                Ok(example) => assert_eq!(example.array("image").unwrap().shape(), [4, 4, 3]),
                Err(_) => errors += 1,
            }
        }
    }
    assert!(errors > 100, "{errors}");
}

#[test]
fn the_strings_of_big_visions_configurations_run_on_every_kind_of_file() {
    let tail = r#"|value_range(-1, 1)|onehot(1000, key="label", key_result="labels")|keep("image", "labels")"#;
    for head in [
        "decode_jpeg_and_inception_crop(24)|flip_lr|randaug(2,10)",
        "decode|resize_small(28)|central_crop(24)",
        "decode|resize(28)|random_crop(24)|flip_lr|randaug(2,15)|flatten",
        "decode(1)|grayscale_to_rgb|inception_crop(24)",
    ] {
        for (seed, (name, file)) in (0..).zip(files()) {
            let example = run(&format!("{head}{tail}"), with_image(file).with("label", 7i64), seed);
            let example = example.unwrap_or_else(|error| panic!("{name}: {error}"));
            let image = example.array("image").unwrap();
            assert_eq!(image.shape(), [24, 24, 3]);
            assert!(image.values::<f32>().unwrap().iter().all(|value| value.abs() <= 1.0));
            assert_eq!(example.array("labels").unwrap().values::<f32>().unwrap()[7], 1.0);
        }
    }
}

#[test]
fn tiny_and_thin_pictures_pass_through_every_op() {
    for shape in [[1, 1, 3], [1, 40, 3], [40, 1, 3], [2, 3, 3]] {
        let mut image = Array::zeros(DType::U8, &shape);
        image.bytes_mut().fill(200);
        for method in
            "area bicubic bilinear gaussian lanczos3 lanczos5 mitchellcubic nearest".split(' ')
        {
            for op in ["resize(3", "resize_long(2", "resize_small(2", "inception_crop(1"] {
                let pp = format!("{op}, method='{method}', antialias=True)");
                let example = run(&pp, with_image(image.clone()), 0).unwrap();
                let values = example.array("image").unwrap().bytes();
                assert!(
                    !values.is_empty() && values.iter().all(|it| (199..=200).contains(it)),
                    "{pp}"
                );
            }
        }
        for distortion in Distortion::ALL {
            assert_eq!(distortion.apply(image.clone(), 10.0, &mut rng(0)).unwrap().shape(), shape);
        }
    }
}

#[test]
fn an_op_says_why_it_cannot_take_a_picture() {
    let file = files().find(|file| file.0.contains("rgb.png")).unwrap().1;
    for (pp, words) in [
        ("resize(4)", "put the op decode first"),
        ("decode|decode", "not a file's bytes"),
        ("decode(indices=True)", "has indices"),
        ("decode|central_crop(20)", "[20, 20] cannot be cut from an image of [19, 21]"),
        ("decode|value_range|randaug", "not an RGB image of u8"),
        ("decode|reshape([19, -1])|flip_lr", "not a height, a width and channels"),
        ("decode|resize((1, 999))|resize_small(9999)", "over the limit"),
    ] {
        assert_fails(run(pp, with_image(file.clone()), 0), words);
    }
}
