"""`reftorch bench idioms`: many lines of everyday code, each timed beside PyTorch."""

import itertools
import statistics
from collections.abc import Iterator
from typing import Any

from reftorch.cli.bench.processes import measure_idioms
from reftorch.cli.bench.rows import Row, agree, is_installed, shown_ratio, timed_row

SHARE = 1 / 25  # of `--seconds`, for each idiom
BFLOAT16_STEP = 2**-7  # by which its results may round apart


def compare(rounds: int, seconds: float) -> list[Row]:
    libraries = ["reftorch", "torch"] if is_installed("torch") else ["reftorch"]
    runs = [measure_idioms(libraries, SHARE * seconds) for _ in range(rounds)]
    return [_row(results) for results in zip(*runs)]


def _row(results: tuple[Any, ...]) -> Row:
    first = results[0]
    row = timed_row(first["idiom"], "torch", [result["seconds"] for result in results])
    if "ratio" in row:
        ours, theirs = first["samples"]
        is_coarse = first["kind"] == "16-bit floats"
        row["agrees"] = agree(ours, theirs, BFLOAT16_STEP) if is_coarse else agree(ours, theirs)
    return row | {"kind": first["kind"]}


def summary(rows: list[Row]) -> Row:
    ratios = [row["ratio"] for row in rows if "ratio" in row]
    if not ratios:
        return {"count": len(rows)}
    return {
        "count": len(rows),
        "median": statistics.median(ratios),
        "over_5": sum(ratio > 5 for ratio in ratios),
        "over_20": sum(ratio > 20 for ratio in ratios),
    }


def table(rows: list[Row]) -> Iterator[str]:
    yield f"{'idiom, on one thread':64}{'reftorch us':>12}{'torch us':>10}  ratio (range)"
    for kind, its_rows in itertools.groupby(rows, lambda row: row["kind"]):
        yield kind
        for row in its_rows:
            peer = f"{1000 * row['peer_ms']:10.1f}  {shown_ratio(row)}" if "ratio" in row else ""
            yield f"  {row['workload']:62}{1000 * row['ms']:12.1f}{peer}"
    totals = summary(rows)
    if "median" in totals:
        yield "{count} idioms: median {median:.2f}, {over_5} over 5, {over_20} over 20".format(
            **totals
        )
    else:
        yield "torch is not installed"
