"""Each run is a new process, on a copy of the package's root with two small modules of kernels."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import stiction
from stiction.fingerprint import fingerprint
from tests.deploy.scratch import run

INNER = """
import math
from stiction.kernel import kernel

@kernel
def inner(record):
    total = 0.0
    for value in record.values:
{}
    return total * {}
"""
OUTER = """
from stiction.inner import inner
from stiction.kernel import kernel

@kernel
def outer(record):
    return inner(record)
"""
PROGRAM = """
import sys
from stiction.kernel import bind
from stiction.outer import outer
from stiction.records import allocate, layout

for size in sys.argv[1:]:
    record = allocate(layout(values=(float, int(size))))
    record["values"] = 1.0
    print(round(bind(outer, record)()), end=" ")
print("compiled" if outer.stats.cache_misses else "loaded", end="")
"""


class Package:
    def __init__(self, folder):
        self.code, self.cache = folder / "stiction", folder / "cache"
        self.code.mkdir()
        for file in Path(stiction.__file__).parent.glob("*.py"):
            shutil.copy(file, self.code)
        (self.code / "outer.py").write_text(OUTER)
        self.write_inner()
        self.environment = os.environ | {"XDG_CACHE_HOME": str(self.cache), "TMPDIR": str(folder)}

    def write_inner(self, factor=1, terms=1):
        lines = (f"        total += math.cos({term + 1} * (value - 1.0)) / {terms}" for term in range(terms))
        (self.code / "inner.py").write_text(INNER.format("\n".join(lines), factor))

    def run(self, *sizes):
        return run(sys.executable, "-B", "-c", PROGRAM, *sizes, env=self.environment, cwd=self.code.parent)


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def test_a_stale_truncated_or_damaged_cache_runs_the_current_code_and_mends_itself(package):
    assert package.run(3) == "3 compiled"
    package.write_inner(factor=2)
    assert package.run(3) == "6 compiled"
    for file in package.cache.rglob("*.kernel"):
        content = bytearray(file.read_bytes())
        content[content.index(b"\x7fELF") + 100] ^= 1
        file.write_bytes(content)
    for file in package.cache.rglob("*.part"):
        file.write_bytes(file.read_bytes()[:200])
    assert package.run(3) == "6 compiled"
    assert package.run(3) == "6 loaded"


def test_an_inner_kernel_is_compiled_once_for_all_constants_and_callers_and_may_print(package):
    (package.code / "inner.py").write_text(
        "from stiction.kernel import kernel\n\n@kernel\ndef inner(value):\n    print(value)\n    return value"
    )
    (package.code / "outer.py").write_text(OUTER.replace("inner(record)", "inner(1) + inner(2)"))
    assert package.run(3) == "1\n2\n3 compiled"
    (stored,) = package.cache.rglob("inner-*")
    first = stored.read_bytes()
    assert package.run(5) == "1\n2\n3 compiled"
    assert package.run(3) == "1\n2\n3 loaded"
    assert (stored.suffix, stored.read_bytes()) == (".part", first)


def test_a_cache_that_cannot_be_written_costs_only_a_compile(package, tmp_path):
    (package.cache / "stiction").mkdir(mode=0o700, parents=True)
    (package.cache / "stiction/kernels").touch()
    (tmp_path / f"stiction-{os.geteuid()}").touch()
    assert package.run(3) == "3 compiled"


def test_a_folder_that_others_can_write_to_is_not_used(package, tmp_path):
    (package.cache / "stiction").mkdir(parents=True)
    (package.cache / "stiction").chmod(0o777)
    assert package.run(3) == "3 compiled"
    assert not any(package.cache.rglob("*.kernel"))
    assert any((tmp_path / f"stiction-{os.geteuid()}").rglob("*.kernel"))


def test_layouts_compiled_by_different_processes_keep_their_own_code(package):
    package.write_inner(terms=40)  # Too long to be inlined, so it is found by its symbol.
    assert package.run(3) == "3 compiled"
    assert package.run(5) == "5 compiled"
    assert package.run(3, 5) == "3 5 loaded"


@pytest.mark.parametrize(
    "statement",
    [
        "from stiction.parts import GAIN",
        "from stiction.parts import (  # Why (not)?\n    gains,\n)",
        "from stiction.parts import *",
        "from .parts.gains import GAIN",
        "from . import parts",
        "import math, stiction.parts.gains as gains",
        "import stiction.parts.empty",
        "try:\n    pass\nexcept ImportError:\n    pass\nelse: x = 1; from stiction.parts.gains import GAIN",
    ],
)
def test_the_key_follows_every_form_of_import_and_no_further(statement, tmp_path):
    def key(gain, unrelated):
        root = tmp_path / f"{gain}-{unrelated}"
        (root / "parts").mkdir(parents=True)
        files = {
            "__init__": "",
            "law": statement,
            "unrelated": f"GAIN = {unrelated}",
            "parts/__init__": "from .gains import GAIN",
            "parts/empty": "",
            "parts/gains": f"GAIN = {gain}",
        }
        for name, text in files.items():
            (root / f"{name}.py").write_text(text)
        return fingerprint("stiction.law", root)

    assert key(1, 1) == key(1, 2) != key(2, 1)


def test_an_edit_behind_a_package_is_compiled_again(package):
    (package.code / "parts").mkdir()
    (package.code / "parts/__init__.py").write_text("from stiction.inner import inner")
    (package.code / "outer.py").write_text(OUTER.replace("stiction.inner", "stiction.parts"))
    assert package.run(3) == "3 compiled"
    package.write_inner(factor=2)
    assert package.run(3) == "6 compiled"
