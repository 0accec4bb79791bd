"""Compiles a CUDA kernel with g++, and runs it. `shim.h` and `scheduler.cpp` play the GPU."""

import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
SCALARS = {
    "unsigned char": np.uint8,
    "signed char": np.int8,
    "short": np.int16,
    "unsigned short": np.uint16,
    "int": np.int32,
    "long long": np.int64,
    "float": np.float32,
    "double": np.float64,
}
sources = {}  # every kernel so far, with its name


def build(source, mode=ctypes.RTLD_LOCAL):
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        # A name used once more would get the library that was loaded under it before.
        path = f"{library.name}.{len(sources)}"
        command = ["g++", "-x", "c++", "-", "-shared", "-fPIC", "-pipe", "-nostdlib", "-o", path]
        done = subprocess.run(
            [*command, f"-I{HERE}", "-lm", "-lc"], input=source, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr + source
        loaded = ctypes.PyDLL(path, mode)  # which keeps the GIL: one launch at a time
        Path(path).unlink()
        return loaded


@functools.cache
def scheduler():
    return build((HERE / "scheduler.cpp").read_text(), ctypes.RTLD_GLOBAL)


class Kernel:
    def __init__(self, source, name):
        sources[source] = name
        declared = re.search(rf"__launch_bounds__\((\d+)\) {name}\((.*?)\)", source, re.DOTALL)
        self.most_threads = int(declared[1])
        self.types = [re.sub(r"const|\w+$", "", p).strip() for p in declared[2].split(",")]
        # A GPU flushes only float32's subnormals, and the CPU can flush only all or none.
        self.modes = "__syncthreads" in source, "double" not in source
        values = ", ".join(f"*({kind} *)arguments[{i}]" for i, kind in enumerate(self.types))
        entry = f'extern "C" void entry(void **arguments) {{ {name}({values}); }}'
        scheduler()
        self.library = build(f'#include "shim.h"\n{source}\n{entry}\n')

    def launch(self, groups, size, arguments):
        """A GPU would take any bytes for an argument. Here they must have the declared type."""
        assert type(groups) is type(size) is int
        assert 0 < groups < 2**31 and 0 < size <= self.most_threads <= 1024
        for kind, value in zip(self.types, arguments, strict=True):
            assert type(value) is (ctypes.c_void_p if "*" in kind else SCALARS[kind]), (kind, value)
        cells = [ctypes.create_string_buffer(bytes(memoryview(value)), 8) for value in arguments]
        pointers = (ctypes.c_void_p * len(cells))(*map(ctypes.addressof, cells))
        scheduler().launch(self.library.entry, pointers, groups, size, *self.modes)
