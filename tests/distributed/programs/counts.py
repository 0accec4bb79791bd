"""Passes more than an MPI 3 library can count. The limit is lowered, to need little memory."""

from unittest import mock

import pytest

import reftorch as torch
import reftorch.distributed as dist
from reftorch.distributed import buffers, job

dist.init_process_group("mpi")
other = 1 - dist.get_rank()
old_mpi = mock.patch.object(job.mpi(), "Get_version", lambda: (3, 1))

huge = torch.ones(1, dtype=torch.uint8).expand(2**31)
with old_mpi:
    for call in (dist.all_reduce, lambda x: dist.broadcast(x, 0), lambda x: dist.send(x, other)):
        with pytest.raises(NotImplementedError, match="at most 2,147,483,647 elements"):
            call(huge)

buffers.MOST_BEFORE_MPI_4 = 8
with old_mpi:
    with pytest.raises(NotImplementedError, match="at most 8 bytes"):
        dist.all_gather_object([None, None], "text" * dist.get_rank())
    whole = torch.zeros(16)
    dist.all_gather_single(whole, torch.ones(8))  # the limit is on each rank's part
with mock.patch.object(job.mpi(), "Get_version", lambda: (4, 0)):
    dist.all_reduce(whole)
print(whole.sum().item())
dist.destroy_process_group()
