"""Rank 1 ends in the way that the argument names, while the others wait for it."""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist

way, is_culprit = sys.argv[1], os.environ["RANK"] == "1"
if is_culprit and way == "raise at once":
    raise ValueError("too early")
if is_culprit and way == "return at once":
    sys.exit()
dist.init_process_group()
if way == "die":  # a loader's workers must not outlive the job either
    batches = iter(torch.utils.data.DataLoader(range(100), num_workers=1))
    next(batches)
dist.barrier()
if is_culprit:
    if way == "raise":
        raise ValueError("a bad batch")
    if way == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if way == "vanish":
        os._exit(0)
    if way == "abort":
        sys.modules["mpi4py.MPI"].COMM_WORLD.Abort(5)
    if way == "stall":
        print("stalling")
        time.sleep(1000)
    sys.exit(int(way))
dist.all_reduce(torch.ones(1))
