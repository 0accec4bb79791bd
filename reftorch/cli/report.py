"""Run conformance and the benchmark on the chosen backend, and write a Markdown report."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from reftorch.base import errors
from reftorch.cli import bench, doctor
from reftorch.compute import probe, selection

# The settings under which a backend is timed, where it has more than one way to do the work.
BENCH_SETTINGS = {"cupy": [{"REFTORCH_MATMUL": "blas"}, {"REFTORCH_MATMUL": "ours"}]}


class Section(NamedTuple):
    title: str
    text: str
    passed: bool = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, default = parser.add_argument, Path("reftorch-report.md")
    add("--output", type=Path, default=default, metavar="FILE", help=f"default: {default}")
    add("--profile", choices=["quick", "deep"], default="quick", help="as for conformance")
    add("-k", metavar="EXPRESSION", help="as for conformance: only the tests that match")
    add("--workloads", nargs="+", default=[], metavar="NAME", help="as for bench (default: all)")
    add("--rounds", default="3", help="as for bench")
    add("--seconds", default="1", help="as for bench")


def run(arguments: argparse.Namespace) -> int:
    """0 if all passed, 1 if not, and 2 if there is nowhere to write the report."""
    output = arguments.output
    if output.is_dir() or not os.access(output if output.exists() else output.parent, os.W_OK):
        print(f"reftorch: cannot write a report to {output}", file=sys.stderr)
        return 2
    name, index = selection.chosen_name()
    finding = probe.probe(name, index)
    if finding["status"] != "works":
        raise errors.backend(name, finding["cause"], finding["fix"])
    device = name if index is None else f"{name}:{index}"
    sections = [_hardware(finding), _conformance(device, arguments)]
    sections += [_bench(device, each, arguments) for each in BENCH_SETTINGS.get(name, [{}])]
    parts = [f"## {section.title}\n\n{section.text.strip()}\n" for section in sections]
    output.write_text("\n".join([f"# reftorch on {finding['device']}\n", *parts]), encoding="utf-8")
    print(f"Wrote {output}")
    return 0 if all(section.passed for section in sections) else 1


def _hardware(finding: probe.Finding) -> Section:
    facts = {"device": finding["description"], "a GPU": "yes" if finding["is_gpu"] else "no"}
    rows = [[key, str(value)] for key, value in (facts | doctor.system()).items()]
    return Section("Hardware and software", _table(["What", "Which"], rows))


def _conformance(device: str, arguments: argparse.Namespace) -> Section:
    options = ["--profile", arguments.profile, *(["-k", arguments.k] if arguments.k else [])]
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "conformance.md")
        command = ["conformance", "--backend", device, *options]
        done = _reftorch(command, {"REFTORCH_BACKEND": device}, "--markdown", str(page))
        if not page.exists():
            return _unfinished("Conformance", done)
        text = re.sub(r"^#+ ", r"##\g<0>", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return Section("Conformance", f"`reftorch {' '.join(command)}`\n\n{text}", not done.returncode)


def _bench(device: str, settings: dict[str, str], arguments: argparse.Namespace) -> Section:
    title = ", ".join(["Speed", *[f"{key}={value}" for key, value in settings.items()]])
    options = ["--rounds", arguments.rounds, "--seconds", arguments.seconds]
    command = ["bench", *arguments.workloads, *options]
    done = _reftorch(command, {"REFTORCH_BACKEND": device, **settings}, "--json")
    try:
        timed = json.loads(done.stdout)
    except ValueError:
        return _unfinished(title, done)
    method = f"`reftorch {' '.join(command)}`. The peer runs on {timed['threads']} CPU threads."
    headings = ["Workload", "reftorch ms", "Peer", "Peer ms", "Ratio (range)", "Same results"]
    headings += ["reftorch MiB", "Peer MiB"]
    table = _table(headings, [_timing(row) for row in timed["results"]])
    return Section(title, f"{method}\n\n{table}", not done.returncode)


def _timing(row: dict[str, Any]) -> list[str]:
    start = [row["workload"], f"{row['ms']:.4g}", row["peer"]]
    peaks = [bench.mebibytes(row, key) for key in ("peak_mib", "peer_peak_mib")]
    if "ratio" not in row:
        return [*start, "not installed", "", "", *peaks]
    ratio = "{:.2f} ({:.2f} to {:.2f})".format(row["ratio"], *row["range"])
    same = {True: "yes", False: "**no**", None: "not compared"}[row["agrees"]]
    return [*start, f"{row['peer_ms']:.4g}", ratio, same, *peaks]


def _reftorch(
    command: list[str], settings: dict[str, str], *more: str
) -> subprocess.CompletedProcess[str]:
    """In a process of its own, so that a crash costs only one section of the report."""
    print(*[f"{key}={value}" for key, value in settings.items()], "reftorch", *command, flush=True)
    whole = [sys.executable, "-m", "reftorch", *command, *more]
    environment = os.environ | settings
    return subprocess.run(whole, env=environment, capture_output=True, text=True, errors="replace")


def _unfinished(title: str, done: subprocess.CompletedProcess[str]) -> Section:
    last = "\n".join(f"    {line}" for line in (done.stdout + done.stderr).splitlines()[-30:])
    return Section(title, f"It did not finish (status {done.returncode}):\n\n{last}", False)


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
