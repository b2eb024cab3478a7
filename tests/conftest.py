"""Seeded Hypothesis, private user folders, and the optional shared data."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Other people's logs, which are not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture(autouse=True)
def private_state(tmp_path, monkeypatch):
    """No test reads or leaves tunings, learned state or recordings in the user's own folders."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    # A socket's path is limited to about 100 bytes, which tmp_path can pass.
    with tempfile.TemporaryDirectory() as sockets:
        monkeypatch.setenv("STICTION_RUN_DIR", sockets)
        yield
