"""Recurrent layers, their cells and packed sequences, against PyTorch's."""

import copy
import gc
import pickle
import tracemalloc

import pytest

import reftorch
from oracle import agree, both_refuse, gradients, sample
from reftorch.autograd import engine

DEEP = {"num_layers": 3, "dropout": 0.3}
SETTINGS = [{}, {"bias": False, "batch_first": True}, DEEP, {**DEEP, "bidirectional": True}]
LAYERS = [(kind, options) for kind in ("RNN", "LSTM", "GRU") for options in SETTINGS]
LAYERS += [
    ("RNN", {"nonlinearity": "relu", "num_layers": 2}),
    ("LSTM", {"proj_size": 2, "bidirectional": True, "batch_first": True, **DEEP}),
]

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def first_state(torch, layer, *batch, dtype="float32"):
    sweeps = layer.num_layers * (1 + layer.bidirectional)
    h = sample(torch, sweeps, *batch, layer.proj_size or 4, dtype=dtype, grad=True, seed=1)
    c = sample(torch, sweeps, *batch, 4, dtype=dtype, grad=True, seed=2)
    return (h, c) if layer.mode == "LSTM" else h


def parts(state):
    return list(state) if isinstance(state, tuple) else [state]


def all_gradients(torch, outputs, *inputs):
    return gradients(torch, torch.cat([out.flatten() for out in outputs]), *inputs)


@pytest.mark.parametrize("form", ["batched", "with state", "unbatched", "packed", "sorted"])
@pytest.mark.parametrize(("kind", "options"), LAYERS)
def test_layer(kind, options, form):
    def program(torch):
        torch.manual_seed(0)
        layer = getattr(torch.nn, kind)(2, 4, **options)
        layer.flatten_parameters()
        batch = () if form == "unbatched" else (3,)
        shape = (*batch, 5, 2) if layer.batch_first else (5, *batch, 2)
        given = x = sample(torch, *shape, grad=True)
        hx = None if form == "batched" else first_state(torch, layer, *batch)
        if form in ("packed", "sorted"):
            lengths = [5, 5, 2] if form == "sorted" else [1, 4, 3]
            pack = torch.nn.utils.rnn.pack_padded_sequence
            given = pack(x, lengths, layer.batch_first, enforce_sorted=form == "sorted")
        out, state = layer(given, hx)
        values = out.data if given is not x else out
        inputs = [x, *layer.parameters(), *([] if hx is None else parts(hx))]
        grads = all_gradients(torch, [values, *parts(state)], *inputs)
        described = repr(layer), layer.state_dict(), layer.all_weights, values.stride()
        described += type(values.grad_fn).__name__, layer._all_weights
        return described, out, state, grads, layer.eval()(given, hx), torch.rand(1)

    agree(program)


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_dtypes(kind, dtype):
    def program(torch):
        torch.manual_seed(0)
        layer = getattr(torch.nn, kind)(2, 4, dtype=getattr(torch, dtype))
        x = sample(torch, 3, 2, 2, dtype=dtype, grad=True)
        out, state = layer(x, first_state(torch, layer, 2, dtype=dtype))
        return layer.state_dict(), out, state, gradients(torch, out, x)

    agree(program)


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_second_derivatives_and_an_empty_batch(kind):
    def program(torch):
        torch.manual_seed(0)
        layer = getattr(torch.nn, kind)(2, 4, 2).double()
        x = sample(torch, 3, 2, 2, dtype="float64", grad=True)
        (slope,) = gradients(torch, layer(x)[0], x, create_graph=True)
        return gradients(torch, slope, x, *layer.parameters()), layer(x[:, :0])

    agree(program)


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("RNNCell", {}),
        ("RNNCell", {"nonlinearity": "relu", "bias": False}),
        ("LSTMCell", {}),
        ("GRUCell", {}),
        ("GRUCell", {"bias": False}),
    ],
)
def test_cell(kind, options, batch):
    def program(torch):
        torch.manual_seed(0)
        cell, x = getattr(torch.nn, kind)(2, 4, **options), sample(torch, *batch, 2, grad=True)
        state = cell(2 * x, cell(x))
        grads = all_gradients(torch, parts(state), x, *cell.parameters())
        return repr(cell), cell.state_dict(), state, grads

    agree(program)


