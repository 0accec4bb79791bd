"""The pytest plug-in that hands the checks their tests and files the results."""

import inspect
from collections.abc import Generator
from typing import Any

import pytest

from reftorch.base import dtypes
from reftorch_conformance import blame
from reftorch_conformance.effort import Cell
from reftorch_conformance.findings import Finding
from reftorch_conformance.report import OTHER, Report, Result
from reftorch_conformance.target import Target

LONGEST_LINE = 300  # in the terminal; the reports keep whole scripts


class Plugin:
    def __init__(self, target: Target, report: Report) -> None:
        self._target, self._report = target, report
        self._broken: dict[tuple[str, str], str] = {}  # (primitive, dtype): the test that failed

    @pytest.fixture
    def target(self) -> Target:
        return self._target

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """A check marked `over(function)` runs once for each item of `function(target)`."""
        if marker := metafunc.definition.get_closest_marker("over"):
            items = list(marker.kwargs["items"](self._target))
            ids = [getattr(item, "id", None) or str(item) for item in items]
            first = next(iter(inspect.signature(metafunc.function).parameters))
            metafunc.parametrize(first, items, ids=ids)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Function, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        outcome = yield
        if call.when == "call" or outcome.failed:
            result = _result_for(item)
            self._report.results.append(result)
            if call.excinfo:
                self._file_failure(result, call.excinfo.value, outcome)
        return outcome

    def _file_failure(
        self, result: Result, error: BaseException, outcome: pytest.TestReport
    ) -> None:
        known = next((x for x in self._report.known if x.covers(result.test)), None)
        if known:
            result.status, result.reason = "known", known.reason
        elif isinstance(error, Finding) and (blocker := self._blocker(result, error)):
            result.status, result.reason = "blocked", f"blocked by {blocker}"
        else:
            result.status = "failed"
            result.script = error.script() if isinstance(error, Finding) else outcome.longreprtext
            outcome.longrepr = "\n".join(_shortened(x) for x in result.script.splitlines())
        if result.status != "failed":
            outcome.outcome, outcome.wasxfail = "skipped", result.reason
        if result.status != "blocked" and result.dtype != OTHER:
            for primitive in blame.checked_by(result.operator):
                self._broken.setdefault((primitive, result.dtype), result.test)

    def _blocker(self, result: Result, finding: Finding) -> str | None:
        if not self._broken:
            return None
        used = finding.primitives() | blame.checked_by(result.operator)
        known = {other.test for other in self._report.having("known")}
        for (primitive, dtype), test in self._broken.items():
            # A known failure lets the run pass, so it excuses only its own dtype.
            if primitive in used and (test not in known or dtype in _computing(result.dtype)):
                return test
        return None

    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        if reason := getattr(report, "wasxfail", None):
            status = "blocked" if reason.startswith("blocked by") else "known"
            return status, status[0], status.upper()
        return None


def _result_for(item: pytest.Function) -> Result:
    given = next(iter(item.callspec.params.values())) if hasattr(item, "callspec") else None
    if isinstance(given, Cell):
        return Result(item.name, given.operator.name, given.dtype.name)
    return Result(item.name, f"({item.originalname.removeprefix('test_')})", OTHER)


def _computing(dtype: str) -> set[str]:
    return {dtype, dtypes.named(dtype).computed_in.name} if dtype != OTHER else set(dtypes.BY_NAME)


def _shortened(line: str) -> str:
    if len(line) <= LONGEST_LINE:
        return line
    return f"{line[: LONGEST_LINE - 80]} ... {line[-60:]}  # whole in --json and --markdown"
