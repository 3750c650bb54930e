#!/usr/bin/env python3
"""Records what big_vision's ops give on TensorFlow, for the tests of feedline-ops.

Usage: scripts/pp_vectors.py BIG_VISION_CHECKOUT
Needs Pillow, and what benches/peers/big_vision_ops.py needs. All inputs are generated here.
"""

import importlib
import io
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "benches/peers"))
oracle = importlib.import_module("big_vision_ops")

RNG = np.random.default_rng(1)
METHODS = "area bicubic bilinear gaussian lanczos3 lanczos5 mitchellcubic nearest".split()
ARRAYS: dict[str, Any] = {}


def store(array: Any) -> str:
    """The name under which the array is saved. Equal arrays are saved once."""
    array = np.asarray(array)
    for name, other in ARRAYS.items():
        if other.dtype == array.dtype and np.array_equal(other, array):
            return name
    name = f"a{len(ARRAYS)}"
    ARRAYS[name] = array
    return name


def picture(height: int, width: int, channels: int = 3) -> Any:
    """Gradients and noise, with a white and a grey patch, where truncation shows."""
    y, x, channel = np.mgrid[:height, :width, :channels]
    waves = 128 + 90 * np.sin(x / (3 + channel) + y / (5 - channel / 2))
    pixels = (waves + RNG.normal(0, 12, waves.shape)).clip(0, 255).astype(np.uint8)
    pixels[: height // 3, : width // 3] = 255
    pixels[height - height // 3 :, width - width // 3 :] = 77
    return pixels


def case(pp: str, **fields: Any) -> dict[str, Any]:
    tensors = {name: tf.constant(value) for name, value in fields.items()}
    result = oracle.preprocess(pp)(tensors)
    return {
        "pp": pp,
        "input": {name: store(value) for name, value in fields.items()},
        "output": {name: store(value) for name, value in result.items()},
    }


def resizes() -> list[dict[str, Any]]:
    image, grey, cases = picture(29, 37), picture(13, 9, 1), []
    for method in METHODS:
        for antialias in (False, True):
            how = f"method='{method}', antialias={antialias}"
            cases.append(case(f"resize((11, 16), {how})", image=image))
            cases.append(case(f"resize((19, 7), {how})", image=image[:8]))
            cases.append(case(f"resize((5, 20), {how})", image=grey))
    for pp in ("resize(9)", "resize_small(10)", "resize_long(12)", "resize(5, 'nearest')"):
        cases.append(case(pp, image=image))
        cases.append(case(pp, image=picture(7, 6, 4).astype(np.float32)))
        cases.append(case(pp, image=grey.astype(np.int32) * 3 - 200))
    for pp in ("central_crop", "central_crop((2, 3))", "central_crop(2, outkey='small')"):
        cases.append(case(pp, image=image[:5, :8]))
    # 2.5 rounds to 2, and 3.5 to 4.
    return cases + [case("resize_small(2)", image=image[:4, :width]) for width in (5, 7)]


def others() -> list[dict[str, Any]]:
    image, label, labels = picture(5, 8), np.int64(3), np.array([4, 0, 4], np.int64)
    on_image = [
        "value_range",
        "value_range(0, 1, in_min=[10, 20, 30], in_max=200, clip_values=True)",
        "vgg_value_range",
        "vgg_value_range(mean=100, std=(1, 2, 3))|value_range(2, 3)",
        "clip_value_range",
        "reshape((-1, 4))",
        "pad_to_shape((8, None, 4), 9)",
        "pad_to_shape((8, 11, 3), where='both')",
        "pad_to_shape([None, 9, None], pad_value=1, where='before')",
        "copy('image', 'b')|concat(['image', 'b'])",
        "copy('image', 'b')|concat(['b', 'image', 'b'], 'c', axis=1)|drop('b')",
    ]
    cases = [case(pp, image=image) for pp in on_image]
    cases += [case(pp, image=image[..., :1]) for pp in ("squeeze_last_dim", "vgg_value_range")]
    cases.append(case("value_range(inkey='other')", other=image))
    for pp in ("onehot(5)", "onehot(5, multi=False, key_result='hot', on=0.75, off=0.25)"):
        cases += [case(pp, labels=value) for value in (label, labels, labels[:0])]
    for pp in ("setdefault('labels', 7)", "pad_to_shape([5], -1, key='labels')"):
        cases += [case(pp, labels=value) for value in (labels, labels[:0])]
    return cases


def encode(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def resampled(subsampling: int, factors: int) -> bytes:
    """A JPEG with sampling factors that Pillow does not write, and as many blocks as before."""
    file = encode(Image.fromarray(picture(27, 29)), "JPEG", subsampling=subsampling, optimize=True)
    at = file.index(b"\xff\xc0") + 11
    return file[:at] + bytes([factors]) + file[at + 1 :]


def files() -> dict[str, bytes]:
    rgba = Image.fromarray(picture(19, 21, 4))
    rgb, grey = rgba.convert("RGB"), rgba.convert("L")
    cmyk = encode(Image.frombytes("CMYK", rgba.size, rgba.tobytes()), "JPEG")
    transform = cmyk.index(b"Adobe") + 11
    deep = picture(9, 7).astype(np.uint16) * 251
    return {
        "444.jpg": encode(rgb, "JPEG", subsampling=0, quality=95),
        "422.jpg": encode(rgb, "JPEG", subsampling=1, optimize=True),
        "420.jpg": encode(rgb, "JPEG", subsampling=2),
        "tall.jpg": encode(Image.fromarray(picture(50, 36)), "JPEG", quality=90),
        "narrow.jpg": encode(rgb.crop((8, 0, 11, 19)), "JPEG"),
        "restarts.jpg": encode(rgb, "JPEG", subsampling=0, restart_marker_blocks=2),
        "progressive.jpg": encode(rgb, "JPEG", progressive=True),
        "progressive_444.jpg": encode(rgb, "JPEG", progressive=True, subsampling=0, quality=97),
        "440.jpg": resampled(1, 0x12),
        "411.jpg": resampled(2, 0x41),
        "rgb.jpg": encode(rgb, "JPEG", keep_rgb=True),
        "grey.jpg": encode(grey, "JPEG"),
        "cmyk.jpg": cmyk,
        # Pillow writes no YCCK, so the same planes are declared to be that.
        "ycck.jpg": cmyk[:transform] + b"\x02" + cmyk[transform + 1 :],
        "rgb.png": encode(rgb, "PNG"),
        "rgba.png": encode(rgba, "PNG"),
        "grey.png": encode(grey, "PNG"),
        "grey_alpha.png": encode(rgba.convert("LA"), "PNG"),
        "one_bit.png": encode(grey.convert("1"), "PNG"),
        "palette.png": encode(rgb.quantize(40), "PNG"),
        "palette_2_bits.png": encode(rgb.quantize(4), "PNG", bits=2, transparency=1),
        "grey_16.png": encode(Image.fromarray(deep[..., 0]), "PNG"),
        "rgb_16.png": tf.io.encode_png(deep).numpy(),
        "lossless.webp": encode(rgba, "WEBP", lossless=True, exact=True),
        "lossy.webp": encode(rgb, "WEBP"),
        "palette.gif": encode(rgb, "GIF"),
        "rgb.bmp": encode(rgb, "BMP"),
    }


def decodes() -> list[dict[str, Any]]:
    cases = []
    for name, file in files().items():
        results = {}
        strings = ["decode"]
        if name.endswith(".jpg"):
            strings.append("decode(precise=True)")
        if name.endswith(".png") or name in ("420.jpg", "grey.jpg"):
            strings += ["decode(0)", "decode(channels=1)"]
        # TensorFlow gives a one-bit picture the alpha 1, not 255.
        if name.endswith(".png") and name != "one_bit.png":
            strings.append("decode(4)")
        if name == "lossless.webp":
            # TensorFlow refuses to drop a WebP's alpha.
            strings = ["decode(4)"]
        for pp in strings:
            results[pp] = oracle.preprocess(pp)({"image": tf.constant(file)})["image"]
        if name == "lossless.webp":
            results["decode"] = results["decode(4)"][..., :3]
        if name in ("palette.png", "palette_2_bits.png", "grey.png", "grey_16.png"):
            results["decode(indices=True)"] = np.asarray(Image.open(io.BytesIO(file)))[..., None]
        source = {"image": store(np.frombuffer(file, np.uint8))}
        for pp, result in results.items():
            output = {"image": store(result)}
            cases.append({"pp": pp, "file": name, "input": source, "output": output})
    return cases


def distortions() -> list[dict[str, Any]]:
    """Every result that each distortion can give: two if it has a direction."""
    augment = importlib.import_module("big_vision.pp.archive.autoaugment")
    constants = augment.HParams(cutout_const=40, translate_const=100)
    image, cases = picture(22, 26) // 4 * 3 + 20, []
    for name in sorted(set(augment.NAME_TO_FUNC) - {"Cutout"}):
        has_quirks = name in ("Posterize", "Solarize")
        for magnitude in (0, 2, 10, 15, 20, 30) if has_quirks else (2, 10):

            def distort(pixels: Any, name: str = name, level: float = magnitude) -> Any:
                function, _, args = augment._parse_policy_info(name, 1, level, [128] * 3, constants)
                return function(pixels, *args)

            # As a graph, since that is how tf.data runs it.
            graph = tf.function(distort)
            results = sorted({store(graph(image)) for _ in range(40)})
            cases.append(
                {"name": name, "magnitude": magnitude, "input": store(image), "outputs": results}
            )
    return cases


def crops() -> list[dict[str, Any]]:
    """The percentiles of the top, left, height and width of inception crops."""
    cases = []
    for height, width, pp in [
        (75, 100, "inception_crop"),
        (120, 30, "inception_crop"),
        (12, 9, "inception_crop(area_min=30, area_max=60)"),
        (4, 200, "inception_crop"),
    ]:
        places = np.stack(np.mgrid[:height, :width], -1).astype(np.uint8)
        data = tf.data.Dataset.from_tensors({"image": places}).repeat(20_000)
        parts = (it["image"] for it in data.map(oracle.preprocess(pp)).as_numpy_iterator())
        windows = [[*part[0, 0], *part.shape[:2]] for part in parts]
        marks = np.percentile(windows, range(1, 100), axis=0, method="nearest").T
        cases.append({"pp": pp, "size": [height, width], "percentiles": store(marks.astype("u1"))})
    return cases


def main() -> None:
    oracle.load(Path(sys.argv[1]))
    tf.random.set_seed(1)
    cases = {
        "resizes": resizes(),
        "others": others(),
        "decodes": decodes(),
        "distortions": distortions(),
        "crops": crops(),
    }
    folder = ROOT / "adapters/ops/tests/vectors"
    folder.mkdir(exist_ok=True)
    arrays = {name: array.copy(order="C") for name, array in ARRAYS.items()}
    np.savez_compressed(folder / "arrays.npz", **arrays)
    (folder / "cases.json").write_text(json.dumps(cases).replace("}, {", "},\n{") + "\n")


if __name__ == "__main__":
    main()
