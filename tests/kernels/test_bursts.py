"""A CPU's small launches are started in bursts, which must change nothing else."""

import threading

import pytest

import reftorch as torch
from reftorch.base.errors import BackendError
from reftorch.compute import selection
from reftorch_opencl import create, driver


@pytest.fixture
def device():
    selection.load("opencl")
    backend = create(0)
    with selection.substituted(backend), torch.device("opencl:0"):
        yield backend.device.driver


def counted(times):
    x = torch.zeros(3)
    for _ in range(times):
        x = x + 1
    return x


def test_small_launches_wait_for_a_burst_and_no_longer(device, monkeypatch):
    bursts, start = [], device._start_held
    monkeypatch.setattr(device, "_start_held", lambda: (bursts.append(len(device._held)), start()))
    assert counted(2 * driver.BURST + 20).tolist() == [2 * driver.BURST + 20] * 3
    assert bursts[:2] == [driver.BURST] * 2 and len(bursts) == 3 and not device._held


def test_a_large_launch_comes_after_those_that_wait(device):
    large = torch.zeros(2**20, 3)
    assert (large + counted(20))[-1].tolist() == [20] * 3


def test_threads_lose_no_launch(device):
    results = []

    def count():
        with torch.device("opencl:0"):
            results.extend(counted(50).tolist() for _ in range(20))

    threads = [threading.Thread(target=count) for _ in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert results == [[50] * 3] * 60


def test_a_launch_that_is_refused_in_a_burst_fails_the_next_read(device):
    x = counted(20)
    kernel, groups, _, handles = device._held[-1]
    device._held[-1] = (kernel, groups, 2**30, handles)  # no device has so large a group
    with pytest.raises(BackendError, match="failed to run some work"):
        x.tolist()
