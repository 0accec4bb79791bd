"""`import torch` gives reftorch."""

import sys

import pytest
import torch

import reftorch
from launching import launch, output, python, write


def test_modules_are_shared_and_unchanged(tmp_path):
    source = """
        import importlib.metadata, importlib.util, sys
        import torch.nn.functional as F
        import torch.autograd.gradcheck
        import torch.cli.main
        from torch.nn.parameter import Parameter
        import torchvision.transforms.functional as TF
        from torchvision.datasets import MNIST
        import reftorch.vision

        assert sys.modules["torchvision"] is reftorch.vision
        assert TF is reftorch.vision.transforms.functional
        assert MNIST is reftorch.vision.datasets.MNIST
        assert torch is reftorch and F is reftorch.nn.functional
        assert Parameter is reftorch.nn.Parameter
        assert F.__name__ == F.__spec__.name == "reftorch.nn.functional"
        assert callable(torch.autograd.gradcheck)
        assert importlib.util.find_spec("torch").origin == reftorch.__file__
        assert importlib.util.find_spec("torch.quantization") is None
        assert importlib.metadata.version("torch") == "2.13.0"
        for name, module in list(sys.modules.items()):
            if name.startswith("torch."):
                assert module is sys.modules[f"ref{name}"], name
        import torch.quantization
    """
    error = launch(write(tmp_path, source)).stderr.splitlines()[-1]
    assert error.startswith("ModuleNotFoundError: No module named 'torch.quantization': reftorch")


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_children_get_reftorch_too(tmp_path, method):
    source = """
        import multiprocessing, sys
        from typing import NamedTuple
        import torch

        class Answer(NamedTuple):
            library: str
            doubled: torch.Tensor

        def work(x):
            return Answer(torch.__name__, x * 2)

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.apply_async(work, [torch.ones(2)]).get(120))
    """
    printed = output(launch(write(tmp_path, source), method))
    assert printed == "Answer(library='reftorch', doubled=tensor([2., 2.]))\n"


def test_install_may_be_called_twice():
    source = "import reftorch; reftorch.install(); reftorch.install(); import torch"
    assert output(python("-c", f"{source}; print(torch.__name__)")) == "reftorch\n"


def test_install_after_the_real_torch_is_refused():

    finders = list(sys.meta_path)
    with pytest.raises(RuntimeError, match="real torch has already been imported"):
        reftorch.install()
    assert sys.meta_path == finders and sys.modules["torch"] is torch
