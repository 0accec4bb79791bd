"""Finding our GPU among PyTorch's, so that the two libraries can be timed on the same card.

Run as a process of its own with our device's description, it prints JSON: PyTorch's name for the
device and the card's name, or null.
"""

import importlib
import json
import sys
from typing import Any


def same_gpu(torch: Any, description: str) -> tuple[str, str] | None:
    """Cards of one model count as the same. A Mac has only one."""
    for kind in ("cuda", "xpu"):
        api: Any = getattr(torch, kind, None)
        for index in range(api.device_count() if api and api.is_available() else 0):
            if (name := api.get_device_name(index)).lower() in description.lower():
                return f"{kind}:{index}", name
    if "apple" in description.lower() and torch.backends.mps.is_available():
        return "mps", "the Apple GPU"
    return None


if __name__ == "__main__":
    print(json.dumps(same_gpu(importlib.import_module("torch"), sys.argv[1])))
