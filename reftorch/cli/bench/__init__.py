"""Measure time and peak memory on the chosen backend, beside NumPy or PyTorch."""

import argparse
import importlib.util
import json
import statistics
from typing import Any

import numpy as np

from reftorch.cli.bench.processes import STARTS, measure
from reftorch.cli.bench.workloads import WORKLOADS
from reftorch.compute import selection
from reftorch.compute.threads import get_num_threads

NAMES = (*WORKLOADS, *STARTS)
VERDICTS = {True: "", False: "  THE RESULTS DIFFER", None: "  results not compared"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = f"workloads, or beginnings of their names (default: all of {', '.join(NAMES)})"
    parser.add_argument("workloads", nargs="*", type=_matching, metavar="NAME", help=names)
    parser.add_argument("--rounds", type=_rounds, default=3, help="processes for each library")
    parser.add_argument("--seconds", type=float, default=1.0, help="time to measure in each")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def _matching(start: str) -> list[str]:
    names = [start] if start in NAMES else [n for n in NAMES if n.startswith(start)]
    if not names:
        raise argparse.ArgumentTypeError(f"{start!r} is none of {', '.join(NAMES)}")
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
        ours, theirs = f"{'reftorch ms':>12}{'MiB':>6}", f"{'peer ms':>10}{'MiB':>6}"
        print(f"{'workload':24}{ours}{theirs}  {'peer':7}ratio (range)")
    rows = []
    for name in [name for names in arguments.workloads for name in names] or NAMES:
        rows.append(compare(name, arguments.rounds, arguments.seconds))
        if not arguments.json:
            print(_line(rows[-1]), flush=True)
    if arguments.json:
        print(
            json.dumps({"device": device, "threads": get_num_threads(), "results": rows}, indent=2)
        )
    return 1 if any(row.get("agrees") is False for row in rows) else 0


def compare(name: str, rounds: int, seconds: float) -> dict[str, Any]:
    """Run the two libraries in turn, so that a change in the machine's speed affects both.

    `agrees` is None where there is nothing to compare, and so is a peak that is unknown.
    """
    peer = WORKLOADS[name].peer if name in WORKLOADS else "torch"
    libraries = ["reftorch", peer] if importlib.util.find_spec(peer) else ["reftorch"]
    runs = [[measure(name, library, seconds) for library in libraries] for _ in range(rounds)]
    medians = [[1000 * statistics.median(run["times"]) for run in pair] for pair in runs]
    row = {"workload": name, "peer": peer, "ms": statistics.median(pair[0] for pair in medians)}
    row["peak_mib"] = _peak([pair[0] for pair in runs])
    if len(libraries) == 1:
        return row
    ratios = [ours / theirs for ours, theirs in medians]
    return row | {
        "peer_ms": statistics.median(pair[1] for pair in medians),
        "peer_peak_mib": _peak([pair[1] for pair in runs]),
        "ratio": statistics.median(ratios),
        "range": [min(ratios), max(ratios)],
        "agrees": _agree(name, *runs[0]),
    }


def _peak(runs: list[Any]) -> float | None:
    peaks = [run["peak"] / 2**20 for run in runs if run.get("peak") is not None]
    return statistics.median(peaks) if peaks else None


def _agree(name: str, our_run: Any, their_run: Any) -> bool | None:
    if "sample" not in our_run or (name in WORKLOADS and WORKLOADS[name].random_stream != "host"):
        return None
    ours, theirs = np.array(our_run["sample"]), np.array(their_run["sample"])
    return bool(np.abs(ours - theirs).max() <= 1e-3 * np.abs(theirs).max())


def mebibytes(row: dict[str, Any], key: str) -> str:
    return "" if row.get(key) is None else f"{row[key]:.0f}"


def _line(row: dict[str, Any]) -> str:
    start = f"{row['workload']:24}{row['ms']:12.2f}{mebibytes(row, 'peak_mib'):>6}"
    if "ratio" not in row:
        return f"{start}{'':16}  {row['peer']} is not installed"
    peer = f"{row['peer_ms']:10.2f}{mebibytes(row, 'peer_peak_mib'):>6}  {row['peer']:7}"
    ratio = "{:5.2f} ({:.2f} to {:.2f})".format(row["ratio"], *row["range"])
    return start + peer + ratio + VERDICTS[row["agrees"]]
