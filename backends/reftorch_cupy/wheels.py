"""Which of CuPy's wheels suits the installed driver. This needs no CuPy, and starts no GPU."""

import ctypes
import os
import sys
from importlib import metadata
from pathlib import Path

CUDA_12, CUDA_13, ROCM_7 = "cupy-cuda12x", "cupy-cuda13x", "cupy-rocm-7-0"


def cuda_driver() -> tuple[int, int] | None:
    """The newest version of CUDA that NVIDIA's driver can run, if there is such a driver."""
    version = ctypes.c_int()
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    failed = library.cuDriverGetVersion(ctypes.byref(version))
    return None if failed else (version.value // 1000, version.value % 1000 // 10)


def rocm_home() -> Path:
    return Path(os.environ.get("ROCM_HOME") or os.environ.get("ROCM_PATH") or "/opt/rocm")


def rocm() -> str | None:
    """The version of AMD's ROCm, if it is installed."""
    try:
        return (rocm_home() / ".info" / "version").read_text().strip().partition("-")[0]
    except OSError:
        return None


def installed() -> list[str]:
    """The distributions that provide CuPy. Two of them overwrite each other's files."""
    names = {
        str(distribution.name).lower().replace("_", "-")
        for distribution in metadata.distributions()
    }
    return sorted(n for n in names if n == "cupy" or n.startswith(("cupy-cuda", "cupy-rocm")))


def install(wheel: str) -> str:
    """The command that leaves this wheel as the only CuPy. `ctk` brings NVRTC and cuBLAS."""
    wanted = wheel if wheel == ROCM_7 else f'"{wheel}[ctk]"'
    command, present = f"pip install {wanted} array-api-compat", installed()
    if present in ([], [wheel]):
        return command
    return f"pip uninstall -y {' '.join(present)} && {command}"


def fix() -> str:
    """What to do on this system to get a CuPy that works."""
    if sys.platform == "darwin":
        return "CuPy doesn't run on macOS; use REFTORCH_BACKEND=webgpu"
    if cuda := cuda_driver():
        found = f"the NVIDIA driver runs CUDA {cuda[0]}.{cuda[1]}"
        if cuda[0] < 12:
            return f"{found}; update it to 525 or later, then: {install(CUDA_12)}"
        return f"{found}, so: {install(CUDA_12 if cuda[0] == 12 else CUDA_13)}"
    if version := rocm():
        update = (
            "so" if version.startswith("7.") else "and CuPy's wheel needs 7; install that, then"
        )
        return f"ROCm is at {version}, {update}: {install(ROCM_7)}"
    return (
        "neither NVIDIA's driver nor ROCm is installed. With a GPU from NVIDIA or AMD, install "
        "one of them and run `reftorch doctor`; with another, use REFTORCH_BACKEND=webgpu or opencl"
    )
