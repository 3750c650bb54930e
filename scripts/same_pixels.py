"""Checks that pictures come out the same on emulated x86-64 processors as on this one.

It needs NumPy, Pillow and qemu-user. Its argument is the command, by default the release build.
"""

import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile

# With only SSE2, with SSE4.2, and with AVX2.
PROCESSORS = ["qemu64", "Nehalem", "Haswell"]
OPS = [
    "decode",
    "decode(precise=True)",
    "decode|inception_crop(224, antialias=True)|flip_lr",
    "decode|inception_crop(224)|randaug(2, 10)|value_range(-1, 1)",
    "decode|resize_small(256)|central_crop(224)|vgg_value_range",
    'decode|resize(100, "bicubic", True)',
    'decode|resize(100, "lanczos3")',
]


def write_pictures(folder: Path) -> None:
    folder.mkdir(parents=True)
    ImageFile.MAXBLOCK, rng = 1 << 22, np.random.default_rng(0)
    for width, height in [(500, 375), (97, 131)]:
        pixels = np.full((height, width, 3), 128.0)
        for scale in (1, 4, 16):
            noise = rng.integers(256, size=(height // scale, width // scale, 3), dtype="u1")
            pixels += 0.7 * (np.asarray(Image.fromarray(noise).resize((width, height))) - 128.0)
        image = Image.fromarray(pixels.clip(0, 255).astype("u1"))
        for quality, subsampling, progressive in product((35, 100), range(3), (False, True)):
            path = folder / f"{width}-{quality}-{subsampling}-{progressive}.jpg"
            image.save(path, quality=quality, subsampling=subsampling, progressive=progressive)
        for mode, ending in [("L", "jpg"), ("CMYK", "jpg"), ("RGB", "png"), ("RGB", "webp")]:
            image.convert(mode).save(folder / f"{width}-{mode}.{ending}")


def main(feedline: str, scratch: Path) -> None:
    write_pictures(scratch / "pictures" / "noise")

    def batch(emulator: list[str], pp: str) -> bytes:
        flags = ["--batch=32", "--steps=1", f"--dump={scratch}", f"--pp={pp}"]
        command = [*emulator, feedline, "run", str(scratch / "pictures"), *flags]
        subprocess.run(command, check=True, capture_output=True)
        return (scratch / "step-000000.npz").read_bytes()

    for pp, processor in product(OPS, PROCESSORS):
        if batch(["qemu-x86_64", "-cpu", processor], pp) != batch([], pp):
            sys.exit(f"error: {pp} gives other pixels on {processor}")
    print(f"{len(OPS)} pipelines give the same pixels on {', '.join(PROCESSORS)}")


if __name__ == "__main__":
    release = Path(__file__).resolve().parents[1] / "target" / "release" / "feedline"
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1] if sys.argv[1:] else str(release), Path(folder))
