import threading

import pytest

import reftorch as torch
import reftorch.nn.functional as F
from reftorch.core.modes import modes
from reftorch.diagnostics.observer import Observer


class Log(Observer):
    def __init__(self):
        self.calls, self.nodes = [], []

    @property
    def names(self):
        return [call.name for call in self.calls]

    def call(self, call, proceed):
        self.calls.append(call)
        torch.zeros(1).neg()  # an observer's own calls are not shown
        return proceed()

    def backward(self, node, grads, proceed):
        self.nodes.append(node.name())
        return proceed()


def test_only_the_programs_own_calls_are_shown():
    x, log = torch.ones(2, 3, requires_grad=True), Log()
    with log:
        F.normalize(x * 2).sum().backward()
    assert log.names == ["mul", "normalize", "sum", "backward"]
    assert (log.nodes[0], log.nodes[-2:]) == ("SumBackward0", ["MulBackward0", "AccumulateGrad"])
    assert not modes.stack


def test_a_call_can_be_made_again():
    x, out, log = torch.tensor([[4.0, 8.0]]), torch.empty(1), Log()
    with log:
        results = [1 - x, 2 / x, torch.sum(x, axis=1, out=out).clone()]
    assert [call.args for call in log.calls[:2]] == [(1, x), (2, x)]
    assert log.calls[2].kwargs == {"axis": 1, "out": out}
    for call, result in zip(log.calls, results):
        assert torch.equal(call.function(*call.args, **call.kwargs), result)


def test_observers_and_autocast_work_together():
    x, outer, inner = torch.ones(2, 2), Log(), Log()
    with outer, torch.autocast("cpu"):
        with inner:
            first = x @ x
        second = x.mm(x)
    assert first.dtype is second.dtype is torch.bfloat16
    assert (outer.names, inner.names) == (["matmul", "mm"], ["matmul"])


def test_an_error_leaves_the_observer_watching():
    x, log = torch.ones(2), Log()
    with log:
        with pytest.raises(RuntimeError):
            x.view(3)
        x.neg()
    assert log.names == ["view", "neg"]


def test_other_threads_are_not_shown():
    log = Log()
    with log:
        thread = threading.Thread(target=torch.ones, args=(2,))
        thread.start()
        thread.join()
    assert log.calls == []
