"""Finding the line of the forward pass that leads to a NaN in the backward pass."""

from reftorch.base import errors, frames
from reftorch.core.graph import Gradients, Node, anomaly


class set_detect_anomaly:
    """Switch anomaly detection now. After a `with` block, the old setting returns."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = anomaly.is_on, anomaly.checks_nan
        anomaly.is_on, anomaly.checks_nan = bool(mode), check_nan

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        anomaly.is_on, anomaly.checks_nan = self._before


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


def check_for_nan(node: Node, grads: Gradients) -> None:
    for position, grad in enumerate(grads):
        if anomaly.checks_nan and grad is not None and grad.isnan().any():
            problem = f"{node.name()} returned nan values in the gradient of its input {position}"
            if node.line is None:
                raise errors.autograd(problem, "run the forward pass under detect_anomaly too")
            raise errors.autograd(problem, facts=[f"forward line: {frames.quote(node.line)}"])
