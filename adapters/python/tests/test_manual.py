"""The manual's commands and Python programs run as written, and its links lead somewhere.

A page's blocks run in order, in a folder that has the clone's data. A `sh` or `python` block must
succeed. A `toml` block is appended to the file that its first line names. Each line of a `text`
block must be in the output of the block before it. `sh untested` marks what needs a cluster or a
cloud. Rust blocks are doctests.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
# After their first block come benchmarks, installs and slow builds.
ONLY_FIRST_RUN = {"docs/burn.md", "docs/performance.md", "docs/xla.md"}
BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def run(language, code):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ran = subprocess.run(
        [*INTERPRETERS[language], code],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert ran.returncode == 0, code + ran.stderr
    return ran.stdout + ran.stderr


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs_as_written(page, tmp_path):
    for folder in ("data", "adapters"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    blocks = BLOCK.findall((ROOT / page).read_text())
    if page == "README.md":
        # Its shell blocks install the package and run these tests.
        blocks = [block for block in blocks if block[0] != "sh"]
    assert blocks[0][0] in {*INTERPRETERS, "toml", "rust"}, "it must open with a tested example"
    printed = ""
    for language, text in blocks[:1] if page in ONLY_FIRST_RUN else blocks:
        if language in INTERPRETERS:
            printed = run(language, text)
        elif language == "toml":
            with open(text.splitlines()[0].split()[-1], "a") as file:
                file.write(text)
        elif language == "text":
            for line in text.splitlines():
                assert line in printed


def prose(path):
    return BLOCK.sub("", path.read_text())


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_a_pages_links_lead_somewhere(page):
    source, broken = ROOT / page, []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(source)):
        name, _, anchor = link.partition("#")
        target = source.parent / name if name else source
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
