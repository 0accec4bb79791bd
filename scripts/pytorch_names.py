"""List PyTorch's public names, so that reftorch can tell a name it lacks from a misspelt one."""

import importlib
from pathlib import Path

import torch

MODULES = (
    "torch",
    "torch.accelerator",
    "torch.autograd",
    "torch.cuda",
    "torch.nn",
    "torch.nn.functional",
    "torch.nn.init",
    "torch.nn.utils",
    "torch.optim",
    "torch.utils",
    "torch.utils.data",
)


def listing() -> str:
    owners = {name: importlib.import_module(name) for name in MODULES}
    owners |= {"torch.Tensor": torch.Tensor, "torch.nn.Module": torch.nn.Module}
    public = {
        key: [n for n in dir(owner) if not n.startswith("_")] for key, owner in owners.items()
    }
    return "".join(f"{key} {' '.join(names)}\n" for key, names in public.items())


if __name__ == "__main__":
    (Path(__file__).parent.parent / "reftorch/base/pytorch_names.txt").write_text(listing())
