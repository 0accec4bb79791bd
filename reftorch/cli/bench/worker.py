"""Time one workload on one library, and print JSON. Run as a process of its own.

Each library keeps a pool of threads that spin for a while after their work. In one process they
would take the cores from each other.
"""

import importlib
import json
import sys
import time
from typing import Any

import numpy as np

from reftorch.cli.bench.workloads import WORKLOADS, Step
from reftorch.compute import selection

WARM_UP_STEPS = 3
FEWEST_STEPS = 5


def measure(workload: str, library_name: str, seconds: float) -> dict[str, Any]:
    library = importlib.import_module(library_name)
    if library is not np:
        library.manual_seed(0)
    unfinished = WORKLOADS[workload].prepare(library)

    def step() -> Any:
        result = unfinished()
        if library_name == "reftorch":
            selection.chosen().synchronize()
        return result

    for _ in range(WARM_UP_STEPS):
        result = step()
    flat = np.asarray(result).reshape(-1)
    return {"sample": flat[:: max(1, flat.size // 997)].tolist(), "times": _times(step, seconds)}


def _times(step: Step, seconds: float) -> list[float]:
    times: list[float] = []
    while len(times) < FEWEST_STEPS or sum(times) < seconds:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return times


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], sys.argv[2], float(sys.argv[3]))))
