"""Find where a backend departs from PyTorch's behaviour."""

import argparse
import importlib
import os
import sys
from pathlib import Path

_EXTRA = ("pytest", "hypothesis")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--backend", metavar="NAME", help="as for REFTORCH_BACKEND, which is the default")
    add("--profile", choices=["quick", "deep"], default="quick", help="how much to try")
    add("--seed", type=int, default=0, help="decides every drawn value (default: 0)")
    add("-k", metavar="EXPRESSION", help="run only the tests that match, as in pytest")
    add("-x", action="store_true", help="stop at the first failure")
    add("-v", action="store_true", help="name each test as it runs")
    add("--known-failures", type=Path, metavar="FILE", help="tests expected to fail, with reasons")
    add("--json", type=Path, metavar="FILE", help="write the report here as JSON")
    add("--markdown", type=Path, metavar="FILE", help="write the report here as Markdown")


def run(arguments: argparse.Namespace) -> int:
    """0 if the backend conforms, 1 if it doesn't, and 2 if the suite could not run."""
    try:
        # By name, since the suite is a package of its own that builds on this one.
        runner = importlib.import_module("reftorch_conformance.runner")
        known = importlib.import_module("reftorch_conformance.known")
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        return _refuse(f"the suite needs {error.name}: pip install pytest hypothesis")
    try:
        expected = known.read(arguments.known_failures) if arguments.known_failures else []
    except (OSError, ValueError) as error:
        return _refuse(f"cannot read the known failures: {error}")
    for path in (arguments.json, arguments.markdown):
        if path and (path.is_dir() or not os.access(path.parent, os.W_OK)):
            return _refuse(f"cannot write a report to {path}")

    backend = arguments.backend or os.environ.get("REFTORCH_BACKEND", "").strip() or "numpy"
    options = ["-k", arguments.k or ""] + ["-x"] * arguments.x + ["-vv"] * arguments.v
    report = runner.run(backend, arguments.profile, arguments.seed, expected, options)
    if not report.results:
        return _refuse("no test ran")
    print(f"\n{report.as_text()}")
    if arguments.json:
        arguments.json.write_text(report.as_json(), encoding="utf-8")
    if arguments.markdown:
        arguments.markdown.write_text(report.as_markdown(), encoding="utf-8")
    return 0 if report.conforms else 1


def _refuse(problem: str) -> int:
    print(f"reftorch: {problem}", file=sys.stderr)
    return 2
