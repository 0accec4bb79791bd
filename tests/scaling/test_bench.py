"""What `reftorch bench` reports besides times, and what importing costs."""

import json
import os
import subprocess
import sys

import pytest

from reftorch.cli import bench
from reftorch.cli.bench import processes


def python(*arguments, backend):
    environment = os.environ | {"REFTORCH_BACKEND": backend}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


def test_importing_starts_no_device_and_loads_nothing_heavy():
    program = "import sys, threading, reftorch; print(threading.active_count(), *sys.modules)"
    threads, *modules = python("-c", program, backend="opencl").split()
    packages = {name.partition(".")[0] for name in modules if not name.startswith("_")}
    assert threads == "1" and "numpy.random" not in modules
    assert packages - sys.stdlib_module_names - {"sitecustomize"} == {"reftorch", "numpy"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process its peak")
def test_the_cnns_peak_memory_is_near_pytorchs():
    command = ["-m", "reftorch", "bench", "cnn", "--rounds", "1", "--seconds", "0", "--json"]
    (row,) = json.loads(python(*command, backend="numpy"))["results"]
    first_activation = 64 * 32 * 32 * 32 * 4 / 2**20
    assert row["agrees"] and first_activation < row["peak_mib"] <= 1.5 * row["peer_peak_mib"]


@pytest.mark.parametrize(("name", "agrees"), [("gpt-dropout", False), ("gpt-dropout-device", None)])
def test_results_are_compared_unless_the_random_numbers_differ(name, agrees, monkeypatch):
    def run(settings, *arguments):
        return {"times": [1], "sample": [1 + ("torch" in arguments)], "peak": None}

    monkeypatch.setattr(processes, "_python", run)
    assert bench.compare(name, 1, 0)["agrees"] is agrees


@pytest.mark.parametrize(("name", "earlier_runs"), [("cold", 0), ("warm", 1)])
def test_the_first_step_has_a_kernel_cache_of_its_own(name, earlier_runs, monkeypatch):
    def run(settings, *arguments):
        found = os.listdir(settings["REFTORCH_CACHE_DIR"])
        os.mkdir(os.path.join(settings["REFTORCH_CACHE_DIR"], str(len(found))))
        return len(found)

    monkeypatch.setattr(processes, "_python", run)
    assert processes.measure(f"first-cnn-step-{name}", "reftorch", 0) == earlier_runs
