"""The docs' examples run as they stand, and their links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from tests.rigs import stiction

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", ["python.md", "learners.md"])
def test_the_examples_run(page):
    """A block that begins with a file's name is saved as that file. Others are run."""
    blocks = BLOCK.findall((ROOT / "docs" / page).read_text())
    assert blocks
    names = {}
    for language, text in blocks:
        if named := re.match(r"# (\w+\.(?:py|toml))\n", text):
            Path(named[1]).write_text(text)
        elif language == "python":
            Path("example.py").write_text(text)
            names = runpy.run_path("example.py", names)
        elif language == "sh" and text.startswith("stiction "):
            stiction(*shlex.split(text)[1:])


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
