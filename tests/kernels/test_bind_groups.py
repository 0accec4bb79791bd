"""What a training step asks of WebGPU, counted on a device that only records."""

from collections import Counter
from types import SimpleNamespace

import pytest

import reftorch as torch
import reftorch.nn.functional as F
from reftorch import nn
from reftorch.compute import selection
from reftorch_kernels.backend import KernelBackend
from reftorch_webgpu import batches
from reftorch_webgpu.driver import WebGPUDriver
from small_models import tokens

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


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.projection = nn.Linear(width, width)
        hidden = [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)]
        self.mlp = nn.Sequential(nn.LayerNorm(width), *hidden)

    def forward(self, x):
        q, k, v = (y.unflatten(2, (4, -1)).transpose(1, 2) for y in self.qkv(x).chunk(3, 2))
        seen = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.projection(seen.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self, vocabulary=5000, width=64):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(1024, width)
        self.blocks = nn.Sequential(*[Block(width) for _ in range(12)], nn.LayerNorm(width))

    def forward(self, x):
        x = self.tokens(x) + self.positions(torch.arange(x.shape[1], device=x.device))
        return F.linear(self.blocks(x), self.tokens.weight)


def test_a_steady_step_repeats_its_bindings_and_waits_only_to_bound_the_queue(calls):
    model = GPT().to("webgpu:0")
    optimizer, steps = torch.optim.AdamW(model.parameters()), []
    for _ in range(8):
        before = calls.copy()
        inputs, labels = (x.to("webgpu:0") for x in tokens(4, 1024, 5000))
        logits = model(inputs)  # which, like the loss, lives on into the next step
        loss = F.cross_entropy(logits.flatten(0, 1), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        steps.append(calls - before)
    assert steps[0]["create_bind_group"] > 300
    assert max(step["create_bind_group"] for step in steps[2:]) <= 60
    steady = sum(steps[2:], Counter())
    assert steady["map_sync"] <= steady["submit"] // batches.LONGEST_QUEUE + 1
    assert steady["create_buffer"] == 0
