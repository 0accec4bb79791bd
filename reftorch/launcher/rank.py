"""Being one of the ranks that an MPI launcher started, with what torchrun would have provided."""

import io
import os
import sys
from collections.abc import Callable

from reftorch.base import errors
from reftorch.compute import selection, threads
from reftorch.distributed import job

# Set once this process has joined the job, so that its children don't try to join as the same rank.
_TAKEN = "REFTORCH_IN_JOB"


def is_expected() -> bool:
    """Whether a launcher waits for this process to join its job."""
    return job.is_launched() and _TAKEN not in os.environ


def run(program: Callable[[], int], nproc: int | None) -> int:
    """Join the job before `program` starts, so that the others learn of it however it ends."""
    here = job.current()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Lines stay whole, and a rank that is stopped has lost none of them.
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
    here.status = 1
    try:
        _check_size(here.size, nproc)
        _take_place(here)
        here.status = program()
    except SystemExit as request:
        here.status = _status_of(request.code)
    return here.status


def _check_size(size: int, nproc: int | None) -> None:
    if nproc not in (None, size):
        cause = f"--nproc is {nproc}, but this process is in a job of {size}"
        raise errors.backend("mpi", cause, "use either mpiexec or --nproc")
    started = os.environ.get("PMI_SIZE") or os.environ.get("OMPI_COMM_WORLD_SIZE") or size
    if int(started) != size:
        cause = f"the launcher started {started} ranks, but mpi4py sees {size}"
        raise errors.backend("mpi", cause, "use the mpiexec of the MPI that mpi4py loads")


def _take_place(here: job.Job) -> None:
    host = here.comm.Split_type(job.mpi().COMM_TYPE_SHARED)
    place = {
        "RANK": here.rank,
        "WORLD_SIZE": here.size,
        "LOCAL_RANK": host.rank,
        "LOCAL_WORLD_SIZE": host.size,
        _TAKEN: 1,
    }
    os.environ.update({name: str(value) for name, value in place.items()})
    # Programs print these two. Nothing listens there.
    os.environ.setdefault("MASTER_ADDR", here.comm.bcast(job.mpi().Get_processor_name()))
    os.environ.setdefault("MASTER_PORT", "29500")
    selection.share_devices(host.rank, host.size)
    share = _share_of_cores(host.allgather(threads.cores()))
    host.Free()
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = str(share)
        threads.set_num_threads(share)


def _share_of_cores(allowed: list[set[int]]) -> int:
    """This rank's number of threads. A launcher may or may not have bound it to its own cores."""
    own = threads.cores()
    sharers = sum(1 for cores in allowed if cores & own)
    return max(1, len(own) // sharers)


def _status_of(code: object) -> int:
    """What Python makes of the argument of `sys.exit`."""
    if code is None or isinstance(code, int):
        return code or 0
    print(code, file=sys.stderr)
    return 1
