"""Memory that one step frees serves the next, without a fault for each page."""

import os
import platform
import subprocess
import sys

import pytest

PROGRAM = """
import resource
import reftorch

def step():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    held = [reftorch.ones(2**18, device="cpu") for _ in range(150)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(step(), step())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
@pytest.mark.parametrize("settings", [{}, {"MALLOC_TRIM_THRESHOLD_": "0"}])
def test_freed_memory_is_kept_unless_the_user_says_otherwise(settings):
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=os.environ | settings)
    first, second = map(int, output.split())
    assert (second < first / 10) == (not settings)
