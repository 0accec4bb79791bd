"""Run a program that says `import torch`, unedited."""

import argparse
import contextlib
import sys

from reftorch.diagnostics.checking.mistakes.checker import checked_for_mistakes
from reftorch.diagnostics.checking.shadow.observer import shadowed
from reftorch.launcher import install, local_job, program, rank


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    # An abbreviation among the program's own options could otherwise be refused as ambiguous.
    parser.allow_abbrev = False
    parser.add_argument("-m", action="store_true", help="run a module, as python -m does")
    parser.add_argument(
        "--check", action="store_true", help="warn of mistakes on which PyTorch is silent"
    )
    parser.add_argument(
        "--shadow",
        action="store_true",
        help="run each operator on NumPy too, and stop where the backend first differs",
    )
    parser.add_argument(
        "--nproc", type=_ranks, metavar="N", help="start N ranks on this host, as torchrun does"
    )
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT",
        help="the script or module; all that follows it is passed on to it",
    )


def _ranks(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= local_job.MOST_RANKS:
        raise argparse.ArgumentTypeError(f"{text!r} is not from 1 to {local_job.MOST_RANKS}")
    return int(text)


def run(arguments: argparse.Namespace) -> int:
    """The program's exit status."""
    words: list[str] = arguments.program
    if words[:1] == ["--"]:
        words = words[1:]
    if not words:
        print("reftorch: name a script to run, or a module after -m", file=sys.stderr)
        return 2
    if rank.is_expected():
        return rank.run(lambda: _run_here(arguments, words), arguments.nproc)
    return local_job.run(arguments.nproc) if arguments.nproc else _run_here(arguments, words)


def _run_here(arguments: argparse.Namespace, words: list[str]) -> int:
    install()
    start = program.run_module if arguments.m else program.run_script
    with contextlib.ExitStack() as watchers:
        if arguments.check:
            watchers.enter_context(checked_for_mistakes())
        if arguments.shadow:
            watchers.enter_context(shadowed())
        return start(words[0], words[1:])
