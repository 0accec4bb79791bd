"""Start one rank of a local job, report its status, and stop it if the job ends first.

`local_job.py` runs this file as a script, so it imports nothing of reftorch's.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time

GRACE = 5  # the seconds that a rank gets to end by itself
GIVEN_UP = "gforker wants the job to end\n"


def main(line_descriptor: int, orders_descriptor: int) -> None:
    line = socket.socket(fileno=line_descriptor)
    # Signals from the terminal reach the rank directly. Unlike SIG_IGN, a handler isn't inherited.
    for kind in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(kind, lambda *_: None)
    signal.signal(signal.SIGQUIT, lambda *_: _report(line, GIVEN_UP))
    rank = _start(os.pread(orders_descriptor, os.fstat(orders_descriptor).st_size, 0))
    threading.Thread(target=_stop_on_hangup, args=(line, rank), daemon=True).start()
    _report(line, f"{os.environ['PMI_RANK']} {rank.wait()}\n")


def _report(line: socket.socket, text: str) -> None:
    with contextlib.suppress(OSError):  # nobody may be left to tell
        line.sendall(text.encode())


def _start(text: bytes) -> subprocess.Popen[bytes]:
    orders = json.loads(text)
    stdin, stdout, stderr = orders["streams"]
    from_gforker = {k: v for k, v in os.environ.items() if k.startswith(("PMI_", "MPI_"))}
    return subprocess.Popen(
        orders["command"],
        stdin=stdin if os.environ["PMI_RANK"] == "0" else subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        env=orders["environment"] | from_gforker,
        pass_fds=[int(os.environ["PMI_FD"])],
    )


def _stop_on_hangup(line: socket.socket, rank: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError):
        line.recv(1)
    rank.terminate()
    time.sleep(GRACE)
    rank.kill()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
