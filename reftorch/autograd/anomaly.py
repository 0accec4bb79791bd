"""Finding the line of the forward pass that leads to a NaN in the backward pass."""

from collections.abc import Callable
from functools import partial

from reftorch.base import errors, frames
from reftorch.core.graph import Gradients, Node
from reftorch.core.modes import Mode, modes
from reftorch.operators.checks import TRUE, check_values


class _Anomaly(Mode):
    is_on = False
    checks_nan = True

    def switch(self, is_on: bool, checks_nan: bool) -> None:
        self.is_on, self.checks_nan = is_on, checks_nan
        self.__exit__()
        if is_on:
            modes.stack = (*modes.stack, self)

    def on_record(self, node: Node) -> None:
        node.line = frames.user_line()

    def on_backward(
        self, node: Node, grads: Gradients, proceed: Callable[[], Gradients]
    ) -> Gradients:
        results = proceed()
        for position, grad in enumerate(results):
            if self.is_on and self.checks_nan and grad is not None:
                check_values(~grad.isnan(), TRUE, partial(self._error, node, position))
        return results

    def _error(self, node: Node, position: int, _: object) -> RuntimeError:
        problem = f"{node.name()} returned nan values in the gradient of its input {position}"
        if node.line is None:
            return errors.autograd(problem, "run the forward pass under detect_anomaly too")
        return errors.autograd(problem, facts=[f"forward line: {frames.quote(node.line)}"])


anomaly = _Anomaly()


class set_detect_anomaly:
    """Switch anomaly detection now. After a `with` block, the old setting returns."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = anomaly.is_on, anomaly.checks_nan
        anomaly.switch(bool(mode), check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        anomaly.switch(*self._before)


class detect_anomaly:
    """Within this block, nodes remember the user's line, and backward stops at the first NaN."""

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan

    def __enter__(self) -> None:
        self._setting = set_detect_anomaly(True, self._check_nan)

    def __exit__(self, *exception: object) -> None:
        self._setting.__exit__()


def is_anomaly_enabled() -> bool:
    """Whether anomaly detection is on."""
    return anomaly.is_on
