#!/usr/bin/env python3
"""Fails if the modules of a crate import each other in a circle.

Usage: scripts/import_cycles.py [CRATE_FOLDER ...]
Without arguments, it checks every crate of the workspace in the current folder.

Each file under a crate's `src` is one module. A path counts as an import of the file that defines
the item it names, after following re-exports. `mod` lines, re-exports, comments, strings and
`#[cfg(test)]` modules import nothing.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

Name = tuple[str, ...]
Graph = dict[Name, set[Name]]

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\b[bc]?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'""", re.DOTALL
)
TEST_MODULE = re.compile(r"#\[cfg\((?:all\()?test\b[^]]*\]\s*(?:pub\S*\s+)?mod\s+(\w+)\s*([;{])")
USE = re.compile(r"\b(pub(?:\([^)]*\))?\s+)?use\s+([^;<]+);")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)*")
ITEM = re.compile(r"\b(?:struct|enum|union|trait|type|fn|const|static)\s+(?!fn\b)(\w+)")


@dataclass
class Module:
    file: Path
    items: set[str]
    paths: list[Name]
    aliases: dict[str, Name] = field(default_factory=dict)
    globs: list[Name] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)


def leaves(tree: str) -> Iterator[tuple[Name, str]]:
    """Yields each path of a `use` tree, with the name that it binds."""
    prefixes: list[Name] = [()]
    for text, delimiter in re.findall(r"([^{},]*)([{},])", tree + ","):
        written, _, alias = text.partition(" as ")
        path = prefixes[-1] + tuple(re.findall(r"\w+|\*", written))
        if delimiter == "{":
            prefixes.append(path)
        elif text.strip():
            path = path[:-1] if path[-1] == "self" else path
            yield path, alias.strip() or path[-1]
        if delimiter == "}":
            prefixes.pop()


def parse(file: Path) -> Module:
    code = COMMENT_OR_LITERAL.sub(" ", file.read_text())
    tests = []
    while test := TEST_MODULE.search(code):
        tests.append(test[1])
        end, depth = test.end(), int(test[2] == "{")
        while depth:
            depth += (code[end] == "{") - (code[end] == "}")
            end += 1
        code = code[: test.start()] + code[end:]

    body = USE.sub(" ", code)
    written = {tuple(path.split("::")) for path in PATH.findall(body)}
    module = Module(file, set(ITEM.findall(body)), [p for p in written if len(p) > 1], tests=tests)
    for public, tree in USE.findall(code):
        for path, name in leaves(tree):
            if name == "*":
                module.globs.append(path[:-1])
            else:
                module.aliases[name] = path
            # A re-export is an import only if the file also uses the name itself.
            if not public or any(used[0] == name for used in written):
                module.paths.append(path)
    return module


def resolve(modules: dict[Name, Module], at: Name, path: Name, depth: int = 0) -> Name | None:
    """The module that defines `path` as written in module `at`, or None if another crate does."""
    if not path or path == ("*",):
        return at
    if depth > 8:  # Aliases that name each other, as in `use glob::glob`.
        return None
    first, rest, module = path[0], path[1:], modules[at]
    target = {"crate": (), "self": at, "super": at[:-1]}.get(first, (*at, first))
    if target in modules and (rest or first not in module.aliases):
        found = resolve(modules, target, rest, depth)
        # An item that a macro defines belongs to the module where the path ends.
        return target if found is None and rest[0] not in modules[target].aliases else found
    if first in module.aliases:
        return resolve(modules, at, module.aliases[first] + rest, depth + 1)
    if first in module.items:
        return at
    for glob in module.globs:
        source = resolve(modules, at, glob, depth + 4)
        if source is not None and first in {*modules[source].items, *modules[source].aliases}:
            return resolve(modules, source, path, depth + 1)
    return None


def circles(graph: Graph) -> Iterator[list[Name]]:
    """Yields a shortest circle through each module that is on one, without repeats."""
    seen = set()
    for start in sorted(graph):
        walks, reached = [[start]], {start}
        for walk in walks:
            if start in graph[walk[-1]]:
                if frozenset(walk) not in seen:
                    seen.add(frozenset(walk))
                    yield [*walk, start]
                break
            walks += [[*walk, step] for step in sorted(graph[walk[-1]] - reached)]
            reached |= graph[walk[-1]]


def check(src: Path) -> list[str]:
    modules: dict[Name, Module] = {}
    for file in src.rglob("*.rs"):
        name = file.relative_to(src).with_suffix("").parts
        is_root = name[-1] == "mod" or name in [("lib",), ("main",)]
        modules[name[:-1] if is_root else name] = parse(file)
    if () not in modules:
        sys.exit(f"error: {src} has no lib.rs or main.rs; give the folder of a crate")
    tests = {(*name, test) for name, module in modules.items() for test in module.tests}
    graph: Graph = {name: set() for name in modules}
    for name in modules.keys() - tests:
        targets = (resolve(modules, name, path) for path in modules[name].paths)
        graph[name] = {target for target in targets if target is not None and target != name}
    return [
        f"{src}: " + " -> ".join(str(modules[name].file.relative_to(src)) for name in circle)
        for circle in circles(graph)
    ]


def main() -> None:
    adapters = sorted(manifest.parent for manifest in Path().glob("adapters/*/Cargo.toml"))
    crates = [Path(folder) for folder in sys.argv[1:] or ["core", *map(str, adapters), "cli"]]
    if found := [circle for crate in crates for circle in check(crate / "src")]:
        sys.exit("\n".join([*found, "error: these modules import each other in a circle"]))


if __name__ == "__main__":
    main()
