"""The command and the environment variables of each release."""

import os
import subprocess
import sys

import pytest

from release import command
from release.records import each_release, lines

PREAMBLE = """
import os, traceback
import reftorch as torch

def refusal(call):
    try:
        call()
    except Exception as error:
        return error

def on(device):
    return (torch.ones(2, device=device) + 1).tolist()

def invert():
    return torch.linalg.inv(torch.eye(1, device="opencl")).tolist()

def loading(**options):
    torch.save(range(3), "range.pt")
    return refusal(lambda: torch.load("range.pt", **options))

def first_draw():
    return torch.rand(1, generator=torch.Generator().manual_seed(0)).item()

def depth(error):
    return len(traceback.extract_tb(error.__traceback__))
"""
# For each variable: values, and for each an expression that is true with that value.
# Where valid values look alike from outside, a refused one shows that the variable is read.
EFFECTS = {
    "REFTORCH_BACKEND": {"strict": "torch.ones(1, device='cuda').device.type == 'strict'"},
    "REFTORCH_FALLBACK": {
        "warn": "invert() == [[1]]",
        "error": "on('opencl') and refusal(invert)",
    },
    "REFTORCH_KERNEL_SHAPE": {
        "cpu": "on('opencl') == [2, 2]",
        "gpu": "on('opencl') == [2, 2]",
        "round": "'REFTORCH_KERNEL_SHAPE' in str(refusal(lambda: on('opencl')))",
    },
    "REFTORCH_MATMUL": {
        "blas": "'REFTORCH_MATMUL' not in str(refusal(lambda: on('cupy')))",
        "ours": "'REFTORCH_MATMUL' not in str(refusal(lambda: on('cupy')))",
        "theirs": "'REFTORCH_MATMUL' in str(refusal(lambda: on('cupy')))",
    },
    "REFTORCH_CACHE_DIR": {"kept": "on('opencl') and os.listdir('kept')"},
    "REFTORCH_TRACEBACK": {"full": "depth(refusal(lambda: torch.ones(2).view(3))) > 3"},
    "REFTORCH_RNG": {
        "host": "abs(first_draw() - 0.4962566) < 1e-6",
        "device": "abs(first_draw() - 0.4962566) > 1e-6",
    },
    "OMP_NUM_THREADS": {"5": "torch.get_num_threads() == 5"},
    "TORCH_FORCE_WEIGHTS_ONLY_LOAD": {"1": "loading(weights_only=False)"},
    "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": {"1": "not loading()"},
}


@each_release
def test_the_command_offers_all_that_it_did(release):
    assert set(lines(release, "command.txt")) - set(command.describe()) == set()


@each_release
def test_every_variable_is_tried(release):
    assert set(lines(release, "variables.txt")) - set(EFFECTS) == set()


@pytest.mark.parametrize(
    ("variable", "value"),
    [(variable, value) for variable in EFFECTS for value in EFFECTS[variable]],
)
def test_a_variable_has_its_effect(variable, value, tmp_path):
    environment = {key: text for key, text in os.environ.items() if key not in EFFECTS}
    program = [sys.executable, "-c", f"{PREAMBLE}\nassert {EFFECTS[variable][value]}"]
    subprocess.run(program, cwd=tmp_path, env=environment | {variable: value}, check=True)
