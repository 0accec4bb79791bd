"""A backend that was written for a release, found by its entry point as pip would install it."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from release.records import each_release

pytestmark = each_release

TRAINING = """
import json

import frozen_backend
import reftorch as torch
from reftorch import nn


def losses(device):
    torch.manual_seed(0)
    tokens, labels = torch.randint(5, (8, 2, 6)).to(device), torch.randint(3, (8,)).to(device)
    model = nn.Sequential(
        nn.Embedding(5, 6), nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(3, 1),
        nn.Flatten(), nn.Linear(12, 3),
    ).to(device)
    model[0].weight.data[0, ::2] = 0.5
    model[0].weight.data[[1, 3], [0, 2]] = 0.25
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(10):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(tokens), labels)
        loss.backward()
        optimizer.step()
        yield loss.item()


found = {device: list(losses(device)) for device in ("frozen", "cpu")}
torch.accelerator.synchronize()
print(json.dumps(found | {"calls": frozen_backend.CALLS}))
"""
OVERRIDDEN = """from_host to_host run flatten read write put scatter_add unfold fold convolve
    synchronize"""
SLICE = "test_operator and float32 and not sizes and (Backend or softmax or conv2d or index_put)"


@pytest.fixture
def python(release, tmp_path):
    info = tmp_path / "frozen-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: frozen\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[reftorch.backends]\nfrozen = frozen_backend:create\n")
    path = [str(tmp_path), str(release / "backend"), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path), "REFTORCH_BACKEND": "frozen"}

    def run(*arguments):
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
        return done.stdout

    return run


def test_it_trains_as_the_cpu_does(python):
    found = json.loads(python("-c", TRAINING))
    np.testing.assert_allclose(found["frozen"], found["cpu"], rtol=1e-4)
    assert found["frozen"][-1] < found["frozen"][0] / 2
    assert set(found["calls"]) >= set(OVERRIDDEN.split())


def test_it_passes_a_slice_of_the_conformance_suite(python):
    report = python("-m", "reftorch", "conformance", "-k", f"({SLICE}) or test_sequences")
    assert "the frozen backend" in report


def test_it_holds_the_dtypes_that_came_after_it(python):
    assert "5 passed" in python("-m", "reftorch", "conformance", "-k", "test_shell_dtypes")
