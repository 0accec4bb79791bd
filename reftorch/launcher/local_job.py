"""`reftorch run --nproc N`: a job on this host, which opens no network socket.

    this process ──► mpiexec.gforker ──► a watcher for each rank ──► the rank

MPICH's gforker introduces the ranks to each other. It misreports how they end: it exits
with status 0 when one is killed, and waits for ever if one fails early. So the watchers report to
this process, over a pair of sockets, and stop their ranks when it hangs up or dies.
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile

from reftorch.base import errors
from reftorch.distributed import job
from reftorch.distributed.agreement import listed
from reftorch.launcher import watcher

MOST_RANKS = 128  # so that a typo does not fill the host with processes
_FOR_PYTHON = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")  # what it may need to start


def run(ranks: int) -> int:
    """Run this process's command again in each rank. The status is that of the first to fail."""
    if job.is_launched():
        cause = "--nproc starts a job, but a rank of another one started this process"
        raise errors.backend("mpi", cause, "start it from outside that job")
    gforker = _find_gforker()
    job.keep_to_shared_memory()
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            launcher = _start(gforker, ranks, [sys.executable, *sys.orig_argv[1:]], theirs)
        try:
            status = _first_failure(ours, ranks)
            if status == 0:
                _give_time(launcher)
            return status
        except KeyboardInterrupt:
            _give_time(launcher)  # the ranks got Ctrl-C too, and may want to save
            return 128 + signal.SIGINT
        finally:
            _end(ours, launcher)


def _find_gforker() -> str:
    if not job.is_available():
        raise errors.backend("mpi", "mpi4py is not installed", job.INSTALL)
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path()]
    if found := shutil.which("mpiexec.gforker", path=os.pathsep.join(folders)):
        return found
    fix = "pip install mpich, or use your own MPI: mpiexec -n N reftorch run ..."
    raise errors.backend("mpi", "--nproc needs MPICH's mpiexec.gforker", fix)


def _start(
    gforker: str, ranks: int, command: list[str], line: socket.socket
) -> subprocess.Popen[bytes]:
    # gforker limits the arguments and the environment, and reads a ":" as its own. So those go
    # round it in a file. The ranks also get our own streams, and write straight to the terminal.
    streams = [os.dup(descriptor) for descriptor in (0, 1, 2)]
    orders = {"command": command, "environment": dict(os.environ), "streams": streams}
    with tempfile.TemporaryFile() as file:
        file.write(json.dumps(orders).encode())
        file.flush()
        passed = [line.fileno(), file.fileno()]
        watch = [sys.executable, "-I", "-S", watcher.__file__, *map(str, passed)]
        try:
            return subprocess.Popen(
                [gforker, "-n", str(ranks), *watch],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={name: os.environ[name] for name in _FOR_PYTHON if name in os.environ},
                pass_fds=[*passed, *streams],
            )
        finally:
            for descriptor in streams:
                os.close(descriptor)


def _first_failure(line: socket.socket, ranks: int) -> int:
    finished: list[int] = []
    with line.makefile() as reports:
        while len(finished) < ranks:
            report = reports.readline()
            if report in ("", watcher.GIVEN_UP):
                vanished = f"{listed(finished)} exited without leaving MPI" if finished else ""
                _announce(vanished or "mpiexec.gforker has given up")
                return 1
            rank, status = map(int, report.split())
            if status != 0:
                _announce(f"rank {rank} {_how_it_ended(status)}")
                return status if status > 0 else 128 - status
            finished.append(rank)
    return 0


def _announce(cause: str) -> None:
    print(f"reftorch: {cause}, which ends the job", file=sys.stderr)


def _how_it_ended(status: int) -> str:
    if status > 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


def _give_time(launcher: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
        launcher.wait(watcher.GRACE)


def _end(line: socket.socket, launcher: subprocess.Popen[bytes]) -> None:
    """Hang up, and wait until the watchers and gforker have closed their end."""
    line.shutdown(socket.SHUT_WR)
    launcher.kill()  # after a failure it would take seconds to exit
    launcher.wait()
    while line.recv(4096):
        pass
