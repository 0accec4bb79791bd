"""`reftorch doctor` and REFTORCH_BACKEND=auto, with plug-ins that misbehave."""

import json
import os
import subprocess
import sys
from importlib import metadata

import pytest

from reftorch.cli.main import main
from reftorch.compute import probe, selection

PLUG_INS = """
import os, signal, time
import numpy as np
from reftorch.base import errors
from reftorch.compute.backend import Backend

class Gpu(Backend):
    is_gpu = True
    def device_count(self): return 3
    def describe(self): return f"card {self.index}"
    def fallbacks(self): return {"float64": "it has none"}
    def departures(self): return {"rounding": "toward zero"}

class Wrong(Gpu):
    def to_host(self, array): return array + 1

def gpu(index):
    print("a driver's chatter")
    return crashes(index) if index == 2 else Gpu("gpu", np, index or 0)

def crashes(index):
    print("last words", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

def exits(index): os._exit(0)
def hangs(index): time.sleep(600)
def cpu_like(index): return Backend("cpu_like", np)
def faulty(index): return Wrong("faulty", np)
def absent(index): raise errors.backend("absent", "no card", "plug one in")
"""
NAMES = ("absent", "cpu_like", "crashes", "exits", "faulty", "gpu")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install plug-ins where a probe finds them, and hide from this process all others."""

    def with_names(*names):
        (tmp_path / "plug_ins.py").write_text(PLUG_INS)
        info = tmp_path / "plug_ins-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plug_ins\nVersion: 1\n")
        entries = "".join(f"{name} = plug_ins:{name}\n" for name in names)
        (info / "entry_points.txt").write_text(f"[reftorch.backends]\n{entries}")
        monkeypatch.syspath_prepend(tmp_path)
        found = metadata.entry_points(group="reftorch.backends")
        visible = {name: found[name] for name in ("numpy", *names)}
        monkeypatch.setattr(selection, "installed", lambda: visible)

    monkeypatch.delenv("REFTORCH_BACKEND", raising=False)
    return with_names


def run(*arguments, **settings):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)


@pytest.mark.slow
def test_the_doctor_outlives_every_kind_of_failure(install, capfd):
    install(*NAMES)
    assert main(["doctor", "--json"]) == 0
    whole = json.loads(capfd.readouterr().out)
    found = whole["backends"]
    assert {name: [device["status"] for device in found[name]] for name in found} == {
        "absent": ["unavailable"],
        "cpu_like": ["works"],
        "crashes": ["crashed"],
        "exits": ["crashed"],
        "faulty": ["failed"],
        "gpu": ["works", "works", "crashed"],
        "numpy": ["works"],
    }
    assert (found["absent"][0]["cause"], found["absent"][0]["fix"]) == ("no card", "plug one in")
    assert (
        "signal 9" in found["crashes"][0]["cause"] and found["crashes"][0]["output"] == "last words"
    )
    assert "a kernel gave" in found["faulty"][0]["cause"]
    assert (whole["auto"], whole["chosen"]["device"]) == ("gpu", "numpy")


def test_the_text_and_the_exit_status(install, capfd, monkeypatch):
    install("absent", "gpu")
    monkeypatch.setenv("REFTORCH_BACKEND", "absent")
    assert main(["doctor"]) == 1
    text = capfd.readouterr().out
    assert "absent: unavailable\n  cause: no card\n  fix: plug one in" in text
    assert (
        "gpu:1: works\n  card 1, a GPU\n  dtypes: bool, uint8" in text and "gpu:2: crashed" in text
    )
    assert "on the host: float64, since it has none" in text and "rounding: toward zero" in text


def test_a_probe_that_hangs_is_ended(install):
    install("hangs")
    finding = probe.probe("hangs", timeout=2)
    assert (finding["status"], finding["cause"]) == ("hung", "it did not finish within 2 seconds")


@pytest.mark.slow
@pytest.mark.parametrize(("names", "best"), [(NAMES, "gpu"), (("cpu_like", "crashes"), "numpy")])
def test_auto_takes_a_gpu_that_works_and_starts_nothing_here(install, names, best):
    install(*names)
    with pytest.warns(UserWarning, match="auto passes over"):
        assert selection._best() == (best, None)
    assert "plug_ins" not in sys.modules


@pytest.mark.slow
def test_auto_agrees_with_the_doctor_about_the_real_backends():
    doctor = json.loads(run("-m", "reftorch", "doctor", "--json").stdout)
    for name in ("numpy", "strict", "opencl"):
        assert all(device["status"] == "works" for device in doctor["backends"][name])
    for device in (device for devices in doctor["backends"].values() for device in devices):
        if any(software in device.get("description", "") for software in ("llvmpipe", "pthread")):
            assert not device["is_gpu"]
    program = """if True:
        import sys, reftorch as torch
        print(torch.ones(1).device.type, *{"cupy", "pyopencl", "wgpu"} & set(sys.modules))
    """
    device, *drivers = run("-c", program, REFTORCH_BACKEND=" Auto ").stdout.split()
    assert device == doctor["auto"].replace("numpy", "cpu") and len(drivers) <= (device != "cpu")


def test_auto_takes_no_index():
    done = run("-c", "import reftorch; reftorch.ones(1)", REFTORCH_BACKEND="auto:1")
    assert "leave the index out" in done.stderr
