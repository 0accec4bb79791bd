"""Checkpointing changes no gradient and no random number, and really saves memory."""

import contextlib
import gc
import tracemalloc
import weakref

import pytest

import reftorch
from oracle import agree, both_refuse, gradients, sample
from reftorch.utils.checkpoint import CheckpointError, checkpoint

both_forms = pytest.mark.parametrize("reentrant", [False, True])


def tools(torch):
    return __import__(f"{torch.__name__}.utils.checkpoint").utils.checkpoint


def network(nn):
    layers = [nn.Linear(4, 4), nn.ReLU(True), nn.Dropout(0.4), nn.Linear(4, 4), nn.BatchNorm1d(4)]
    return nn.Sequential(*layers)


@both_forms
@pytest.mark.parametrize("preserve", [True, False])
def test_gradients_statistics_and_the_random_stream(reentrant, preserve):
    def program(torch):
        torch.manual_seed(0)
        model, x = network(torch.nn).double(), sample(torch, 6, 4, dtype="float64", grad=True)
        options = {"use_reentrant": reentrant, "preserve_rng_state": preserve}
        out = tools(torch).checkpoint(model, x, **options)
        between = torch.rand(2)
        (out * sample(torch, 6, 4)).sum().backward()
        grads = [p.grad for p in (x, *model.parameters())]
        return out, grads, between, torch.rand(2), model.state_dict()

    agree(program)


@both_forms
@pytest.mark.parametrize("segments", [1, 2, 4])
def test_sequential(reentrant, segments):
    def program(torch):
        torch.manual_seed(0)
        layers = [layer for _ in range(3) for layer in (torch.nn.Linear(4, 4), torch.nn.Dropout())]
        model, x, calls = torch.nn.Sequential(*layers), sample(torch, 3, 4, grad=True), []
        for position, layer in enumerate(model):
            layer.register_forward_pre_hook(lambda *_, position=position: calls.append(position))
        out = tools(torch).checkpoint_sequential(model, segments, x, use_reentrant=reentrant)
        out.sum().backward()
        return out, x.grad, calls

    agree(program)


@both_forms
def test_other_arguments_and_results_and_a_second_backward(reentrant):
    def program(torch):
        def function(a, power, index, nothing, b):
            return a[index] ** power * b, "text", a.argmax()

        a, b = sample(torch, 3, grad=True), sample(torch, 2)
        args = a, 2, torch.tensor([2, 0]), None, b
        result = tools(torch).checkpoint(function, *args, use_reentrant=reentrant)
        result[0].sum().backward(retain_graph=True)
        result[0].sum().backward()
        return result, a.grad

    agree(program)


@both_forms
def test_autocast_is_replayed(reentrant):
    def run(wrap):
        reftorch.manual_seed(0)
        model, x = network(reftorch.nn)[:4], sample(reftorch, 6, 4, grad=True)
        with reftorch.autocast("cpu", dtype=reftorch.bfloat16):
            out = checkpoint(model, x, use_reentrant=reentrant) if wrap else model(x)
        out.sum().backward()
        assert out.dtype is reftorch.bfloat16
        return [p.grad.tolist() for p in (x, *model.parameters())]

    assert run(True) == run(False)


def test_what_only_the_newer_form_can_do():
    def program(torch):
        def outer(inputs, scale):
            hidden = tools(torch).checkpoint(inner, inputs["x"] @ weight, use_reentrant=False)
            return {"y": (hidden * scale).tanh()}

        def inner(x):
            (slope,) = torch.autograd.grad(x.sin().sum(), x, create_graph=True)
            return slope.exp()

        weight = sample(torch, 3, 3, dtype="float64", grad=True)
        inputs = {"x": sample(torch, 2, 3, dtype="float64")}
        out = tools(torch).checkpoint(outer, inputs, scale=0.5, use_reentrant=False)["y"]
        (first,) = gradients(torch, out, weight, create_graph=True)
        return out, first, gradients(torch, first, weight), weight.grad

    agree(program)


@pytest.mark.parametrize("early_stop", [True, False])
def test_the_second_run_stops_early_and_has_its_own_context(early_stop):
    def program(torch):
        events = []

        @contextlib.contextmanager
        def noting(name):
            events.append(name)
            yield

        def function(x):
            y = x.sin() / x.cos()  # both rules of the division need its second operand
            events.append("end")
            return y

        tools(torch).checkpoint(
            function,
            sample(torch, 1, grad=True),
            use_reentrant=False,
            early_stop=early_stop,
            context_fn=lambda: (noting("first"), noting("second")),
        ).backward()
        return events

    agree(program)


