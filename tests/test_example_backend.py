"""The example of docs/writing-a-backend.md, installed and checked as that page says."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "examples" / "backend"


def test_it_is_short():
    files = ("pyproject.toml", "example_backend.py")
    assert sum(len((EXAMPLE / name).read_text().splitlines()) for name in files) < 60


@pytest.mark.slow
def test_it_installs_and_conforms(tmp_path):
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, source]
    subprocess.run(install, check=True)
    check = [sys.executable, "-m", "reftorch", "conformance", "--backend", "example"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(check, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]
    assert "the example backend" in done.stdout
