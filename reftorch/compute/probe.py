"""Trying a backend in a process of its own, where a driver may crash or hang and do no harm."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

# Its "status" is "works", "unavailable", "failed", "crashed" or "hung". One that works has the
# fields that `examination.facts` gives. The others have a "cause" and a "fix".
Finding = dict[str, Any]

TIMEOUT = 60.0  # seconds. The first kernel on a slow machine takes a few.
_DRIVER_FIX = "update or remove the device's driver, or choose another backend"


def probe(name: str, index: int | None = None, timeout: float = TIMEOUT) -> Finding:
    """Start a backend's device, and run kernels on it."""
    # The child must find the same packages as we do, and no others.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    environment["REFTORCH_BACKEND"] = "numpy"
    # Files, since drivers print to stdout, and what they start could hold a pipe open for ever.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        answer, log = Path(folder, "answer.json"), Path(folder, "log")
        device = name if index is None else f"{name}:{index}"
        command = [sys.executable, "-P", "-m", "reftorch.compute.examination", device, str(answer)]
        try:
            with log.open("wb") as output:
                streams: dict[str, Any] = {"stdout": output, "stderr": output}
                status = subprocess.run(
                    command, env=environment, stdin=subprocess.DEVNULL, timeout=timeout, **streams
                ).returncode
        except subprocess.TimeoutExpired:
            return _trouble("hung", f"it did not finish within {timeout:g} seconds", log)
        if status or not answer.exists():
            return _trouble("crashed", f"its process ended with {_ending(status)}", log)
        finding: Finding = json.loads(answer.read_text())
        return finding


def _ending(status: int) -> str:
    if status < 0:
        return f"signal {-status} ({signal.strsignal(-status)})"
    return f"status {status}"


def _trouble(status: str, cause: str, log: Path) -> Finding:
    output = log.read_bytes()[-2000:].decode(errors="replace").strip()
    return {"status": status, "cause": cause, "fix": _DRIVER_FIX, "output": output}
