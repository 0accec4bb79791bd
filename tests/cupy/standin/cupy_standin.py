"""Turns the installed CuPy into one that needs no GPU, by replacing the parts that would.

Only names that CuPy has can be replaced, and each call must first fit the real signature. All
else stays real, array-api-compat included, and fails for lack of a driver if it is used. Arrays
are NumPy's, and are as strict as CuPy's, or stricter: they don't mix with the host's, and are
usable only while their device is current.
"""

import ast
import ctypes
import functools
import inspect
import operator
import threading

import numpy as np
from cuda_on_cpu import Kernel

import cupy

CAPACITY = 2**30
GPUS = [
    {"name": b"Stand-in A", "major": 8, "minor": 0},
    {"name": b"Stand-in B", "major": 9, "minor": 0},
]
FUNCTIONS = """
    arange argsort broadcast_to concatenate cumprod cumsum expand_dims flip full nonzero any
    ones reshape searchsorted stack swapaxes take transpose where zeros zeros_like
"""
# These are objects that take any arguments.
UFUNCS = "matmul conj exp isnan multiply maximum minimum logaddexp"
TRANSFORMS = "fftn ifftn rfft irfft"
OPERATORS = "add sub mul floordiv mod and or eq ne lt le gt ge getitem"
REAL_ARRAY = cupy.ndarray
calls = []  # the names of the replaced functions, in the order of their use


def real_signature(real):
    """A compiled function has its signature only as the first line of its docstring."""
    if inspect.isfunction(real):
        return inspect.signature(real)
    text = real.__doc__.strip().partition("(")[2].partition(")\n")[0].partition(") ->")[0]
    parts = [part.partition("=") for part in text.removesuffix(")").split(", ")]
    untyped = ", ".join(
        "".join(name.split()[-1:]) + ("=None" if sign else "") for name, sign, _ in parts
    )
    tree = ast.parse(f"lambda {untyped}: None", mode="eval")
    return inspect.signature(eval(compile(tree, "signature", "eval")))


def like(real):
    """Refuse the arguments that `real` would refuse."""
    signature = real_signature(real)

    def decorate(function):
        @functools.wraps(function)
        def checked(*args, **kwargs):
            skipped = function.__name__ == "__init__"  # a class's signature has no self
            signature.bind(*args[skipped:], **kwargs)
            return function(*args, **kwargs)

        return checked

    return decorate


class Current(threading.local):
    device = 0


current = Current()


class Device:
    @like(cupy.cuda.Device)
    def __init__(self, device=None):
        self.id = current.device if device is None else int(device)

    def use(self):
        current.device = self.id

    def synchronize(self):
        calls.append("synchronize")

    def __enter__(self):
        self._previous, current.device = current.device, self.id

    def __exit__(self, *exception):
        current.device = self._previous


class MemoryPool:
    _used = [0] * len(GPUS)

    def used_bytes(self):
        return self._used[current.device]


class Memory:
    """An allocation on the current device. New memory holds junk, and an empty one is null."""

    def __init__(self, size):
        self.size, self.device_id = 0, current.device
        used = MemoryPool._used[self.device_id]
        if used + size > CAPACITY:
            raise cupy.cuda.memory.OutOfMemoryError(size, used, 0)
        self.size, self.bytes = size, np.full(size, 0xCD, np.uint8)
        self.ptr = self.bytes.ctypes.data if size else 0
        MemoryPool._used[self.device_id] += size

    def __del__(self, used=MemoryPool._used):
        used[self.device_id] -= self.size


class MemoryPointer:
    def __init__(self, mem, offset):
        assert mem.ptr or not offset
        self.mem, self.ptr = mem, mem.ptr + offset

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)


class ndarray:
    @like(REAL_ARRAY)
    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        shape, dtype = (shape,) if isinstance(shape, int) else shape, np.dtype(dtype)
        self.data = memptr or MemoryPointer(Memory(int(np.prod(shape)) * dtype.itemsize), 0)
        memory, offset = self.data.mem.bytes, self.data.ptr - self.data.mem.ptr
        if 0 in shape:
            self._host = np.empty(shape, dtype)
        else:  # NumPy checks that the elements lie within the memory
            self._host = np.ndarray(shape, dtype, memory, offset, strides)

    def __getattr__(self, name):
        if name not in ("shape", "strides", "dtype", "itemsize", "ndim", "size"):
            raise AttributeError(name)
        assert hasattr(REAL_ARRAY, name)
        return getattr(self._host, name)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("a CuPy array doesn't convert to NumPy's implicitly")

    @like(REAL_ARRAY.get)
    def get(self):
        return on_host(self).copy()

    @like(REAL_ARRAY.copy)
    def copy(self):
        return on_device(np.ndarray.copy, self)

    @like(REAL_ARRAY.view)
    def view(self, dtype):
        assert np.dtype(dtype).itemsize == self.itemsize
        return ndarray(self.shape, dtype, self.data, self.strides)

    @like(REAL_ARRAY.astype)
    def astype(self, dtype, copy=True):
        return on_device(np.ndarray.astype, self, dtype, copy=copy)

    def __bool__(self):
        return bool(on_host(self))

    def __rsub__(self, other):
        return on_device(operator.sub, other, self)

    def __dlpack_device__(self):
        return 2, self.data.mem.device_id

    @like(REAL_ARRAY.__dlpack__)
    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        """Not a capsule, since one that claimed to be on a GPU could go nowhere."""
        return self.copy() if copy else self


