"""NumPy's backend with one fault, which PLANTED_FAULT names. It registers as `planted`."""

import os

import numpy as np

from reftorch.base import dtypes
from reftorch.compute.backend import NO_FLAGS
from reftorch_numpy.backend import NumpyBackend

FAULTS = {}


class Sound(NumpyBackend):
    def __init__(self):
        super().__init__()
        self.device_type, self.index = "planted", 0


def fault(method):
    """Wrap a method. The fault gets the sound one first, and then the arguments."""

    def decorate(faulty):
        def wrapper(self, *args, **kwargs):
            return faulty(getattr(super(cls, self), method), *args, **kwargs)

        cls = FAULTS[faulty.__name__] = type(faulty.__name__, (Sound,), {method: wrapper})

    return decorate


def create(index):
    name = os.environ.get("PLANTED_FAULT")
    return FAULTS[name]() if name else Sound()


def is_array(x):
    return isinstance(x, np.ndarray)


@fault("from_host")
def upload_flushes_subnormals(sound, host, dtype):
    array = sound(host, dtype)
    if dtype is dtypes.float32:
        array[np.abs(array) < np.finfo("float32").tiny] *= 0
    return array


@fault("from_host")
def upload_through_float64(sound, host, dtype):
    return sound(np.asarray(host, "float64") if dtype is dtypes.int64 else host, dtype)


@fault("read")
def ignored_offset(sound, cells, layout):
    return sound(cells, layout._replace(offset=0))


@fault("read")
def zero_stride_taken_for_one(sound, cells, layout):
    wrong = layout._replace(strides=tuple(stride or 1 for stride in layout.strides))
    return sound(cells, wrong if wrong.end <= cells.size else layout)


@fault("write")
def write_overruns(sound, cells, layout, values):
    if layout.end < cells.size and layout.shape[-1:] == (17,):
        cells[layout.end] = 0
    return sound(cells, layout, values)


@fault("put")
def first_writer_wins(sound, cells, addresses, values):
    return sound(cells, addresses[::-1], values[::-1])


@fault("scatter_add")
def lost_duplicate_index(sound, values, index, size):
    _, first = np.unique(index, return_index=True)
    return sound(values[:, first], index[first], size)


@fault("unfold")
def padding_is_always_zero(sound, images, window, fill):
    return sound(images, window, 0)


@fault("fold")
def fold_ignores_dilation(sound, patches, window):
    return sound(patches, window._replace(dilation=(1,) * len(window.image)))


@fault("convolve")
def flipped_filter(sound, images, weight, window, groups):
    return sound(images, weight[..., ::-1] if groups > 1 else weight, window, groups)


@fault("convolve_weight_grad")
def last_image_left_out(sound, grad, images, window, groups):
    kept = 2 if len(grad) == 3 else len(grad)
    return sound(grad[:kept], images[:kept], window, groups)


@fault("cast")
def cast_rounds_to_nearest(sound, array, source, target):
    rounds = source.is_floating_point and target in dtypes.INTEGERS
    return sound(np.asarray(np.round(array)) if rounds else array, source, target)


@fault("cast")
def bfloat16_truncates(sound, array, source, target):
    if source is dtypes.float32 and target is dtypes.bfloat16:
        array = np.asarray(np.array(array).view("uint32") & np.uint32(0xFFFF0000)).view("float32")
    return sound(array, source, target)


@fault("cast")
def copy_shares_memory(sound, array, source, target):
    return array if source is target and array.flags.c_contiguous else sound(array, source, target)


def formula_fault(faulty):
    """A fault in `run`, which gets the formula's name, and the means to run it differently."""

    def run(sound, formula, operands, compute, result, flags=NO_FLAGS, out=None):
        def again(operands=operands, compute=compute):
            return sound(formula, operands, compute, result, flags, out)

        return faulty(formula.name.lstrip("_"), again, operands, compute)

    run.__name__ = faulty.__name__
    fault("run")(run)


@formula_fault
def dropped_tile_edge(name, again, operands, compute):
    y = again()
    if is_array(y) and y.size > 64 and y.size % 64 == 1:
        y.flat[-1] = 0
    return y


@formula_fault
def last_block_of_a_large_array_is_lost(name, again, operands, compute):
    y = again()
    if is_array(y) and y.size > 2**17:
        y.flat[2**17 :] = 0
    return y


@formula_fault
def swallowed_nan(name, again, operands, compute):
    if name == "extreme" and compute.is_floating_point:
        return again([np.where(np.isnan(operands[0]), 0, operands[0])])
    return again()


@formula_fault
def float16_accumulation(name, again, operands, compute):
    if name == "total" and operands[0].dtype == "float16" and operands[0].ndim == 1:
        return again([np.cumsum(operands[0])[-1:]])
    return again()


@formula_fault
def float64_computed_in_float32(name, again, operands, compute):
    return again(compute=dtypes.float32 if compute is dtypes.float64 and name == "exp" else compute)


@formula_fault
def numbers_pass_as_integers(name, again, operands, compute):
    return again([int(x) if isinstance(x, float) and np.isfinite(x) else x for x in operands])


@formula_fault
def input_overwritten(name, again, operands, compute):
    y = again()
    if name == "softmax_formula" and operands[0].flags.writeable:
        operands[0][...] = y
    return y


@formula_fault
def negative_zero_lost(name, again, operands, compute):
    return np.asarray(again() + 0) if name == "mul" and compute.is_floating_point else again()


@formula_fault
def wrong_derivative(name, again, operands, compute):
    y = again()
    return np.asarray(y * 1.001, y.dtype) if name == "softmax_grad" else y


@formula_fault
def fails_on_empty(name, again, operands, compute):
    if any(is_array(x) and x.size == 0 for x in operands):
        raise RuntimeError("invalid work size")
    return again()
