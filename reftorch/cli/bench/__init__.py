"""Time reftorch on the chosen backend, beside NumPy or PyTorch."""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
from typing import Any

import numpy as np

from reftorch.cli.bench.workloads import WORKLOADS
from reftorch.compute import selection
from reftorch.compute.threads import get_num_threads

# The variables by which NumPy, PyTorch and PoCL learn how many threads to use.
THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POCL_MAX_PTHREAD_COUNT")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = f"workloads, or beginnings of their names (default: all of {', '.join(WORKLOADS)})"
    parser.add_argument("workloads", nargs="*", type=_matching, metavar="NAME", help=names)
    parser.add_argument("--rounds", type=_rounds, default=3, help="processes for each library")
    parser.add_argument("--seconds", type=float, default=1.0, help="time to measure in each")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def _matching(start: str) -> list[str]:
    names = [start] if start in WORKLOADS else [n for n in WORKLOADS if n.startswith(start)]
    if not names:
        raise argparse.ArgumentTypeError(f"{start!r} is none of {', '.join(WORKLOADS)}")
    return names


def _rounds(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def run(arguments: argparse.Namespace) -> int:
    backend = selection.chosen()
    device = f"{backend}: {backend.describe()}"
    if not arguments.json:
        print(f"{device}, {get_num_threads()} threads")
        print(f"{'workload':24}{'reftorch ms':>12}{'peer ms':>10}  {'peer':7}ratio (range)")
    rows = []
    for name in [name for names in arguments.workloads for name in names] or WORKLOADS:
        rows.append(compare(name, arguments.rounds, arguments.seconds))
        if not arguments.json:
            print(_line(rows[-1]), flush=True)
    if arguments.json:
        print(
            json.dumps({"device": device, "threads": get_num_threads(), "results": rows}, indent=2)
        )
    return 0 if all(row.get("agrees", True) for row in rows) else 1


def compare(name: str, rounds: int, seconds: float) -> dict[str, Any]:
    """Run the two libraries in turn, so that a change in the machine's speed affects both."""
    peer = WORKLOADS[name].peer
    libraries = ["reftorch", peer] if importlib.util.find_spec(peer) else ["reftorch"]
    runs = [[_in_process(name, library, seconds) for library in libraries] for _ in range(rounds)]
    medians = [[1000 * statistics.median(run["times"]) for run in pair] for pair in runs]
    row = {"workload": name, "peer": peer, "ms": statistics.median(pair[0] for pair in medians)}
    if len(libraries) == 1:
        return row
    ratios = [ours / theirs for ours, theirs in medians]
    ours, theirs = (np.array(run["sample"]) for run in runs[0])
    return row | {
        "peer_ms": statistics.median(pair[1] for pair in medians),
        "ratio": statistics.median(ratios),
        "range": [min(ratios), max(ratios)],
        "agrees": bool(np.abs(ours - theirs).max() <= 1e-3 * np.abs(theirs).max()),
    }


def _in_process(name: str, library: str, seconds: float) -> Any:
    environment = os.environ | dict.fromkeys(THREAD_SETTINGS, str(get_num_threads()))
    command = [sys.executable, "-m", f"{__name__}.worker", name, library, str(seconds)]
    return json.loads(subprocess.check_output(command, env=environment))


def _line(row: dict[str, Any]) -> str:
    start = f"{row['workload']:24}{row['ms']:12.2f}"
    if "ratio" not in row:
        return f"{start}{'':10}  {row['peer']} is not installed"
    low, high = row["range"]
    figures = (
        f"{row['peer_ms']:10.2f}  {row['peer']:7}{row['ratio']:5.2f} ({low:.2f} to {high:.2f})"
    )
    return start + figures + ("" if row["agrees"] else "  THE RESULTS DIFFER")
