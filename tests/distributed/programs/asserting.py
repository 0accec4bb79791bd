"""Many checks in one job, since starting a job costs more than any of them."""

import contextlib
import os
import re
import sys

import torch

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def same(got, wanted, tolerance=0.0):
    torch.testing.assert_close(got.cpu(), wanted.cpu(), rtol=0, atol=tolerance)


@contextlib.contextmanager
def refused(kind, pattern):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error), re.DOTALL), str(error)
    else:
        raise AssertionError(f"no error such as {pattern!r}")


def run_checks(namespace):
    """Those that the command line names."""
    for name in sys.argv[1:]:
        namespace[name]()
        print(name, "passed")
