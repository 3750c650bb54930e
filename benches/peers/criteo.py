"""Times feedline beside its peers on synthetic Criteo data, with the files in the page cache.

criteo.py bin --original dlrm_criteo_loader.py
criteo.py days --original dlrm_criteo_loader.py
criteo.py prepare

Batches have 2,048 rows, with a modulus of 10,000,000. Medians of three to five runs count. All
preparations sync their output, and must write the same bytes. The manual's figures are beside
Polars 2.2 and DuckDB 2.0.
"""

import argparse
import contextlib
import filecmp
import io
import os
import runpy
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy
from common import FEEDLINE, command_seconds, median_seconds, peak_megabytes, report

BATCH, RANGE, DAYS = 2048, 10**7, 4
DENSE = [f"i{column}" for column in range(13)]
CATEGORIES = [f"c{column}" for column in range(26)]
# Each column's distinct values, to one digit: a few vast columns and many small, as in Criteo's.
CARDINALITIES = [2e8, 4e4, 2e4, 7e3, 2e4, 3, 7e3, 2e3, 60, 1e8, 3e6, 4e5, 10]
CARDINALITIES += [2e3, 1e4, 200, 4, 1e3, 10, 3e8, 4e7, 2e8, 6e5, 1e4, 100, 40]


def run(*files: Path, shuffle: str = "none") -> list[object]:
    flags = ["--batch", BATCH, "--epochs", 1, "--shuffle", shuffle, "--max-ind-range", RANGE]
    return [FEEDLINE, "run", *files, *flags]


def plain_read(path: Path) -> None:
    buffer = bytearray(BATCH * 160)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def write_binary(folder: Path, rows: int) -> Path:
    rng, path = numpy.random.default_rng(0), folder / "train_data.bin"
    with path.open("wb") as file:
        for start in range(0, rows, 2**16):
            block = rng.integers(2**26, size=(min(2**16, rows - start), 40), dtype="<i4")
            block[:, 0] &= 1
            file.write(block.tobytes())
    return path


def binary(folder: Path, rows: int, original: str) -> None:
    path = write_binary(folder, rows)
    numpy.savez(folder / "counts.npz", counts=numpy.ones(26))
    os.sync()
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = runpy.run_path(original)["CriteoBinDataset"]
        data = dataset(path, folder / "counts.npz", BATCH, RANGE)
    plain_read(path)
    peers = {
        "CriteoBinDataset": median_seconds(lambda: sum(len(data[i]) for i in range(len(data)))),
        "a plain read on one thread": median_seconds(lambda: plain_read(path)),
    }
    for shuffle in ("none", "window", "full"):
        report(f"{rows} rows, {shuffle}", command_seconds(*run(path, shuffle=shuffle)), peers)
    for shuffle in ("none", "window"):
        unmapped = ("env", "FEEDLINE_NO_MMAP=1", *run(path, shuffle=shuffle))
        seconds, megabytes = command_seconds(*unmapped), peak_megabytes(*unmapped)
        print(f"{shuffle} with no memory map: {seconds:.3f} s, {megabytes:.0f} MB")


def write_days(folder: Path, rows: int) -> list[Path]:
    rng, each = numpy.random.default_rng(0), rows // 2
    paths = [folder / f"day_{day}_reordered.npz" for day in (0, 1)]
    for path in paths:
        numpy.savez_compressed(
            path,
            X_cat=(rng.zipf(1.3, (each, 26)) % RANGE).astype("f8"),
            X_int=rng.geometric(0.05, (each, 13)).astype("f8"),
            y=(rng.random(each) < 0.03).astype("f8"),
        )
    numpy.savez(folder / "day_day_count.npz", total_per_file=[each, each])
    return paths


def days(folder: Path, rows: int, original: str) -> None:
    paths = write_days(folder, rows)
    loader = runpy.run_path(original)["DataLoader"]("day", folder, [0, 1], BATCH, RANGE)
    peers = {"DataLoader": median_seconds(lambda: sum(1 for _ in loader))}
    report(f"{rows} rows", command_seconds(*run(*paths)), peers)
    print(f"  feedline's peak memory: {peak_megabytes(*run(*paths)):.0f} MB")


def write_raw_day(path: Path, rows: int) -> None:
    """Values are log-uniform, so that a few are common and most are rare, and a tenth missing."""
    import polars

    rng = numpy.random.default_rng(list(path.name.encode()))

    def skewed(values: float, count: int) -> numpy.ndarray:
        return ((values + 1) ** rng.random(count)).astype("u4")

    with path.open("wb") as file:
        for count in (min(2**18, rows - start) for start in range(0, rows, 2**18)):
            columns = {name: skewed(10 ** (1 + i % 5), count) for i, name in enumerate(DENSE)}
            table = polars.DataFrame(columns).cast(polars.Int32) - 2
            for name, values in zip(CATEGORIES, CARDINALITIES, strict=True):
                hashes = (skewed(values, count) * numpy.uint32(2654435761)).astype(">u4")
                text = numpy.frombuffer(hashes.tobytes().hex().encode(), "S8")
                table = table.with_columns(polars.Series(name, text).cast(polars.String))
            present = (polars.Series(rng.random(count) > 0.1) for _ in table.columns)
            table.select(
                polars.Series("label", rng.random(count) < 0.03).cast(polars.Int8),
                *(polars.when(next(present)).then(polars.col(name)) for name in table.columns),
            ).write_csv(file, separator="\t", include_header=False)


