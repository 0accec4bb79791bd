"""Measure how much faster several ranks train `reftorch bench`'s CNN than one does.

    OMP_NUM_THREADS=1 reftorch run --nproc 2 scripts/rank_speedup.py

Three ways of taking a step on the same batch take turns, so that a change in the machine's speed
affects them all: rank 0 alone while the others sleep, all ranks without talking, and all together.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import reftorch as torch
import reftorch.distributed as dist
from reftorch.cli.bench.workloads import cnn_model, training_step
from reftorch.nn.parallel import DistributedDataParallel

Step = Callable[[], torch.Tensor]


def milliseconds(step: Step | None, count: int) -> float:
    """The mean time of a step, in the slowest rank."""
    dist.barrier()
    start = time.perf_counter()
    if step is not None:
        for _ in range(count):
            step().item()  # which waits for the device
    seconds = torch.tensor(time.perf_counter() - start)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return 1000 * seconds.item() / count


def measure(batch: int, rounds: int, count: int) -> dict[str, list[float]]:
    images, labels = torch.randn(batch, 3, 32, 32), torch.randint(10, (batch,))
    share = [x.chunk(dist.get_world_size())[dist.get_rank()] for x in (images, labels)]
    whole = training_step(torch, cnn_model(torch), images, labels)
    steps = {
        "one rank": whole if dist.get_rank() == 0 else None,
        "computing": training_step(torch, cnn_model(torch), *share),
        "all ranks": training_step(torch, DistributedDataParallel(cnn_model(torch)), *share),
    }
    for step in steps.values():
        milliseconds(step, 2)  # to warm up
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            times[name].append(milliseconds(step, count))
    return times


def report(times: dict[str, list[float]]) -> None:
    one, computing, together = times.values()
    rows = {
        "one rank, ms a step": one,
        "all ranks, ms a step": together,
        "  computing": computing,
        "  communicating and waiting": [whole - part for whole, part in zip(together, computing)],
        "speed-up": [before / after for before, after in zip(one, together)],
    }
    for name, values in rows.items():
        spread = f"({min(values):.2f} to {max(values):.2f})"
        print(f"{name:28}{statistics.median(values):8.2f} {spread}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--batch", type=int, default=64, help="over all ranks")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--steps", type=int, default=8, help="of each kind in a round")
    options = parser.parse_args()
    dist.init_process_group()
    times = measure(options.batch, options.rounds, options.steps)
    if dist.get_rank() == 0:
        ranks, threads = dist.get_world_size(), torch.get_num_threads()
        print(f"{ranks} ranks of {threads} threads on {torch.get_default_device()}")
        report(times)
