"""Try every installed backend, and say what each can do or how to fix it."""

import argparse
import json
import math
import os
import platform
import textwrap
from collections.abc import Iterator
from importlib import metadata
from typing import Any

import numpy as np

from reftorch.compute import probe, selection
from reftorch.compute.probe import Finding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for a bug report")
    wait = f"how long to wait for each device (default: {probe.TIMEOUT:g})"
    parser.add_argument(
        "--timeout", type=_seconds, default=probe.TIMEOUT, metavar="SECONDS", help=wait
    )


def _seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return float(text)


def run(arguments: argparse.Namespace) -> int:
    """0 if the backend that REFTORCH_BACKEND chooses works, and otherwise 1."""

    def say(text: str) -> None:
        if not arguments.json:
            print(text, flush=True)

    say("\n".join(f"{key}: {value}" for key, value in system().items()))
    backends: dict[str, list[Finding]] = {}
    for name in sorted(selection.installed()):
        for finding in _each_device(name, arguments.timeout):
            backends.setdefault(name, []).append(finding)
            say(f"\n{_paragraph(finding)}")
    auto = selection.auto_choice(lambda name: backends[name][0])
    say(f"\nREFTORCH_BACKEND=auto chooses {auto}.")
    chosen = _chosen(backends, auto, arguments.timeout)
    say(f"\nThe chosen backend:\n{_paragraph(chosen, brief=True)}")
    if arguments.json:
        whole = {"system": system(), "backends": backends, "auto": auto, "chosen": chosen}
        print(json.dumps(whole, indent=2))
    return 0 if chosen["status"] == "works" else 1


def system() -> dict[str, Any]:
    """The software and the settings that a bug report needs."""
    try:
        release = metadata.version("reftorch")
    except metadata.PackageNotFoundError:
        release = "not installed"
    settings = {key: value for key, value in os.environ.items() if key.startswith("REFTORCH_")}
    return {
        "reftorch": release,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        **dict(sorted(settings.items())),
    }


def _probe(name: str, index: int | None, timeout: float) -> Finding:
    asked = name if index is None else f"{name}:{index}"
    return {"device": asked} | probe.probe(name, index, timeout)


def _each_device(name: str, timeout: float) -> Iterator[Finding]:
    """The preferred device, and then the others. Each has a process of its own to crash."""
    first = _probe(name, None, timeout)
    yield first
    for index in range(first.get("device_count", 0)):
        if index != (first["index"] or 0):
            yield _probe(name, index, timeout)


def _chosen(backends: dict[str, list[Finding]], auto: str, timeout: float) -> Finding:
    name, index = selection.setting()
    if index is None and (name == "auto" or name in backends):
        return backends[auto if name == "auto" else name][0]
    return _probe(name, index, timeout)


def _paragraph(finding: Finding, brief: bool = False) -> str:
    if finding["status"] != "works":
        details = [
            f"{key}: {finding[key]}" for key in ("cause", "fix", "output") if finding.get(key)
        ]
    elif brief:
        details = []
    else:
        emulated = dict.fromkeys(finding["emulated"], " (held as float32)")
        details = [
            finding["description"] + (", a GPU" if finding["is_gpu"] else ", not a GPU"),
            "dtypes: " + ", ".join(name + emulated.get(name, "") for name in finding["dtypes"]),
            *[f"on the host: {what}, since {why}" for what, why in finding["fallbacks"].items()],
            *[f"departure: {what}: {how}" for what, how in finding["departures"].items()],
        ]
    heading = f"{finding['device']}: {finding['status']}"
    return "\n".join([heading, *[textwrap.indent(detail, "  ") for detail in details]])