def with_duckdb(paths: list[Path], out: Path) -> None:
    import duckdb

    types = {name: "INTEGER" for name in ["label", *DENSE]} | dict.fromkeys(CATEGORIES, "VARCHAR")
    dense = [f"greatest(coalesce({name}, 0), 0) AS {name}" for name in DENSE]
    keys = [f"(coalesce(('0x' || {c})::UINTEGER, 0) % {RANGE})::INTEGER AS {c}" for c in CATEGORIES]
    with duckdb.connect() as db, (out / "all.bin").open("wb") as file:
        db.execute("SET enable_progress_bar = false")
        db.execute(
            f"CREATE TABLE raw AS SELECT label, {', '.join(dense + keys)} FROM read_csv("
            f"{[str(path) for path in paths]}, delim='\t', auto_detect=false, columns={types})"
        )
        for c in CATEGORIES:
            db.execute(
                f"CREATE TABLE d{c} AS SELECT {c}, (row_number() OVER (ORDER BY min(rowid)) - 1)"
                f"::INTEGER AS n{c} FROM raw GROUP BY {c}"
            )
        result = db.execute(
            f"SELECT raw.rowid AS place, label, {', '.join(DENSE + [f'n{c}' for c in CATEGORIES])}"
            f" FROM raw {' '.join(f'JOIN d{c} USING ({c})' for c in CATEGORIES)}"
        ).fetchnumpy()
        place, *columns = result.values()
        rows = numpy.empty((len(place), 40), "<i4")
        for start in range(0, len(place), 4096):
            part = slice(start, start + 4096)
            rows[place[part]] = numpy.stack([column[part] for column in columns], axis=1)
        rows.tofile(file)
        os.fsync(file.fileno())


def with_polars(paths: list[Path], out: Path) -> None:
    import polars

    def numbered(name: str) -> polars.Expr:
        seen = polars.col(name).unique(maintain_order=True)
        return polars.col(name).replace_strict(
            seen, polars.int_range(seen.len(), dtype=polars.Int32)
        )

    types = dict.fromkeys(["label", *DENSE], polars.Int32) | dict.fromkeys(
        CATEGORIES, polars.String
    )
    hashes = polars.col(CATEGORIES).str.to_integer(base=16, dtype=polars.UInt32)
    table = (
        polars.scan_csv(paths, separator="\t", has_header=False, schema=types, quote_char=None)
        .with_columns(polars.col(DENSE).fill_null(0).clip(0), hashes.fill_null(0) % RANGE)
        .collect(engine="streaming")
        .with_columns(map(numbered, CATEGORIES))
    )
    with (out / "all.bin").open("wb") as file:
        for part in table.iter_slices(2**14):
            part.to_numpy(order="c").tofile(file)
        os.fsync(file.fileno())


def prepare(folder: Path, rows: int, with_peers: bool) -> None:
    paths, out = [folder / f"day_{day}" for day in range(DAYS)], folder / "out"
    for path in paths:
        write_raw_day(path, rows // DAYS)
    os.sync()
    command = [FEEDLINE, "criteo", "prepare", *paths, "--max-ind-range", RANGE, "--out"]
    words = [str(word) for word in command]

    def fresh(job: Callable[[Path], object], target: Path) -> float:
        """The median of three runs, none of which pays for deleting the one before."""
        times = []
        for _ in range(3):
            shutil.rmtree(target, ignore_errors=True)
            target.mkdir()
            os.sync()
            times.append(median_seconds(partial(job, target), runs=1))
        return sorted(times)[1]

    ours = fresh(lambda to: subprocess.run([*words, to], check=True, capture_output=True), out)
    peers = {}
    if with_peers:
        with (folder / "all.bin").open("wb") as file:
            for split in ("train", "test", "val"):
                file.write((out / f"{split}_data.bin").read_bytes())
        for name, job in (("DuckDB", with_duckdb), ("Polars", with_polars)):
            peers[name] = fresh(partial(job, paths), folder / name)
            if not filecmp.cmp(folder / name / "all.bin", folder / "all.bin", shallow=False):
                raise SystemExit(f"{name} and feedline wrote different rows")
    report(f"{rows} rows, {rows / ours:,.0f} a second", ours, peers)
    categories = numpy.load(out / "day_fea_count.npz")["counts"].sum()
    print(f"  feedline's peak memory: {peak_megabytes(*command, out):.0f} MB for {categories} keys")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=["bin", "days", "prepare"])
    parser.add_argument("--original", help="the path of DLRM's loader script")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--alone", action="store_true", help="prepare without the peers")
    args = parser.parse_args()
    if args.job != "prepare" and not args.original:
        parser.error(f"{args.job} needs --original")
    with tempfile.TemporaryDirectory() as folder:
        if args.job == "bin":
            binary(Path(folder), args.rows or 6_553_600, args.original)
        elif args.job == "days":
            days(Path(folder), args.rows or 800_000, args.original)
        else:
            prepare(Path(folder), args.rows or 2_000_000, not args.alone)


if __name__ == "__main__":
    main()
