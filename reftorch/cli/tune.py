"""Measure the variants of a device's kernels, and keep the quickest for later runs."""

import argparse

from reftorch.compute import selection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend", metavar="NAME", help="as for REFTORCH_BACKEND, which is the default"
    )


def run(arguments: argparse.Namespace) -> int:
    named = selection.parse(arguments.backend) if arguments.backend else selection.chosen_name()
    backend = selection.load(*named)
    print(f"{backend}: {backend.describe()}", flush=True)
    for line in backend.tune():
        print(line, flush=True)
    return 0
