"""Time the idioms of `idioms.toml`, and print JSON. Run as a process of its own, on one thread.

With one thread neither library keeps a core busy while it waits. So they can share a process and
take turns every few milliseconds, and a change in the machine's speed affects both alike.
"""

import ast
import importlib
import json
import statistics
import sys
import time
import tomllib
from collections.abc import Callable
from importlib import resources
from typing import Any

import numpy as np

import reftorch
from reftorch.cli.bench.worker import sample_of
from reftorch.compute import selection

TURNS = 5
Scope = dict[str, Any]


def kinds() -> list[dict[str, Any]]:
    text = resources.files("reftorch.cli.bench").joinpath("idioms.toml").read_text("utf-8")
    return list(tomllib.loads(text)["kind"])


def set_up(setup: str, library: Any) -> Scope:
    scope = {"torch": library, "nn": library.nn, "F": library.nn.functional, "np": np}
    library.manual_seed(0)
    exec(setup, scope)
    return scope


def outcome(idiom: str, scope: Scope) -> list[float]:
    """Run it once. Returns a sample of its value, or of the variables that a statement names."""
    scope["torch"].manual_seed(0)
    tree = ast.parse(idiom)
    is_expression = isinstance(tree.body[0], ast.Expr)
    value = eval(compile(idiom, "<idiom>", "eval" if is_expression else "exec"), scope)
    if value is None:
        value = [scope[node.id] for node in ast.walk(tree) if isinstance(node, ast.Name)]
    return _numbers(value, scope["torch"])


def _numbers(value: Any, library: Any) -> list[float]:
    if isinstance(value, library.optim.Optimizer):
        value = value.param_groups[0]["params"]
    elif isinstance(value, library.nn.Module):
        value = list(value.parameters())
    if isinstance(value, library.Tensor):
        grad = value.grad if value.is_leaf else None
        return sample_of(value.detach().float().cpu()) + _numbers(grad, library)
    if isinstance(value, (list, tuple)):
        return [number for part in value[:64] for number in _numbers(part, library)]
    return sample_of(value) if isinstance(value, (int, float, np.ndarray)) else []


def _timer(idiom: str, scope: Scope) -> Callable[[int], float]:
    """A function from a number of repeats to the seconds that each took."""
    loop = compile(f"for _ in _repeats:\n    {idiom}", "<idiom>", "exec")

    def seconds(repeats: int) -> float:
        scope["_repeats"], start = range(repeats), time.perf_counter()
        exec(loop, scope)
        if scope["torch"] is reftorch:
            selection.chosen().synchronize()
        return (time.perf_counter() - start) / repeats

    return seconds


def _seconds(idiom: str, scopes: list[Scope], duration: float) -> list[float]:
    """What one run takes in each scope."""
    timers = [_timer(idiom, scope) for scope in scopes]
    repeats = [1 + int(duration / TURNS / min(timer(1), timer(1))) for timer in timers]
    turns = [[timer(count) for timer, count in zip(timers, repeats)] for _ in range(TURNS)]
    return [statistics.median(times) for times in zip(*turns)]


def main(duration: str, *library_names: str) -> None:
    """`duration` is the seconds to spend on each idiom in each library."""
    libraries, results = [importlib.import_module(name) for name in library_names], []
    for kind in kinds():
        scopes = [set_up(kind["setup"], library) for library in libraries]
        # These come first, since timing repeats each library's writes a different number of times.
        samples = [[outcome(idiom, scope) for scope in scopes] for idiom in kind["idioms"]]
        for idiom, sampled in zip(kind["idioms"], samples):
            seconds = _seconds(idiom, scopes, float(duration))
            results.append(
                {"kind": kind["name"], "idiom": idiom, "seconds": seconds, "samples": sampled}
            )
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
