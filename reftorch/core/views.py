"""Views: tensors that show another tensor's storage through a layout of their own."""

from collections.abc import Callable
from typing import Any

from reftorch.base import errors
from reftorch.base.layout import Layout
from reftorch.core.grad_mode import mode
from reftorch.core.history import record_simple
from reftorch.core.regions import Region
from reftorch.core.tensor import Tensor, alias

# Why a view's history may be impossible to rewrite.
MADE_WITHOUT_GRAD = "was created in no_grad mode"
ONE_OF_SEVERAL = "is one of several outputs of one function, such as split or unbind"
FROM_FUNCTION = "was returned by a custom Function"


class View:
    """What a view knows of its base: the tensor, itself no view, that its storage came with."""

    __slots__ = ("base", "restriction", "version")

    def __init__(self, base: Tensor, restriction: str | None) -> None:
        self.base = base
        self.restriction = restriction
        self.version = base._counter.count  # the last write that the view's history includes

    def catch_up(self, view: Tensor) -> None:
        """After a write to the shared storage, derive `view` afresh from its base."""
        if self.version == view._counter.count:
            return
        if view._edge is None and not self.base._requires_grad:
            return
        if self.restriction:
            raise self.refusal("its base or another view of it has been modified inplace")
        self.derive(view)

    def derive(self, view: Tensor) -> None:
        """Give `view` a history that leads straight to its base."""
        self.version = view._counter.count
        part, whole = Region.of(view), Region.of(self.base)
        record_simple("AsStridedBackward0", view, self.base, lambda g: part.share(g, whole))

    def refusal(self, event: str) -> RuntimeError:
        return errors.autograd(
            f"a view {self.restriction}, and {event}. Its gradient can't be kept right; "
            "clone() the view, or use an operator that is not in place"
        )


def bare_view(source: Tensor, layout: Layout, restriction: str | None = None) -> Tensor:
    """A view of `source` whose history the caller will record."""
    view = alias(source, layout)
    if not mode.recording:
        restriction = MADE_WITHOUT_GRAD
    if source._view is None:
        view._view = View(source, restriction)
    else:
        view._view = View(source._view.base, restriction or source._view.restriction)
    return view


def make_view(name: str, source: Tensor, layout: Layout, rule: Callable[[Tensor], Any]) -> Tensor:
    """A view of `source`. `rule` turns the view's gradient into `source`'s."""
    view = bare_view(source, layout)
    if source.requires_grad and mode.recording:
        record_simple(name, view, source, rule)
    return view
