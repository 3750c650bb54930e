"""The manual's Python programs run as written."""

import pytest
from conftest import ROOT, script


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manuals_programs_run(page, tmp_path):
    (tmp_path / "data").symlink_to(ROOT / "data")
    blocks = (ROOT / page).read_text().split("```")[1::2]
    programs = [block.removeprefix("python") for block in blocks if block.startswith("python\n")]
    ran = script("".join(programs))
    assert programs and ran.returncode == 0, ran.stderr
