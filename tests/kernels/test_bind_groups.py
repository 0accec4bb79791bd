"""What a training step asks of WebGPU, counted on a device that only records."""

from collections import Counter
from types import SimpleNamespace

import pytest

import reftorch as torch
import reftorch.nn.functional as F
from reftorch.compute import selection
from reftorch_kernels.backend import KernelBackend
from reftorch_webgpu import batches
from reftorch_webgpu.driver import WebGPUDriver
from small_models import Transformer, tokens

LIMITS = {
    "max-compute-invocations-per-workgroup": 1024,
    "max-compute-workgroup-size-x": 1024,
    "max-compute-workgroup-storage-size": 32_768,
    "max-compute-workgroups-per-dimension": 65_535,
    "max-storage-buffer-binding-size": 2**31,
    "max-storage-buffers-per-shader-stage": 31,
    "max-buffer-size": 2**31,
    "min-uniform-buffer-offset-alignment": 256,
}


class Recorder:
    """Stands for any object of wgpu's, and counts the calls of its methods."""

    limits = LIMITS

    def __init__(self, calls):
        self.calls = calls

    @property
    def queue(self):
        return self

    def __getattr__(self, name):
        def method(*_, **__):
            self.calls[name] += 1
            return Recorder(self.calls)

        return method

    def read_mapped(self, offset, size):
        return memoryview(bytes(size - 4) + batches.NUMBER.pack(self.calls["submit"]))


@pytest.fixture
def calls():
    counted = Counter()
    adapter = Recorder(counted)
    adapter.info = dict.fromkeys(["device", "description", "backend_type"], "a recorder")
    adapter.info["adapter_type"] = "DiscreteGPU"
    driver = WebGPUDriver(SimpleNamespace(GPUError=OSError), adapter)
    with selection.substituted(KernelBackend("webgpu", 0, driver)):
        yield counted


def test_a_steady_step_repeats_its_bindings_and_waits_only_to_bound_the_queue(calls):
    model = Transformer(vocabulary=1000, depth=12, width=64).to("webgpu:0")
    optimizer, steps = torch.optim.AdamW(model.parameters()), []
    for _ in range(10):
        before = calls.copy()
        inputs, labels = (x.to("webgpu:0") for x in tokens(4, 256, 1000))
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs), labels)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        steps.append(calls - before)
    assert steps[0]["create_bind_group"] > 300
    steady = steps[4:]
    assert max(step["create_bind_group"] for step in steady) <= 60
    total = sum(steady, Counter())
    assert total["map_sync"] <= total["submit"] // batches.LONGEST_QUEUE + 1
    assert total["create_buffer"] == 0
