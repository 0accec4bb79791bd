"""Running a student's code in a process of its own, which can hang or crash without us."""

import multiprocessing
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from tqdm import tqdm

from reftorch.base.errors import BackendError
from reftorch.course.failure import Failure, indented


def watched(timeout: float, task: Callable[..., str], *arguments: Any) -> str:
    """`task(watch, *arguments)`. The clock runs only while `watch` has been told of some work."""
    context = multiprocessing.get_context("spawn")  # OpenCL doesn't survive a fork
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(theirs, task, arguments))
    process.start()
    theirs.close()
    try:
        return _follow(ours, timeout)
    finally:
        process.kill()
        process.join()
        ours.close()


def _follow(connection: Any, timeout: float) -> str:
    doing, latest = None, "the start of the check"
    while connection.poll(timeout if doing else None):
        try:
            kind, text = connection.recv()
        except EOFError:
            cause = "A call to exit() does that, and so does a kernel that strays out of an array."
            raise Failure(
                f"Not yet. The process ended on:\n\n{indented(latest)}\n\n{cause}"
            ) from None
        if kind == "failed":
            raise Failure(text)
        if kind == "done":
            return str(text)
        doing, latest = text, text or latest
    cause = "Look for a loop that never ends. If the machine is only slow, raise --timeout."
    raise Failure(f"Not yet. Stopped after {timeout} s on:\n\n{indented(latest)}\n\n{cause}")


def _serve(connection: Connection, task: Callable[..., str], arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent ends this process
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak
    try:
        verdict = "done", task(lambda doing: connection.send(("doing", doing)), *arguments)
    except (Failure, BackendError) as error:
        verdict = "failed", str(error)
    print(end="", flush=True)  # what the student printed comes before the verdict
    connection.send(verdict)
