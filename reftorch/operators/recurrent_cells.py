"""The equations of each kind of recurrent cell, as steps of a scan (see `compute/scan.py`).

A forward step gets `W_hh h + b_hh` and `W_ih x + b_ih`, each a stack of gates, and its memory: an
LSTM's c, or a GRU's h. A plain RNN has no use for one. Its result is the new h, which is also the
first array that it saves.

Backward is linear in the gradients. Its coefficients, the slopes, depend on no other step, so one
formula finds them for the whole sequence from what was saved. A backward step gets h's gradient
from the later step's gates and from the output, the slopes, and the memory's gradient. Its result
is the gradient of `W_hh h + b_hh`.
"""

from typing import NamedTuple

from reftorch.compute.formula import Array, Formula, Namespace, formula
from reftorch.compute.scan import Outputs, Step

Slopes = tuple[Array, ...]


def _tanh(xp: Namespace, from_hidden: Array, from_input: Array, unused: Array) -> Outputs:
    h = xp.tanh(from_hidden + from_input)
    return (h,), unused, (h,)


@formula
def _tanh_slopes(xp: Namespace, h: Array) -> Slopes:
    return (1 - h * h,)


def _tanh_backward(
    xp: Namespace, from_later: Array, from_output: Array, slope: Array, unused: Array
) -> Outputs:
    return ((from_later + from_output) * slope,), unused, ()


def _relu(xp: Namespace, from_hidden: Array, from_input: Array, unused: Array) -> Outputs:
    total = from_hidden + from_input
    h = xp.where(total <= 0, 0.0, total)
    return (h,), unused, (h,)


@formula
def _relu_slopes(xp: Namespace, h: Array) -> Slopes:
    return (xp.astype(h != 0, h.dtype),)


def _relu_backward(
    xp: Namespace, from_later: Array, from_output: Array, slope: Array, unused: Array
) -> Outputs:
    return (xp.where(slope == 0, 0.0, from_later + from_output),), unused, ()


def _lstm(xp: Namespace, from_hidden: Array, from_input: Array, c_before: Array) -> Outputs:
    """The gates are input (i), forget (f), candidate (g) and output (o)."""
    gates = from_hidden + from_input
    opened = xp.sigmoid(gates)
    i, f, g, o = opened[0], opened[1], xp.tanh(gates[2]), opened[3]
    c = f * c_before + i * g
    tanh_c = xp.tanh(c)
    h = o * tanh_c
    return (h,), c, (h, i, f, g, o, c_before, tanh_c)


@formula
def _lstm_slopes(
    xp: Namespace, h: Array, i: Array, f: Array, g: Array, o: Array, c_before: Array, tanh_c: Array
) -> Slopes:
    """`c_by_i` is dc/di, for the gate i as it was before its sigmoid, and so on."""
    c_by_i, c_by_f, c_by_g = g * i * (1 - i), c_before * f * (1 - f), i * (1 - g * g)
    h_by_o, h_by_c = h * (1 - o), o * (1 - tanh_c * tanh_c)
    return c_by_i, c_by_f, c_by_g, h_by_o, h_by_c, f


def _lstm_backward(xp: Namespace, from_later: Array, from_output: Array, *rest: Array) -> Outputs:
    c_by_i, c_by_f, c_by_g, h_by_o, h_by_c, f, dc = rest
    dh = from_later + from_output
    dc = dc + dh * h_by_c
    return (dc * c_by_i, dc * c_by_f, dc * c_by_g, dh * h_by_o), dc * f, ()


def _gru(xp: Namespace, from_hidden: Array, from_input: Array, h_before: Array) -> Outputs:
    """The gates are reset (r), update (z) and new (n)."""
    opened = xp.sigmoid(from_hidden + from_input)
    r, z = opened[0], opened[1]
    recalled = r * from_hidden[2]
    n = xp.tanh(from_input[2] + recalled)
    kept = z * (h_before - n)
    h = n + kept
    return (h,), h, (h, r, z, n, recalled, kept)


@formula
def _gru_slopes(
    xp: Namespace, h: Array, r: Array, z: Array, n: Array, recalled: Array, kept: Array
) -> Slopes:
    n_by_r, h_by_z, h_by_n = recalled * (1 - r), kept * (1 - z), (1 - z) * (1 - n * n)
    return n_by_r, h_by_z, h_by_n, r, z


def _gru_backward(xp: Namespace, from_later: Array, from_output: Array, *rest: Array) -> Outputs:
    """The input's share of n bypasses the reset gate, so its gradient is saved apart."""
    n_by_r, h_by_z, h_by_n, r, z, dh = rest
    dh = dh + from_later + from_output
    dn = dh * h_by_n
    return (dn * n_by_r, dh * h_by_z, dn * r), dh * z, (dn,)


class Kind(NamedTuple):
    forward: Step
    slopes: Formula
    backward: Step

    @property
    def gates(self) -> int:
        return self.backward.results


KINDS = {
    "RNN_TANH": Kind(Step(_tanh, saved=1), _tanh_slopes, Step(_tanh_backward, reverse=True)),
    "RNN_RELU": Kind(Step(_relu, saved=1), _relu_slopes, Step(_relu_backward, reverse=True)),
    "LSTM": Kind(Step(_lstm, saved=7), _lstm_slopes, Step(_lstm_backward, 4, reverse=True)),
    "GRU": Kind(Step(_gru, saved=6), _gru_slopes, Step(_gru_backward, 3, saved=1, reverse=True)),
}