@pytest.mark.parametrize("length", [1, 4])
@pytest.mark.parametrize(("kind", "options"), LAYERS)
def test_second_derivatives_of_the_state(kind, options, length):
    def program(torch):
        torch.manual_seed(0)
        layer = getattr(torch.nn, kind)(2, 4, **options | {"batch_first": False}).double()
        x = sample(torch, length, 3, 2, dtype="float64", grad=True)
        hx = first_state(torch, layer, 3, dtype="float64")
        inputs = [x, *parts(hx), *layer.parameters()]
        slopes = gradients(torch, parts(layer(x, hx)[1])[-1], x, *parts(hx), create_graph=True)
        total = sum(slope.square().sum() for slope in slopes)
        return slopes, torch.autograd.grad(total, inputs, materialize_grads=True)

    agree(program)


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_saturated_gates_have_finite_derivatives(kind):
    def program(torch):
        torch.manual_seed(0)
        layer, x = getattr(torch.nn, kind)(2, 4), sample(torch, 3, 2, 2, grad=True)
        out = layer(1e6 * x)[0]
        (slope,) = gradients(torch, out, layer.weight_hh_l0, create_graph=True)
        return out, slope, gradients(torch, slope, layer.weight_hh_l0)

    agree(program)


@pytest.mark.parametrize("kind", ["RNN", "GRU"])
def test_complex_numbers(kind):
    def program(torch):
        torch.manual_seed(0)
        layer = getattr(torch.nn, kind)(2, 4, dtype=torch.complex128)
        x = sample(torch, 3, 2, 2, dtype="complex128", grad=True)
        with torch.no_grad():
            inferred = layer(x)
        return inferred, gradients(torch, layer(x)[0], x, *layer.parameters())

    agree(program)


@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize("kind", ["RNN", "GRU"])
def test_the_results_may_be_written_in_place(kind, length):
    def program(torch):
        torch.manual_seed(0)
        layer = getattr(torch.nn, kind)(2, 4)
        out, last = layer(sample(torch, length, 2, 2))
        out.relu_()
        last.mul_(3)
        return out, last, all_gradients(torch, [out, last], *layer.parameters())

    agree(program)


def test_a_cell_saves_no_weight_for_a_state_without_a_gradient():
    def program(torch):
        torch.manual_seed(0)
        cell = torch.nn.GRUCell(2, 4)
        out = cell(sample(torch, 3, 2), sample(torch, 3, 4))
        with torch.no_grad():
            for parameter in cell.parameters():
                parameter.zero_()
        return gradients(torch, out, *cell.parameters())

    agree(program)


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_the_graph_does_not_grow_with_the_length(kind):
    layer = getattr(reftorch.nn, kind)(2, 4, 2, bidirectional=True)
    roots = [layer(reftorch.ones(length, 3, 2))[0].grad_fn for length in (2, 20)]
    short, long = (len(engine.topological_order([root])) for root in roots)
    assert short == long


def test_a_weight_may_be_replaced_by_a_computed_tensor():
    def program(torch):
        torch.manual_seed(0)
        layer = torch.nn.GRU(2, 4)
        raw = layer._parameters.pop("weight_hh_l0")
        layer.weight_hh_l0 = raw * 2
        return gradients(torch, layer(sample(torch, 3, 2))[0], raw)

    agree(program)


