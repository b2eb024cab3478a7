"""A machine in a scratch folder: the project's sources, its dependencies, and a root to install into."""

import contextlib
import os
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).resolve().parents[2]
REQUIREMENTS = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
ENGINEER, STRANGER = 4242, 4243
PLAIN = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/nonexistent", "LANG": "C.UTF-8"}


def run(*command, status=0, **options):
    """All that a command prints."""
    ended = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert ended.returncode == status, ended.stdout + ended.stderr
    return ended.stdout + ended.stderr


def as_user(uid, gid=None, groups=()):
    others = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return ["setpriv", f"--reuid={uid}", f"--regid={gid or uid}", others]


def mounted(folders):
    """A command's prefix, so that it alone sees each scratch folder in place of the machine's."""
    binds = "".join(f"mount --bind {source} {target} && " for target, source in folders.items())
    return ["unshare", "--mount", "--propagation=private", "sh", "-c", binds + 'exec "$@"', "sh"]


def public_python():
    """An interpreter of this version that any user can run. One in root's home is not."""
    for python in (Path(sys.executable).resolve(), "/usr/bin/python{}.{}".format(*sys.version_info)):
        trial = [*as_user(STRANGER), "env", python, "-c", "import ensurepip"]
        if subprocess.run(trial, env=PLAIN, capture_output=True).returncode == 0:
            return python
    pytest.skip("no Python of this version with venv is open to other users")


def copy_sources(folder):
    """What a commit of the working tree would hold."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in filter(None, listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(CHECKOUT / name, folder / name, follow_symlinks=False)


def lend_dependencies(folder):
    """The installed runtime dependencies and no other package, so that an undeclared one is missed."""
    waiting, lent = list(REQUIREMENTS), set()
    while waiting:
        needed = Requirement(waiting.pop())
        if needed.marker and not needed.marker.evaluate({"extra": ""}):
            continue
        found = metadata.distribution(needed.name)
        if found.name not in lent:
            lent.add(found.name)
            waiting += found.requires or []
            for file in found.files:
                if file.parts[0] != ".." and os.path.exists(source := file.locate()):
                    _link(source, folder / file)


def _link(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except FileExistsError:
        pass
    except OSError:
        shutil.copy2(source, target)


def contents(folder):
    """Every file and link below `folder`, with when it was written."""
    return {
        path: path.lstat().st_mtime_ns for path in folder.rglob("*") if path.is_symlink() or path.is_file()
    }


class Machine:
    def __init__(self, folder):
        self.folder, self.python = folder, public_python()
        self.sources, self.packages, self.root = folder / "sources", folder / "packages", folder / "root"
        self.home, self.data = self.root / "opt/stiction", self.root / "var/lib/stiction"
        self.command = self.root / "usr/local/bin/stiction"
        copy_sources(self.sources)
        lend_dependencies(self.packages)
        (self.root / "etc").mkdir(parents=True)
        (self.root / "etc/passwd").write_text(f"engineer:x:{ENGINEER}:{ENGINEER}::/nonexistent:/bin/sh\n")
        (self.root / "etc/group").write_text(f"staff:x:{ENGINEER}:\n")
        (folder / "tmp").mkdir()
        (folder / "tmp").chmod(0o1777)
        self.environment = PLAIN | {"PYTHONPATH": str(self.packages), "TMPDIR": str(folder / "tmp")}

    def install(self, *options, status=0, prefix=(), **environment):
        installer = [self.sources / "deploy/install", "--root", self.root, "--python", self.python]
        environment = os.environ | {"PYTHONPATH": str(self.packages), **environment}
        return run(*prefix, *installer, *options, status=status, env=environment)

    def entry(self, database, name):
        """The fields of one line of the root's passwd or group."""
        lines = (self.root / "etc" / database).read_text().splitlines()
        return next(line.split(":") for line in lines if line.startswith(f"{name}:"))

    def group(self, name):
        return int(self.entry("group", name)[2])

    def shell(self, uid, *arguments, status=0):
        """`stiction` as typed by that user. Only the engineer is in its group."""
        user = as_user(uid, groups=[self.group("stiction")] * (uid == ENGINEER))
        command = [*mounted({"/run": self.root / "run"}), *user, self.command, *arguments]
        return run(*command, status=status, env=self.environment, cwd=self.folder / "tmp")
