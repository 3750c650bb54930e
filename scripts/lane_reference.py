"""Phases, groups, concat and weights in tokens from docs/order.md, against their pinned rows.

With `--write`, it works out the rows of the pinned cases and stores them.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from order_reference import PINNED, mixed, phase, whole_weights

FILE = PINNED / "lanes-v2.json"


@dataclass(eq=False)
class Document:
    source: int
    number: int
    left: int

    def cut(self, tokens: int) -> list[int]:
        """Takes up to `tokens` off its start, as a row lists the piece."""
        tokens = min(tokens, self.left)
        self.left -= tokens
        return [self.source, self.number, tokens]


class Choice:
    """A lane's turns among some weights, by samples or by tokens."""

    def __init__(self, weights: list[float], lane: int, cells: int | None) -> None:
        self.by_samples = mixed(weights, lane)
        self.weights, self.lane, self.cells = whole_weights(weights), lane, cells
        self.tokens = [0] * len(weights)

    def next(self) -> int:
        cells = self.cells
        if cells is None:
            return next(self.by_samples)
        due = [
            Fraction(self.tokens[i] * 2**16 + phase(self.lane, i) * cells, weight)
            for i, weight in enumerate(self.weights)
        ]
        return due.index(min(due))


@dataclass
class Group:
    packer: int | None
    sources: list[int]
    choice: Choice


class Lane:
    def __init__(self, case: dict[str, Any], number: int) -> None:
        self.case, self.number, self.length = case, number, case["row"]
        self.cursors = [0] * len(case["packer_of"])
        self.held: list[list[Document]] = [[] for _ in self.cursors]
        self.pools: list[list[Document]] = [[] for _ in case["packers"]]

    def set_weights(self, weights: list[float]) -> None:
        for document in reversed([each for pool in self.pools for each in pool]):
            self.held[document.source].insert(0, document)
        self.pools = [[] for _ in self.pools]
        members: dict[int | None, list[int]] = {}
        for source in (source for source, weight in enumerate(weights) if weight > 0):
            members.setdefault(self.case["packer_of"][source], []).append(source)
        cells = self.length if self.case["weigh"] == "tokens" else None
        self.groups = []
        for packer, sources in members.items():
            own = cells if packer is not None and len(sources) > 1 else None
            choice = Choice([weights[source] for source in sources], self.number, own)
            self.groups.append(Group(packer, sources, choice))
        totals = [sum(weights[source] for source in group.sources) for group in self.groups]
        self.choice = Choice(totals, self.number, cells)

    def draw(self, group: Group) -> Document:
        source = group.sources[group.choice.next()]
        if self.held[source]:
            return self.held[source].pop(0)
        number = self.cursors[source]
        self.cursors[source] += 1
        tokens = self.length if group.packer is None else 1 + number * (7 + 4 * source) % 37
        return Document(source, number, tokens)

    def count(self, group: Group, source: int, tokens: int) -> None:
        group.choice.tokens[group.sources.index(source)] += min(tokens, self.length)

    def concatenate(self, group: Group, pool: list[Document]) -> list[list[int]]:
        row, room = [], self.length
        while room > 0:
            document = pool.pop() if pool else self.draw(group)
            row.append(document.cut(room))
            room -= row[-1][2]
            self.count(group, document.source, row[-1][2])
            if group.choice.cells and document.left > self.length:
                self.held[document.source].insert(0, document)
            elif document.left > 0:
                pool.append(document)
        return row

    def fit(self, group: Group, pool: list[Document], size: int, single: bool) -> list[list[int]]:
        row: list[list[int]] = []
        while not (single and row):
            while len(pool) < size and all(each.left <= self.length for each in pool):
                pool.append(self.draw(group))
                self.count(group, pool[-1].source, pool[-1].left)
            if not row and (long := [each for each in pool if each.left > self.length]):
                if group.choice.cells:
                    pool.remove(long[0])
                    self.held[long[0].source].insert(0, long[0])
                return [long[0].cut(self.length)]
            room = self.length - sum(piece[2] for piece in row)
            choices = [each for each in pool if each.left <= room] if row else pool[:1]
            if not choices:
                break
            best = max(choices, key=lambda each: each.left)
            pool.remove(best)
            row.append(best.cut(room))
        return row

    def next_row(self) -> list[list[int]]:
        number = self.choice.next()
        group = self.groups[number]
        if group.packer is None:
            row = [self.draw(group).cut(self.length)]
        else:
            packer, pool = self.case["packers"][group.packer], self.pools[group.packer]
            single = packer["mode"] == "single"
            row = (
                self.concatenate(group, pool)
                if packer["mode"] == "concat"
                else self.fit(group, pool, 1 if single else packer["pool"], single)
            )
        self.choice.tokens[number] += sum(piece[2] for piece in row)
        return row


def batches(case: dict[str, Any]) -> Iterator[list[list[list[int]]]]:
    lanes = [Lane(case, number) for number in range(case["lanes"])]
    phases, turn, batch = {each["from_step"]: each for each in case["phases"]}, 0, 0
    for step in range(case["steps"]):
        change = phases.get(step, {})
        batch = change.get("batch", batch)
        for lane in lanes if "weights" in change else []:
            lane.set_weights(change["weights"])
        turns = range(turn, turn := turn + (change.get("skip", 0) + 1) * batch)
        rows = [(each % len(lanes), lanes[each % len(lanes)].next_row()) for each in turns]
        yield [row for _, row in sorted(rows[-batch:], key=lambda pair: pair[0])]


if __name__ == "__main__":
    pinned = json.loads(FILE.read_text())
    cases = [case | {"batches": list(batches(case))} for case in pinned]
    if sys.argv[1:] == ["--write"]:
        lines = (json.dumps(case, separators=(",", ":")) for case in cases)
        FILE.write_text("[\n" + ",\n".join(lines) + "\n]\n")
    elif cases != pinned:
        sys.exit(f"the specification and {FILE.name} disagree")
    print(f"the specification gives the values in {FILE.name}")
