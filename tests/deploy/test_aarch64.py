import json
import sys

from tests.deploy.scratch import REQUIREMENTS, run


def test_every_runtime_dependency_has_a_wheel_for_raspberry_pi_os(tmp_path):
    # Its release 12 has Python 3.11 and glibc 2.36.
    platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 37))]
    pi = [
        "--python-version=3.11",
        "--only-binary=:all:",
        *(f"--platform={name}_aarch64" for name in platforms),
    ]
    trial = ["--dry-run", "--ignore-installed", "--target", tmp_path, "--report", tmp_path / "report.json"]
    run(sys.executable, "-m", "pip", "install", "--quiet", *pi, *trial, *REQUIREMENTS)
    found = json.loads((tmp_path / "report.json").read_text())["install"]
    wheels = {each["metadata"]["name"]: each["download_info"]["url"] for each in found}
    assert all(url.endswith(("aarch64.whl", "-none-any.whl")) for url in wheels.values()), wheels
    assert wheels["llvmlite"].endswith("aarch64.whl")
