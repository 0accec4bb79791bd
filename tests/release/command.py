"""What the `reftorch` command offers, one fact to a line. A later version may only add lines."""

import argparse
import contextlib
import io
import re
import runpy
import sys
from importlib import metadata
from unittest import mock


def output_of(*words):
    printed = io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["reftorch", *words]),
        contextlib.redirect_stdout(printed),
        contextlib.suppress(SystemExit),
    ):
        sys.modules.pop("reftorch.__main__", None)  # runpy warns if it was imported before
        runpy.run_module("reftorch", run_name="__main__")
    return printed.getvalue()


def _parser():
    """Caught as it is about to parse, so that it doesn't matter where the command builds it."""
    catching = {"autospec": True, "side_effect": SystemExit}
    with mock.patch.object(argparse.ArgumentParser, "parse_known_args", **catching) as parse:
        output_of()
    return parse.call_args.args[0]


def grammar(parser, command="reftorch"):
    yield f"{command}: requires {sum(_is_required(action) for action in parser._actions)}"
    positionals = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from grammar(subparser, f"{command} {name}")
            continue
        for name in action.option_strings or [f"argument {positionals.index(action) + 1}"]:
            yield f"{command}: {name} takes {1 if action.nargs is None else action.nargs}"
            yield from (f"{command}: {name} may be {choice}" for choice in action.choices or ())


def _is_required(action):
    # Python's versions differ on whether an argument that may be empty is `required`.
    return action.required and action.nargs not in ("*", "?", argparse.REMAINDER)


def describe():
    yield from grammar(_parser())
    yield from (
        f"exercise {line.split()[0]}" for line in output_of("exercise", "list").splitlines()
    )
    with mock.patch.dict("os.environ", COLUMNS="10000"):
        workloads = re.search(r"all of (.*?)\)", output_of("bench", "--help"))[1]
    yield from (f"workload {name}" for name in workloads.split(", "))
    ours = metadata.distribution("reftorch").entry_points
    yield from sorted(f"entry point {entry.group} {entry.name}" for entry in ours)
