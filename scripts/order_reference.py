#!/usr/bin/env python3
"""docs/order.md in plain Python, slow and literal. Checks it against the pinned values."""

import json
import sys
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import accumulate, count, islice
from math import gcd
from pathlib import Path
from typing import Any

PINNED = Path(__file__).resolve().parents[1] / "core" / "tests" / "data"
G, A, B, WORD = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 2**64


def scramble(x: int) -> int:
    x = (x ^ x >> 30) * A % WORD
    x = (x ^ x >> 27) * B % WORD
    return x ^ x >> 31


def hash_words(*words: int) -> int:
    h = 0
    for word in words:
        h = scramble((h + G) % WORD ^ word)
    return h


def generator(key: int) -> Iterator[int]:
    while True:
        key = (key + G) % WORD
        yield scramble(key)


def permute(n: int, key: int) -> Callable[[int], int]:
    draws = generator(key)
    if n <= 64:
        table = list(range(n))
        for i in range(n - 1, 0, -1):
            j = next(draws) * (i + 1) >> 64
            table[i], table[j] = table[j], table[i]
        return table.__getitem__

    bits = (n - 1).bit_length() // 2
    rows = -(-n // 2**bits)
    keys = list(islice(draws, 12 if n < 2**14 else 6))

    def f(half: int, k: int) -> int:
        y = (half ^ k) * A % WORD
        return (y ^ y >> 32) * B % WORD >> 32

    def apply(x: int) -> int:
        row, column = divmod(x, 2**bits)
        for a, b in zip(keys[::2], keys[1::2], strict=True):
            row = (row + (f(column, a) * rows >> 32)) % rows
            column = (column + f(row, b)) % 2**bits
        x = row << bits | column
        return x if x < n else apply(x)

    return apply


def epoch_start(case: dict[str, Any], epoch: int) -> int:
    position = 0
    for later in range(1, epoch + 1) if "fresh_starts" in case else ():
        position += case["samples"]
        if later in case["fresh_starts"]:
            position += -position % case["batch"]
    return position or epoch * case["samples"]


def epoch_of(case: dict[str, Any], position: int) -> int:
    epoch: int = position // case["samples"]
    while epoch_start(case, epoch) > position:
        epoch -= 1
    return epoch


def rotation(case: dict[str, Any], epoch: int, *words: int) -> int:
    return next(generator(hash_words(case["seed"], case["source"], epoch, 6, *words)))


def window_sample(case: dict[str, Any], position: int) -> int:
    n, batch, lanes, files = case["samples"], case["batch"], case["lanes"], case.get("files")
    blocks = 4 if "max_readers" in case else 8
    if case.get("max_readers", lanes) < lanes:
        lanes = max(teams for teams in range(1, case["max_readers"] + 1) if lanes % teams == 0)
        blocks = max(2, 128 // lanes)
    epoch = epoch_of(case, position)
    key = (case["seed"], case["source"], epoch)
    size = min(-(-(2**20) * n // case["bytes"]), 2**20) if "bytes" in case else 1024
    if files:
        starts = list(accumulate(files, initial=0))
    else:
        size = max(min(size, n // (8 * lanes)), 1)
        starts = [*range(0, n, size), n]
    units, cycle = len(starts) - 1, epoch - epoch % lanes
    permuting = cycle if case.get("rotated") and units <= lanes else epoch
    slots = map(permute(units, hash_words(*key[:2], permuting, 2)), range(units))
    sequence = [(s, i) for s, b in enumerate(slots) for i in range(starts[b], starts[b + 1])]
    if case.get("rotated"):
        stride = next(s for s in count(lanes * 40503 >> 16) if gcd(s, lanes) == 1)
        turn = (
            rotation(case, cycle) * n >> 64 if cycle else 0
        ) + epoch * stride % lanes * n // lanes
        sequence = sequence[turn % n :] + sequence[: turn % n]

    def lane_of(p: int) -> int:
        return p % batch // (batch // lanes)

    positions = sorted(range(epoch_start(case, epoch), epoch_start(case, epoch) + n), key=lane_of)
    share = [place for place, p in enumerate(positions) if lane_of(p) == lane_of(position)]

    def window_of(place: int) -> int:
        if files:
            return (place - share[0]) // (blocks * size)
        return (sequence[place][0] - sequence[share[0]][0]) // 8

    own = positions.index(position)
    window = [place for place in share if window_of(place) == window_of(own)]
    within = permute(len(window), hash_words(*key, 3, window[0]))
    return sequence[window[0] + within(own - window[0])][1]


def sample(case: dict[str, Any], position: int) -> int:
    epoch = epoch_of(case, position)
    place = position - epoch_start(case, epoch)
    if case["shuffle"] == "full":
        return permute(case["samples"], hash_words(case["seed"], case["source"], epoch, 1))(place)
    return place if case["shuffle"] == "none" else window_sample(case, position)


def phase(lane: int, source: int) -> int:
    turned = int(f"{lane % 2**16:016b}"[::-1], 2)
    return (turned + source // 2 * 40503) % 2**16 ^ source % 2 * 0xFFFF


def lane_sample(case: dict[str, Any], cursor: int) -> int:
    lanes, stream = case["lanes"], case["lane"]
    if case.get("small"):
        stream = sorted(range(lanes), key=lambda lane: phase(lane, case["source"])).index(stream)
        case = case | {"batch": lanes}
    width = case["batch"] // lanes
    step, column = divmod(cursor, width)
    if (
        case.get("rotated")
        and case["shuffle"] == "none"
        and step * case["batch"] >= case["samples"]
    ):
        stream = (stream + (rotation(case, 0, step) * lanes >> 64)) % lanes
    return sample(case, step * case["batch"] + stream * width + column)


def buffered(items: list[int], size: int, key: int) -> Iterator[int]:
    draws = generator(key)
    held: list[int] = []
    while items or held:
        while items and len(held) < size:
            held.append(items.pop(0))
        pick = next(draws) * len(held) >> 64
        yield held[pick]
        held[pick] = held[-1]
        held.pop()


def whole_weights(weights: list[float]) -> list[int]:
    ratios = [weight / max(weights) for weight in weights]
    for scale in [*range(1, 2**16 + 1), 2**40]:
        w = [max(int(ratio * scale + 0.5), int(ratio > 0)) for ratio in ratios]
        if all(abs(ratio * scale - whole) < 1e-9 for ratio, whole in zip(ratios, w, strict=True)):
            break
    return w


def mixed(weights: list[float], lane: int) -> Iterator[int]:
    w = whole_weights(weights)
    total, counts, sources = sum(w), [0] * len(w), range(len(w))
    phases = [phase(lane, i) for i in sources]

    def soonest(parts: list[int], lag: list[int]) -> int:
        lagging = [i for i in sources if lag[i] > 0]
        return min(lagging, key=lambda i: Fraction(parts[i] * total - lag[i] * 2**16, w[i]))

    def safe(q: int, lag: list[int]) -> bool:
        for h in range(17):
            later = [lag[i] + w[i] * h - total * (i == q) for i in sources]
            if later[q] >= 0 or sum(max(0, -each) for each in later) < total:
                return True
            if sum(max(0, each) // total for each in later) > h:
                break
        return False

    while True:
        lag = [w[i] * (sum(counts) + 1) - counts[i] * total for i in sources]
        choice = soonest(phases, lag)
        if not safe(choice, lag):
            choice = soonest([2**16] * len(w), lag)
        counts[choice] += 1
        yield choice


def packed(documents: list[list[int]], lengths: list[int], pool: int) -> Iterator[list[int]]:
    cut = [list(map(min, document, lengths)) for document in documents]
    sizes = [sum((a << 32) // b for a, b in zip(each, lengths, strict=True)) for each in cut]
    left = list(range(len(documents)))
    while True:
        row, room, choices = [], lengths, left[:1]
        while choices:
            row.append(max(choices, key=sizes.__getitem__))
            left.remove(row[-1])
            room = [a - b for a, b in zip(room, cut[row[-1]], strict=True)]
            choices = [d for d in left[:pool] if all(map(int.__le__, cut[d], room))]
        yield row


def split(lengths: list[int], epochs: list[int], length: int, size: int) -> Iterator[list[int]]:
    """Rows of one key, from one source. With equal `epochs`, it is not a small one."""
    left, drawn = list(lengths), iter(range(len(lengths)))
    pool: list[int] = []

    def ready() -> list[int]:
        while len(pool) < size and all(left[d] <= length for d in pool):
            pool.append(next(drawn))
        return [d for d in pool if epochs[d] == epochs[pool[0]]]

    while True:
        if long := [d for d in ready() if left[d] > length]:
            left[long[0]] -= length
            yield long[:1]
            continue
        row, room, choices = [], length, pool[:1]
        while choices:
            row.append(max(choices, key=left.__getitem__))
            pool.remove(row[-1])
            room -= left[row[-1]]
            choices = [d for d in ready() if left[d] <= room]
        yield row


def version_2(pinned: dict[str, Any]) -> dict[str, Any]:
    """The pinned file of what version 2 adds, with every result worked out again."""

    def indices(case: dict[str, Any]) -> list[int]:
        return [lane_sample(case, case["cursor"] + at) for at in range(40)]

    lengths = [1 + d * 7 % 23 for d in range(100)]
    return {
        "streams": [case | {"indices": indices(case)} for case in pinned["streams"]],
        "split": list(islice(split(lengths, [0] * 100, 10, 5), 30)),
        "split_small": list(islice(split(lengths, [d // 4 for d in range(100)], 10, 9), 30)),
    }


def version_1(pinned: dict[str, Any]) -> dict[str, Any]:
    """The pinned file, with every result worked out again."""

    def indices(case: dict[str, Any]) -> list[int]:
        return [sample(case, case["step"] * case["batch"] + row) for row in range(case["batch"])]

    documents = [[1 + d * 7 % 13, 1 + d * 11 % 13] for d in range(100)]
    return {
        "orders": [case | {"indices": indices(case)} for case in pinned["orders"]],
        "mixes": [
            case | {"sources": list(islice(mixed(case["weights"], case["lane"]), 40))}
            for case in pinned["mixes"]
        ],
        "packed": list(islice(packed(documents, [16, 12], 5), 10)),
        "buffer": list(buffered(list(range(12)), 4, hash_words(7, 1, 2, 5))),
        "map": list(islice(generator(hash_words(7, 1, 2, 4, 3, 4)), 3)),
    }


if __name__ == "__main__":
    for file, compute in (("order-v1.json", version_1), ("order-v2.json", version_2)):
        pinned = json.loads((PINNED / file).read_text())
        if wrong := [name for name, value in compute(pinned).items() if value != pinned[name]]:
            sys.exit(f"the specification and {file} disagree on: {', '.join(wrong)}")
        print(f"the specification gives the values in {file}")
