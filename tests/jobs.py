"""Start real ranks, on shared memory only, and see that none outlives its job."""

import contextlib
import os
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

PROGRAMS = Path(__file__).parent / "distributed" / "programs"
RUN = [sys.executable, "-m", "reftorch", "run"]
GFORKER = Path(sysconfig.get_path("scripts"), "mpiexec.gforker")
PATIENCE = 300  # seconds, which only a hang uses up


def nproc(ranks, program, *words):
    return [*RUN, "--nproc", str(ranks), PROGRAMS / program, *words]


def mpiexec(ranks, program, *words):
    return ["env", "UCX_TLS=self,sm", GFORKER, "-n", str(ranks), *RUN, PROGRAMS / program, *words]


@contextlib.contextmanager
def started(command, cwd=None, **settings):
    """The job has a process group of its own, as in a terminal. A setting of None is removed."""
    # Without stored bytecode, compiling reftorch in every rank would be most of a test's time.
    env = os.environ | {"REFTORCH_BACKEND": "numpy", "PYTHONDONTWRITEBYTECODE": None} | settings
    with subprocess.Popen(
        command,
        cwd=cwd,
        env={name: value for name, value in env.items() if value is not None},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell ignores Ctrl-C for what it runs in the background, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        try:
            yield job
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


def finish(job):
    stdout, stderr = job.communicate(timeout=PATIENCE)
    deadline = time.monotonic() + 30
    while (strays := _running_in(job.pid)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not strays
    return subprocess.CompletedProcess(job.args, job.returncode, stdout, stderr)


def run(command, cwd=None, **settings):
    with started(command, cwd, **settings) as job:
        return finish(job)


def _running_in(group):
    found = []
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, its_group = file.read_text().rpartition(")")[2].split()[:3]
            if int(its_group) == group and state != "Z":
                found.append(file.parent.name)
    return found