def memory(wrap):
    """What is held after the forward pass, and the peak, in units of one activation."""

    def block(x):
        for _ in range(8):
            x = x.sin()
        return x

    x = out = reftorch.ones(2**14, requires_grad=True)
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(8):
            out = wrap(block, out)
        held = tracemalloc.get_traced_memory()[0]
        out.sum().backward()
        return [size / (4 * x.numel()) for size in (held, tracemalloc.get_traced_memory()[1])]
    finally:
        tracemalloc.stop()
        gc.enable()


@both_forms
def test_activations_are_freed(reentrant):
    assert memory(lambda block, x: block(x))[0] > 64
    held, peak = memory(lambda block, x: checkpoint(block, x, use_reentrant=reentrant))
    assert held < 12 and peak < 26


@both_forms
def test_the_arguments_go_with_the_graph_and_need_no_cycle_collector(reentrant):
    x = reftorch.ones(2, requires_grad=True) * 2
    watched = weakref.ref(x)
    gc.disable()
    try:
        out = checkpoint(reftorch.sin, x, use_reentrant=reentrant).sum()
        del x
        out.backward()
        assert watched() is None
    finally:
        gc.enable()


@both_forms
def test_an_overwritten_argument_is_refused(reentrant):
    def program(torch):
        x = sample(torch, 1, grad=True) * 2
        out = tools(torch).checkpoint(torch.sin, x, use_reentrant=reentrant)
        x.add_(1)
        out.backward()

    both_refuse(program)


@pytest.mark.parametrize(
    "code",
    [
        "checkpoint(torch.sin, input=x, use_reentrant=True)",
        "checkpoint(torch.sin, x, use_reentrant=True, debug=True)",
        "checkpoint(torch.sin, x, use_reentrant=False, determinism_check='some')",
        "checkpoint(torch.detach, x, use_reentrant=True).backward()",
        "torch.autograd.grad(checkpoint(torch.sin, x, use_reentrant=True), x)",
        "checkpoint_sequential([torch.sin], 2, x, use_reentrant=False)",
        "checkpoint_sequential([torch.sin], 1, x, use_reentrant=False, other=1)",
    ],
)
def test_refusal(code):
    def program(torch):
        eval(code, vars(tools(torch)) | {"torch": torch, "x": sample(torch, 1, grad=True)})

    both_refuse(program)


def test_a_write_that_spoils_a_gradient_is_refused_as_it_is_without_a_checkpoint():
    x = reftorch.ones(1, requires_grad=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        checkpoint(lambda x: x.exp().add_(1).sin(), x, use_reentrant=False).backward()


@pytest.mark.parametrize("second", [lambda x: x, lambda x: x[:1].sin(), lambda x: x.sin().sin()])
def test_a_function_that_changes_is_noticed(second):
    runs, x = [second, reftorch.sin], reftorch.ones(2, requires_grad=True)
    out = checkpoint(lambda x: runs.pop()(x), x, use_reentrant=False, early_stop=False)
    with pytest.raises(CheckpointError, match="two runs differ"):
        out.sum().backward()
    assert reftorch.is_grad_enabled() and not reftorch.core.modes.modes.stack


def test_warnings_point_at_the_users_line():
    with pytest.warns(UserWarning) as caught:
        assert not checkpoint(reftorch.sin, reftorch.ones(1)).requires_grad
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert "none of the inputs" in str(caught[1].message)


def test_saved_tensors_hooks():
    def program(torch):
        shapes = []

        def pack(x):
            shapes.append(tuple(x.shape))
            return x.tolist()

        a, b = sample(torch, 2, grad=True), sample(torch, 3, 2, grad=True)
        with torch.autograd.graph.saved_tensors_hooks(pack, torch.tensor):
            out = (a * b).exp()
        (slope,) = gradients(torch, out.sin(), a, create_graph=True)
        return sorted(shapes), slope, gradients(torch, slope, a, b)

    agree(program)


def test_save_on_cpu():
    def program(torch):
        x = sample(torch, 3, grad=True)
        with torch.autograd.graph.save_on_cpu():
            out = x.sin().exp()
        return gradients(torch, out, x)

    agree(program)
