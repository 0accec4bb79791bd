"""The mathematics of recurrent layers: one step of each kind, and a sweep over a sequence.

A step is given two affine maps, one of the input and one of the hidden state, each with the
values of all its gates side by side. It returns the new state, whose first part is the output.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from reftorch.core.tensor import Tensor
from reftorch.nn.functional.linear import linear
from reftorch.operators.joining import cat, stack

State = tuple[Tensor, ...]  # (h,), or an LSTM's (h, c). Each is (batch, features).


def _tanh_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return ((from_input + from_hidden).tanh(),)


def _relu_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return ((from_input + from_hidden).relu(),)


def _lstm_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    _, cell = state
    input_gate, forget_gate, candidate, output_gate = (from_input + from_hidden).chunk(4, dim=-1)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
    return output_gate.sigmoid() * cell.tanh(), cell


def _gru_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    (hidden,) = state
    reset_i, update_i, candidate_i = from_input.chunk(3, dim=-1)
    reset_h, update_h, candidate_h = from_hidden.chunk(3, dim=-1)
    reset, update = (reset_i + reset_h).sigmoid(), (update_i + update_h).sigmoid()
    candidate = (candidate_i + reset * candidate_h).tanh()
    return (candidate + update * (hidden - candidate),)


class Kind(NamedTuple):
    gates: int
    step: Callable[[Tensor, Tensor, State], State]


KINDS = {
    "RNN_TANH": Kind(1, _tanh_step),
    "RNN_RELU": Kind(1, _relu_step),
    "LSTM": Kind(4, _lstm_step),
    "GRU": Kind(3, _gru_step),
}


class Cell(NamedTuple):
    """One layer in one direction. `ih` reads the input, `hh` the state, and `hr` projects it."""

    mode: str
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None = None
    bias_hh: Tensor | None = None
    weight_hr: Tensor | None = None

    def read(self, input: Tensor) -> Tensor:
        return linear(input, self.weight_ih, self.bias_ih)

    def step(self, from_input: Tensor, state: State) -> State:
        from_hidden = linear(state[0], self.weight_hh, self.bias_hh)
        hidden, *rest = KINDS[self.mode].step(from_input, from_hidden, state)
        return hidden if self.weight_hr is None else linear(hidden, self.weight_hr), *rest


def sweep(
    cell: Cell, input: Tensor, batch_sizes: Sequence[int] | None, state: State, reverse: bool
) -> tuple[Tensor, State]:
    """The outputs of all the steps, and the last state.

    `input` is (length, batch, features), or the data of a packed sequence with these `batch_sizes`.
    """
    # One product serves all the steps. It is cut up in one go, since indexing it step by step
    # would make backward build a gradient of its whole size for each.
    from_input = cell.read(input)
    steps = from_input.unbind() if batch_sizes is None else from_input.split(batch_sizes)
    order, outputs = -1 if reverse else 1, []
    for step in steps[::order]:
        output, state = _advance(cell, step, state)
        outputs.append(output)
    return (stack if batch_sizes is None else cat)(outputs[::order]), state


def _advance(cell: Cell, from_input: Tensor, state: State) -> tuple[Tensor, State]:
    """One step for the sequences that reach this far. They come first, and the others wait."""
    active = from_input._shape[0]
    if active == state[0]._shape[0]:
        new = cell.step(from_input, state)
        return new[0], new
    new = cell.step(from_input, tuple(part[:active] for part in state))
    return new[0], tuple(cat([part, old[active:]]) for part, old in zip(new, state))
