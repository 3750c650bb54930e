"""The archive that takes the Python package and the Rust programs to a machine without Rust."""

import os
import shlex
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Collection
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The paths that are written in Rust, and the flags that build them.
CRATES = {"xla": ["-p", "feedline-xla"], "burn": ["-p", "feedline-burn", "--features", "wgpu"]}


def call(*command: object) -> None:
    words = list(map(str, command))
    try:
        subprocess.run(words, cwd=ROOT, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {shlex.join(words)}: {error}")


def build(kit: Path, paths: Collection[str], debug: bool) -> None:
    profile = ["--locked", "--profile", "dev" if debug else "release"]
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    examples = target / ("debug" if debug else "release") / "examples"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", folder / "python"]
        settings = ["--config-settings", f"build-args={' '.join(profile)}"]
        call(sys.executable, "-m", "pip", *install, *settings, ".")
        call("strip", *folder.glob("python/feedline/*.so"))
        for path in filter(CRATES.__contains__, paths):
            for example in f"{path}_probe", f"{path}_digits":
                call("cargo", "build", *profile, *CRATES[path], "--example", example)
                call("strip", examples / example, "-o", folder / example)
        kit.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(kit, "w:gz", compresslevel=6) as archive:
            archive.add(folder, ".")
    print(f"{kit}: {kit.stat().st_size / 2**20:.0f} MiB")


def unpack(kit: Path, folder: Path) -> None:
    """Puts the programs in `folder`, and the package first on the path, for child processes too."""
    call("tar", "-xzf", kit.resolve(), "-C", folder)
    sys.path.insert(0, package := str(folder / "python"))
    earlier = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join([package, earlier]) if earlier else package
