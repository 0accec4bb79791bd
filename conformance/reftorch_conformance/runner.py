"""Running the suite on a backend."""

import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import configuration

from reftorch.compute import selection
from reftorch_conformance.known import Known
from reftorch_conformance.plugin import Plugin
from reftorch_conformance.report import Report
from reftorch_conformance.target import Target

HERE = Path(__file__).parent
# The broadest first. The last two test the suite itself, not the backend.
CHECKS = (
    "operators",
    "promotion",
    "shell_dtypes",
    "errors",
    "hints",
    "formulas",
    "sequences",
    "drawn",
    "derivatives",
    "recorded",
    "coverage",
)


def run(
    backend: str,
    profile: str = "quick",
    seed: int = 0,
    known: Sequence[Known] = (),
    pytest_options: Sequence[str] = (),
) -> Report:
    """`backend` is a name as REFTORCH_BACKEND takes it."""
    name, index = selection.parse(backend)
    target = Target(selection.load("numpy" if name == "cpu" else name, index), profile, seed)
    report = Report(backend, target.backend.describe(), profile, seed, list(known))
    report.departures = target.backend.fallbacks() | target.backend.departures()
    files = [str(HERE / "checks" / f"test_{check}.py") for check in CHECKS]
    options = ["-c", str(HERE / "pytest.ini"), f"--confcutdir={HERE}", "-q", "--tb=short"]

    start = time.perf_counter()
    # Neither the user's plug-ins and options nor their folder have any part in a run.
    isolated = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    with mock.patch.dict(os.environ, isolated), tempfile.TemporaryDirectory() as scratch:
        configuration.set_hypothesis_home_dir(scratch)
        status = pytest.main([*options, *pytest_options, *files], [Plugin(target, report)])
    report.seconds = round(time.perf_counter() - start, 1)
    report.complete = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    return report
