"""Subclasses of Tensor, `__torch_function__` and `TorchFunctionMode`, beside PyTorch's."""

import copy
import pickle

import pytest

import reftorch
from expressions import each
from oracle import agree, both_refuse, sample


def evaluate(torch, expression, **names):
    return eval(expression, {"torch": torch, "F": torch.nn.functional, "copy": copy, **names})


def classes(value):
    if isinstance(value, (list, tuple)):
        return [classes(item) for item in value]
    return type(value).__name__


def picture_class(torch):
    class Picture(torch.Tensor):
        pass

    return Picture


@each("""
    x + 1; 1 - x; plain * x; x @ plain.T; -x; x > 0; x[0]; x[:, [0]]; plain[x.long() * 0]; x.T
    x.sum(); x.max(1); x.split(1); list(x); x.view(-1); x.double(); x.clone(); x.detach(); x.data
    torch.cat([plain, x]); torch.stack((x, x)); torch.where(plain > 0, x, 0.0); torch.zeros_like(x)
    torch.add(plain, other=x); x.new_ones(2); x.clone().mul_(2); plain.clone().add_(x)
    F.relu(x); F.linear(plain, x); F.layer_norm(x, (3,)); F.cross_entropy(x, plain.softmax(1))
    torch.nn.Flatten(0)(x); torch.linalg.norm(x); x.tolist(); x.shape
    x.as_subclass(torch.Tensor); torch.tensor(x.tolist()); copy.copy(x)
""")
def test_a_subclass_survives(expression):
    def program(torch):
        x = sample(torch, 2, 3).as_subclass(picture_class(torch))
        result = evaluate(torch, expression, x=x, plain=sample(torch, 2, 3, seed=1))
        return classes(result), result

    agree(program)


def test_a_subclass_prints_its_name():
    agree(lambda torch: repr(torch.arange(60).view(2, 30).as_subclass(picture_class(torch))))


def test_gradients_flow_through_a_subclass_and_stay_plain():
    def program(torch):
        leaf = sample(torch, 2, 3, grad=True)
        x = leaf.as_subclass(picture_class(torch))
        (x * x.exp()).sum().backward()
        return leaf.grad, classes(leaf.grad), x.is_leaf

    agree(program)


def test_make_subclass_gives_a_leaf_that_shares_memory():
    def program(torch):
        data = sample(torch, 3)
        x = torch.Tensor._make_subclass(picture_class(torch), data, True)
        data.zero_()
        (x + 2).square().sum().backward()
        return classes(x), x.is_leaf, x, x.grad

    agree(program)


def test_a_subclass_with_a_constructor_and_attributes():
    def program(torch):
        class Tagged(torch.Tensor):
            def __new__(cls, data, tag):
                return super().__new__(cls, data)

            def __init__(self, data, tag):
                self.tag = tag

        x = Tagged([1.0, 2.0], "metres")
        return vars(x), classes(x * 2), hasattr(x * 2, "tag"), x * 2

    agree(program)


def test_the_most_derived_class_wins_and_strangers_are_refused():
    def family(torch):
        parent = picture_class(torch)
        child = type("Child", (parent,), {})
        return [torch.ones(2).as_subclass(cls) for cls in (parent, child, picture_class(torch))]

    agree(lambda torch: classes(torch.add(*family(torch)[:2])))
    both_refuse(lambda torch: torch.add(*family(torch)[::2]))
    both_refuse(lambda torch: torch.ones(2).as_subclass(int))


def test_results_of_a_parameter_are_plain():
    def program(torch):
        class Special(torch.nn.Parameter):
            pass

        return classes([Special(torch.ones(2)), Special(torch.ones(2)) * 2])

    agree(program)


class Metres(reftorch.Tensor):
    pass


def test_a_subclass_is_pickled_with_its_attributes():
    x = reftorch.ones(2).as_subclass(Metres)
    x.scale = 3
    loaded = pickle.loads(pickle.dumps(x))
    assert (type(loaded), vars(loaded), loaded.tolist()) == (Metres, {"scale": 3}, [1, 1])


