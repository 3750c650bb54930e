"""The `pp` strings of big_vision's vit_s16_i1k.py, beside tf.data running big_vision's own ops.

Usage: preprocessing.py BIG_VISION_CHECKOUT
First: cargo build --release -p feedline-ops --features image --example time_pp

Both work on one core, on JPEGs that are in memory. Each figure is CPU time, in the best of
several rounds.

There are 256 synthetic JPEGs of 500 by 375. feedline's time includes starting its process and
reading the files. The manual's figures are beside TensorFlow 2.22.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import big_vision_ops
import numpy as np
import tensorflow as tf
from common import ROOT
from PIL import Image

PICTURES, ROUNDS = 256, 7
COMMON = '|value_range(-1, 1)|onehot(1000, key="label", key_result="labels")'
COMMON += '|keep("image", "labels")'
STRINGS = {
    "train": "decode_jpeg_and_inception_crop(224)|flip_lr|randaug(2,10)" + COMMON,
    "eval": "decode|resize_small(256)|central_crop(224)" + COMMON,
    "crop": "decode|inception_crop(224, antialias=True)|flip_lr",
}


def write_pictures(folder: Path) -> None:
    """500 by 375 and about 110 KB, as in ImageNet. Half have subsampled colour."""
    rng = np.random.default_rng(0)
    for number in range(PICTURES):
        coarse = Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8))
        smooth = np.asarray(coarse.resize((500, 375), Image.Resampling.BICUBIC))
        pixels = (smooth + rng.normal(0, 10, (375, 500, 1))).clip(0, 255).astype(np.uint8)
        path = folder / f"{number}.jpg"
        Image.fromarray(pixels).save(path, quality=94, subsampling=number % 2 * 2)


def feedline(folder: Path, pp: str) -> float:
    """CPU milliseconds for one picture, with the start of the process and reading the files."""
    times = []
    for _ in range(ROUNDS):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [str(ROOT / "target/release/examples/time_pp"), str(folder), "1", pp]
        subprocess.run(command, check=True, capture_output=True)
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(times) * 1000 / PICTURES


def tf_data(folder: Path, pp: str) -> float:
    """CPU milliseconds for one picture."""
    files = [path.read_bytes() for path in folder.iterdir()]
    data = tf.data.Dataset.from_tensor_slices({"image": files, "label": [7] * len(files)})
    # A reduction keeps Python out of the loop. Its sum needs the picture, so no op is pruned.
    data = data.map(big_vision_ops.preprocess(pp))
    run = tf.function(
        lambda: data.reduce(0.0, lambda total, it: total + tf.cast(it["image"][0, 0, 0], "float32"))
    )
    times = []
    for _ in range(ROUNDS):
        started = time.process_time()
        run().numpy()
        times.append(time.process_time() - started)
    return min(times) * 1000 / len(files)


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    big_vision_ops.load(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_pictures(folder)
        print(f"{sum(it.stat().st_size for it in folder.iterdir()) // PICTURES} bytes a picture")
        for work, pp in STRINGS.items():
            ours, theirs = feedline(folder, pp), tf_data(folder, pp)
            print(f"{work}: feedline {ours:.2f} ms, tf.data {theirs:.2f} ms: {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