def on_host(value, seen=None):
    if isinstance(value, (list, tuple)):
        return type(value)(on_host(item, seen) for item in value)
    assert not isinstance(value, np.ndarray), "a NumPy array was passed to CuPy"
    if not isinstance(value, ndarray):
        return value
    assert value.data.mem.device_id == current.device, "the array's device is not current"
    if seen is not None:
        seen.append(value.data.mem)
    return value._host


def on_device(function, *args, **kwargs):
    """NumPy's function, for CuPy's arrays. What is a view in NumPy is one here."""
    seen = []
    result = function(*on_host(args, seen), **kwargs)
    if isinstance(result, tuple):
        return tuple(array(part) for part in result)
    for memory in seen:
        if np.may_share_memory(result, memory.bytes):
            start = MemoryPointer(memory, result.ctypes.data - memory.ptr)
            return ndarray(result.shape, result.dtype, start, result.strides)
    return array(result)


def array(obj, dtype=None):
    host = np.asarray(obj, dtype)
    new = ndarray(host.shape, host.dtype)
    new._host[...] = host
    return new


def asarray(a, dtype=None):
    return on_device(np.asarray, a, dtype) if isinstance(a, ndarray) else array(a, dtype)


def may_share_memory(a, b):
    return a.data.mem is b.data.mem and np.may_share_memory(a._host, b._host)


def from_dlpack(source):
    exported = source.__dlpack__(stream=1, max_version=(1, 0))
    assert isinstance(exported, ndarray)
    return exported


def from_numpy(name, ours=np, real=cupy):
    def function(*args, **kwargs):
        calls.append(name)
        if name in ("zeros", "ones", "full"):  # run out of the device's memory, not the host's
            ndarray(args[0], kwargs["dtype"])
        return on_device(getattr(ours, name), *args, **kwargs)

    return function if name in UFUNCS.split() else like(getattr(real, name))(function)


class RawKernel:
    @like(cupy.RawKernel)
    def __init__(self, code, name):
        self._kernel = Kernel(code, name)

    def __call__(self, grid, block, args):
        assert type(grid) is type(block) is type(args) is tuple
        (groups,), (size,) = grid, block
        self._kernel.launch(groups, size, [self._argument(value) for value in args])

    def _argument(self, value):
        if not isinstance(value, ndarray):
            return value
        on_host(value)
        return ctypes.c_void_p(value.data.ptr)


def replace(owner, name, new):
    real = getattr(owner, name)
    if isinstance(new, type):
        missing = [n for n in vars(new) if not n.startswith("_") and not hasattr(real, n)]
        assert not missing, f"CuPy's {name} has no {missing}"
    setattr(owner, name, new)


def install():
    for name in OPERATORS.split():
        method = functools.partialmethod(
            lambda x, f, y: on_device(f, x, y), getattr(operator, f"__{name}__")
        )
        assert hasattr(REAL_ARRAY, f"__{name}__")
        setattr(ndarray, f"__{name}__", method)
    for name in [*FUNCTIONS.split(), *UFUNCS.split()]:
        replace(cupy, name, from_numpy(name))
    for name in TRANSFORMS.split():
        replace(cupy.fft, name, from_numpy(name, np.fft, cupy.fft))
    for function in (array, asarray, may_share_memory, from_dlpack):
        replace(cupy, function.__name__, like(getattr(cupy, function.__name__))(function))
    replace(cupy, "empty", like(cupy.empty)(lambda shape, dtype: ndarray(shape, dtype)))
    replace(cupy, "ndarray", ndarray)
    replace(cupy, "RawKernel", RawKernel)
    replace(cupy, "get_default_memory_pool", lambda: MemoryPool())
    replace(cupy.cuda, "MemoryPool", MemoryPool)
    replace(cupy.cuda, "Device", Device)
    replace(cupy.cuda.runtime, "getDeviceCount", lambda: len(GPUS))
    replace(cupy.cuda.runtime, "getDeviceProperties", lambda index: GPUS[index])
    replace(cupy.cuda.runtime, "driverGetVersion", lambda: 13000)
