"""List PyTorch's public names, so that reftorch can tell a name it lacks from a misspelt one."""

import importlib
from pathlib import Path

import torch

MODULES = """accelerator amp autograd autograd.graph backends backends.cuda backends.cudnn compiler
    cuda distributed distributions fft jit linalg nn nn.functional nn.init nn.parallel nn.utils
    optim optim.lr_scheduler random serialization special testing utils utils.checkpoint utils.data
""".split()  # noqa: SIM905


def listing() -> str:
    owners = {f"torch.{name}": importlib.import_module(f"torch.{name}") for name in MODULES}
    owners |= {"torch": torch, "torch.Tensor": torch.Tensor, "torch.nn.Module": torch.nn.Module}
    public = {
        key: [n for n in dir(owner) if not n.startswith("_")] for key, owner in owners.items()
    }
    return "".join(f"{key} {' '.join(names)}\n" for key, names in public.items())


if __name__ == "__main__":
    (Path(__file__).parent.parent / "reftorch/base/pytorch_names.txt").write_text(listing())
