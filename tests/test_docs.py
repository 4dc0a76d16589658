"""The manual's `sh` and `python` examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from helpers import ROOT, cli
from lossprobe.config import options, pyproject

PAGES = [
    ROOT / "README.md",
    ROOT / "references" / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [each for each in PAGES if blocks(each, "(?:sh|python)")], ids=lambda page: page.name
)
@pytest.mark.slow
def test_examples(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for line in "".join(blocks(page, "sh")).splitlines():
        done = cli(*shlex.split(line, comments=True)[1:], cwd=tmp_path)
        assert done.returncode == line.endswith("# exits 1"), done.stdout + done.stderr
    for source in blocks(page, "python"):
        (tmp_path / "test_example.py").write_text(source)
        runner = ["-m", "pytest"] * ("def test_" in source)
        subprocess.run([sys.executable, *runner, "test_example.py"], cwd=tmp_path, check=True)


def test_the_config_example(tmp_path):
    (tmp_path / "pyproject.toml").write_text(blocks(ROOT / "docs" / "ci.md", "toml")[0])
    _, (_, focal) = pyproject.read(tmp_path / "pyproject.toml").select((), {})
    assert focal == {"dtype": ("float32",), "param": (("gamma", 2),), "max_ulp": 20}


def test_links():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            headings = re.findall(
                r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.MULTILINE
            )
            assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]


def test_every_option_is_documented():
    manual = "".join(each.read_text() for each in PAGES)
    assert not [each.name for each in options.OPTIONS.values() if f"--{each.name}" not in manual]
