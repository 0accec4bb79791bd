"""NumPy as an Array API namespace, with one function wrong, which PLANTED_FAULT names."""

import os

import numpy as np


def through(dtype, function):
    return lambda x, *args, **kwargs: function(x.astype(dtype), *args, **kwargs).astype(x.dtype)


def only(condition, name, wrong):
    """Wrong where `condition` holds of the first argument."""
    return name, lambda x, *a, **k: (wrong if condition(x) else getattr(np, name))(x, *a, **k)


def of(dtype):
    return lambda x: getattr(x, "dtype", None) == dtype


def short_matmul(a, b):
    depth = a.shape[-1] - (a.shape[-1] > 32 and a.shape[-1] % 32 == 1)
    return np.matmul(a[..., :depth], b[..., :depth, :])


def unstable_argsort(x, axis=-1, stable=True):
    return x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis=axis, stable=True)


def short_sum(x, axis, keepdims):
    if axis and x.shape[axis[-1]] > 2048:
        x = np.delete(x, -1, axis[-1])
    return np.sum(x, axis=axis, keepdims=keepdims)


def saturating_astype(x, dtype, copy=True):
    return np.astype(np.clip(x, -128, 127) if dtype == np.int8 else x, dtype, copy=copy)


def floats(x):
    return np.asarray(x).dtype.kind == "f"


FAULTS = {
    "round_half_up": ("round", lambda x: np.floor(x + 0.5)),
    "expm1_loses_digits": ("expm1", lambda x: np.exp(x) - 1),
    "log1p_loses_digits": only(of("float64"), "log1p", lambda x: np.log(1 + x)),
    "exp_is_approximate": only(of("float32"), "exp", lambda x: np.exp(x) * np.float32(1 + 3e-6)),
    "tanh_overflows": ("tanh", lambda x: np.sinh(x) / np.cosh(x)),
    "sin_reduces_naively": ("sin", lambda x: np.sin(x % (2 * np.pi) if x.size > 64 else x)),
    "sqrt_of_negatives": ("sqrt", lambda x: np.sqrt(np.abs(x))),
    "atan2_ignores_signed_zero": ("atan2", lambda y, x: np.atan2(y, x + 0.0)),
    "logaddexp_overflows": ("logaddexp", lambda a, b: np.log(np.exp(a) + np.exp(b))),
    "maximum_swallows_nan": ("maximum", np.fmax),
    "min_swallows_nan": ("min", lambda x, axis, keepdims: np.fmin.reduce(x, axis, keepdims=True)),
    "max_starts_from_zero": only(of("int16"), "max", lambda x, **k: np.max(x, initial=0, **k)),
    "isinf_misses_negative": only(floats, "isinf", lambda x: x == np.inf),
    "abs_through_float": only(of("int64"), "abs", through("float64", np.abs)),
    "trunc_through_int32": ("trunc", through("int32", np.trunc)),
    "sum_drops_last_of_long_rows": ("sum", short_sum),
    "cumsum_in_float16": only(floats, "cumulative_sum", through("float16", np.cumulative_sum)),
    "matmul_drops_tile_edge": ("matmul", short_matmul),
    "matmul_through_float32": only(of("int32"), "matmul", through("float32", np.matmul)),
    "argsort_is_unstable": only(lambda x: x.size > 16, "argsort", unstable_argsort),
    "take_with_short_indices": ("take", lambda x, i, **k: np.take(x, i.astype("int16"), **k)),
    "astype_saturates": only(of("int64"), "astype", saturating_astype),
    "nonzero_reversed_in_3d": ("nonzero", lambda x: np.nonzero(np.flip(x) if x.ndim > 2 else x)),
    "flip_ignores_axis": only(lambda x: x.ndim == 3, "flip", lambda x, axis: np.flip(x)),
}

_name, _function = FAULTS.get(os.environ.get("PLANTED_FAULT"), ("", None))


def __getattr__(name):
    return _function if name == _name else getattr(np, name)