def cost_of_backward(monkeypatch, length, packed):
    """How many elements of gradient are passed around, and the peak of memory."""
    reftorch.manual_seed(0)
    x = reftorch.ones(length, 8, 16, requires_grad=True)
    if packed:
        x = reftorch.nn.utils.rnn.pack_padded_sequence(x, [length] * 4 + [length // 2] * 4)
    layer, sizes, deliver = reftorch.nn.LSTM(16, 16, 2), [], engine.deliver
    with monkeypatch.context() as patch:
        patch.setattr(engine, "deliver", lambda *a: (sizes.append(a[2].numel()), deliver(*a)))
        gc.collect()  # which empties the free lists, whose objects tracemalloc would not see
        tracemalloc.start()
        try:
            layer(x)[1][0].sum().backward()
            return sum(sizes), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("packed", [False, True])
def test_backward_is_linear_in_the_length(monkeypatch, packed):
    _, short, middle, long = (cost_of_backward(monkeypatch, n, packed) for n in (2, 16, 32, 64))
    assert long[0] - middle[0] == 2 * (middle[0] - short[0]) > 0
    assert long[1] / short[1] < 4.5


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("lengths", [[4, 2, 1], [2, 4, 2], [1, 1, 3]])
def test_packing_and_padding(lengths, batch_first):
    def program(torch):
        rnn, in_order = torch.nn.utils.rnn, lengths == sorted(lengths, reverse=True)
        x = sample(torch, *((3, 4, 2) if batch_first else (4, 3, 2)), grad=True)
        packed = rnn.pack_padded_sequence(x, torch.tensor(lengths), batch_first, in_order)
        padded, counts = rnn.pad_packed_sequence(packed, batch_first, -1.5, total_length=6)
        rows = rnn.unpack_sequence(packed)
        again = rnn.pack_sequence(rows, enforce_sorted=False)
        rebuilt = rnn.PackedSequence(*packed[:3]).double()
        grads = gradients(torch, padded, x)
        names = [type(y.grad_fn).__name__ for y in (packed.data, padded)]
        return packed, padded, padded.stride(), names, counts, rows, again, rebuilt, grads

    agree(program)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("batch_first", [False, True])
def test_pad_sequence(batch_first, side):
    def program(torch):
        pad = torch.nn.utils.rnn.pad_sequence
        rows = [sample(torch, length, 2, grad=True) for length in (2, 0, 3)]
        padded = pad(rows, batch_first, 7, side)
        tokens = pad([torch.tensor([1, 2]), torch.tensor([3.5])], batch_first, -1.0, side)
        return padded, padded.stride(), gradients(torch, padded, *rows), tokens, pad(tokens)

    agree(program)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("lengths", [[2], [3, 3], [0, 0], [1, 3, 1]])
@pytest.mark.parametrize("dtype", ["bool", "uint16", "float16"])
def test_a_padded_batch_is_a_tensor_of_its_own(dtype, lengths, batch_first):
    def program(torch):
        rows = [torch.ones(length, dtype=getattr(torch, dtype)) for length in lengths]
        padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first)
        before = padded.tolist(), padded.dtype, padded.is_contiguous(), padded._base
        padded.view(-1).zero_()
        return before, [row.tolist() for row in rows]

    agree(program)


@pytest.mark.parametrize("kind", ["GRU", "GRUCell"])
def test_a_subclass_of_tensor_comes_out_as_it_went_in(kind):
    def program(torch):
        class Tagged(torch.Tensor):
            pass

        results = getattr(torch.nn, kind)(2, 4)(torch.ones(3, 2).as_subclass(Tagged))
        return [type(x).__name__ for x in parts(results)]

    agree(program)


def test_a_packed_sequence_can_be_copied():
    packed = reftorch.nn.utils.rnn.pack_sequence([reftorch.ones(1), reftorch.zeros(2)], False)
    for twin in (copy.deepcopy(packed), pickle.loads(pickle.dumps(packed))):
        assert repr(twin) == repr(packed)
    assert repr(packed).startswith("PackedSequence(data=tensor([0., 1., 0.]), batch_sizes=")


REFUSALS = [
    ("nn.LSTM(2, 3, dropout=2)", "between 0 and 1"),
    ("nn.LSTM(2, 3, dropout=True)", "between 0 and 1"),
    ("nn.LSTM(2, 0)", "hidden_size must be greater"),
    ("nn.LSTM(2, 3, 0)", "num_layers must be greater"),
    ("nn.LSTM(2, 3.0)", "hidden_size must be an int"),
    ("nn.LSTM(2, 3, 2, 0.5)", "bias must be a bool"),
    ("nn.LSTM(2, 3, proj_size=3)", "below hidden_size"),
    ("nn.GRU(2, 3, proj_size=1)", "only an LSTM"),
    ("nn.RNN(2, 3, 1, 'gelu')", "'tanh' or 'relu'"),
    ("nn.RNNCell(2, 3, True, 'gelu')(ones(2))", "'tanh' or 'relu'"),
    ("nn.LSTM(2, 3)(ones(2))", "(length, batch, features)"),
    ("nn.LSTM(2, 3)(ones(4, 5, 6))", "nn.LSTM(6, ...)"),
    ("nn.LSTM(2, 3)(ones(4, 2, 6))", "transpose(-1, -2)"),
    ("nn.LSTM(1, 3)(ones(4, 6))", "unsqueeze(-1)"),
    ("nn.GRU(2, 3)(ones(4, 5, 2).double())", "input.to(torch.float32)"),
    ("nn.GRU(2, 3)(ones(4, 2), ones(1, 3).double())", "hx.to(torch.float32)"),
    ("nn.GRU(2, 3)(ones(0, 5, 2))", "at least one step"),
    ("nn.GRU(2, 3)(ones(4, 5, 2), ones(1, 4, 3))", "with batch_first=True"),
    ("nn.GRU(2, 3, batch_first=True)(ones(4, 5, 2), ones(1, 5, 3))", "with batch_first=False"),
    ("nn.GRU(2, 3, batch_first=True)(ones(4, 5, 2), ones(4, 1, 3))", "batch is second"),
    ("nn.GRU(2, 3)(ones(4, 5, 2), ones(1, 8, 3))", "last batch"),
    ("nn.RNN(2, 3, bidirectional=True)(ones(4, 5, 2), ones(1, 5, 3))", "(2 * num_layers, batch"),
    ("nn.GRU(2, 3)(ones(4, 2), ones(1, 1, 3))", "no batch either"),
    ("nn.LSTM(2, 3)(ones(4, 5, 2), (ones(1, 5, 3), ones(5, 3)))", "hidden[1] size (1, 5, 3)"),
    ("nn.LSTM(2, 3)(ones(4, 5, 2), ones(2, 1, 5, 3))", "pass (h, c)"),
    ("nn.LSTM(2, 3)(ones(4, 5, 2), [ones(1, 5, 3)] * 3)", "pass (h, c)"),
    ("nn.LSTMCell(2, 3)(ones(4, 2), ones(4, 3))", "pass (h, c)"),
    ("nn.GRUCell(2, 3)(ones(1, 4, 2))", "(batch, features)"),
    ("nn.GRUCell(2, 3)(ones(4, 2), ones(1, 4, 3))", "no dimension for layers"),
    ("nn.GRUCell(2, 3)(ones(4, 2), ones(1, 3))", "size (4, 3)"),
    ("rnn.pack_padded_sequence(ones(3, 2), [2, 3])", "enforce_sorted=False"),
    ("rnn.pack_padded_sequence(ones(3, 2), [2, 0])", "greater than 0"),
    ("rnn.pack_padded_sequence(ones(3, 2), [2, 2, 1])", "batch_first=True"),
    ("rnn.pack_padded_sequence(ones(3, 0), [])", "empty"),
    ("rnn.pack_padded_sequence(ones(3), [1])", "dimensions"),
    ("rnn.pad_packed_sequence(rnn.pack_sequence([ones(3)]), total_length=2)", "longest"),
    ("rnn.pad_sequence([])", "non-empty"),
    ("rnn.pad_sequence([[1], [1, 2]])", "torch.tensor"),
    ("rnn.pad_sequence([ones(2, 3), ones(2, 2)])", "only dimension 0"),
    ("rnn.pad_sequence([ones(2)], padding_side='top')", "'left' or 'right'"),
]


def run(code, torch):
    return eval(code, {"nn": torch.nn, "rnn": torch.nn.utils.rnn, "ones": torch.ones})


@pytest.mark.parametrize(("code", "advice"), REFUSALS)
def test_refusal(code, advice):
    both_refuse(lambda torch: run(code, torch))
    with pytest.raises(Exception) as error:
        run(code, reftorch)
    assert advice in str(error.value)


@pytest.mark.parametrize(
    ("code", "kind", "advice"),
    [
        ("nn.Sequential(nn.GRU(2, 2), nn.GRU(2, 2))(ones(1, 2))", TypeError, "return a pair"),
        ("nn.Sequential(nn.LSTM(2, 2), nn.Linear(2, 2))(ones(1, 2))", TypeError, "return a pair"),
        ("nn.GRU(2, 3)(ones(4, 2), (ones(1, 3),) * 2)", TypeError, "only an LSTM"),
        ("nn.LSTM(2, 3)(ones(4, 5).long())", RuntimeError, "nn.Embedding"),
        ("rnn.pack_padded_sequence(ones(3, 2), [4, 2])", RuntimeError, "exceeds"),
    ],
)
def test_mistakes_that_pytorch_only_stumbles_over(code, kind, advice):
    with pytest.raises(kind, match=advice):
        run(code, reftorch)


def test_a_state_kept_from_the_last_step_is_told_to_detach():
    lstm, state = reftorch.nn.LSTM(2, 3), None
    with pytest.raises(RuntimeError, match="Detach it between steps"):
        for _ in range(2):
            out, state = lstm(reftorch.ones(4, 2), state)
            out.sum().backward()


def test_dropout_without_a_second_layer_warns_at_the_users_line():
    with pytest.warns(UserWarning, match="between layers") as caught:
        reftorch.nn.LSTM(2, 3, dropout=0.5)
    assert caught[0].filename == __file__