# Each call, and the function that a hook is given for it.
CALLS = {
    "torch.sum(x)": "torch.sum",
    "x.sum()": "torch.Tensor.sum",
    "x.mul_(2)": "torch.Tensor.mul_",
    "torch.cat([x, x])": "torch.cat",
    "F.relu(x)": "F.relu",
    "F.softmax(x, dim=0)": "F.softmax",
    "F.mse_loss(x, x)": "F.mse_loss",
    "x[0]": "torch.Tensor.__getitem__",
    "x.T": "torch.Tensor.T.__get__",
    "x.shape": "torch.Tensor.shape.__get__",
    "x.size(0)": "torch.Tensor.size",
}


@pytest.mark.parametrize("call", [*CALLS, "x + 1", "2 * x", "x @ x.as_subclass(torch.Tensor).T"])
def test_a_hook_is_given_the_function_that_was_called(call):
    methods = {"x + 1": "torch.Tensor.add", "2 * x": "torch.Tensor.mul"}

    def program(torch):
        seen = []

        class Spy(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                seen.append((func, types == (Spy,)))
                return super().__torch_function__(func, types, args, kwargs)

        evaluate(torch, call, x=torch.ones(2, 3).as_subclass(Spy))
        expected = evaluate(torch, {**CALLS, **methods}.get(call, "torch.Tensor.matmul"))
        assert seen == [(expected, True)]

    agree(program)


def test_a_class_that_is_no_tensor_can_take_over():
    def program(torch):
        class Identity:
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                if func in (torch.matmul, torch.Tensor.matmul):
                    return next(x for x in args if not isinstance(x, Identity))
                return "joined" if func is torch.cat else NotImplemented

        x = sample(torch, 2, 2)
        with pytest.raises(TypeError, match=r"no implementation found|Multiple dispatch"):
            torch.exp(Identity())
        return torch.matmul(Identity(), x), x @ Identity(), torch.cat([x, Identity()])

    agree(program)


def recorder(torch, seen, label=None):
    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(label or func)
            return func(*args, **(kwargs or {}))

    return Recorder()


@pytest.mark.parametrize("call", [*CALLS, "torch.ones(2)"])
def test_a_mode_sees_the_call_and_not_what_is_inside(call):
    def program(torch):
        x, seen = torch.ones(2, 3), []
        with recorder(torch, seen):
            evaluate(torch, call, x=x)
        x.exp()
        assert seen == [evaluate(torch, CALLS.get(call, "torch.ones"))]

    agree(program)


def test_a_function_has_the_name_that_it_is_called_by():
    def program(torch):
        x, seen = torch.ones(1, requires_grad=True), []
        with recorder(torch, seen):
            x.where(x.bool(), x).type(torch.float64).backward()
        return [func.__name__ for func in seen]

    agree(program)


def test_a_mode_sees_the_sign_that_was_written():
    x, seen = reftorch.ones(2), []
    with recorder(reftorch, seen):
        x += 2 * x
    assert seen == [reftorch.Tensor.__rmul__, reftorch.Tensor.__iadd__]


def test_the_innermost_mode_goes_first_and_subclasses_last():
    def program(torch):
        seen = []

        class Spy(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                seen.append("class")
                return super().__torch_function__(func, types, args, kwargs)

        x = torch.ones(2).as_subclass(Spy)
        with recorder(torch, seen, "outer"), recorder(torch, seen, "inner"):
            torch.exp(x)
        return seen

    agree(program)


def test_a_mode_can_replace_a_result_and_ends_after_an_error():
    def program(torch):
        class Swap(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                return (torch.cos if func is torch.sin else func)(*args, **(kwargs or {}))

        x = sample(torch, 3)
        with pytest.raises(RuntimeError), Swap():
            inside = torch.sin(x)
            x.view(2)
        return inside, torch.sin(x)

    agree(program)


def test_a_mode_sees_the_arguments_before_autocast_does():
    def program(torch):
        seen = []

        class Dtypes(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                seen.append(args[0].dtype)
                return func(*args, **(kwargs or {}))

        x = torch.ones(2, 2, device="cpu")
        with Dtypes(), torch.autocast("cpu"):
            out = torch.mm(x, x)
        return seen, out

    agree(program)
