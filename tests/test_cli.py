import os
import re
import subprocess
import sys

import pytest

from reftorch.cli import demo


def reftorch_command(*arguments, backend="numpy"):
    return subprocess.run(
        [sys.executable, "-m", "reftorch", *arguments],
        env={**os.environ, "REFTORCH_BACKEND": backend},
        capture_output=True,
        text=True,
    )


def test_the_demo_learns():
    done = reftorch_command("demo", "--epochs", "3")
    assert done.returncode == 0, done.stderr
    assert "Device: cpu (NumPy" in done.stdout and "90/90" in done.stderr
    assert float(re.search(r"Held-out accuracy: ([\d.]+)%", done.stdout)[1]) > 90


def test_the_digits():
    images, labels = demo.load_digits().tensors
    assert images.shape == (1797, 1, 8, 8) and (images.min(), images.max()) == (0, 1)
    assert labels[:10].tolist() == list(range(10))


def test_a_bad_backend_is_a_message_and_not_a_traceback():
    done = reftorch_command("demo", backend="opnecl")
    assert (done.returncode, done.stdout) == (1, "")
    assert "did you mean 'opencl'?" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "arguments", [(), ("dance",), ("demo", "--epochs", "0"), ("demo", "--seed", "x")]
)
def test_bad_arguments_show_the_usage(arguments):
    done = reftorch_command(*arguments)
    assert done.returncode == 2 and done.stderr.startswith("usage: reftorch")


def test_help_and_version_need_no_backend():
    assert "handwritten digits" in " ".join(reftorch_command("--help", backend="x").stdout.split())
    assert re.match(r"reftorch \d+\.\d+", reftorch_command("--version", backend="x").stdout)
