"""Making one transform of several, or of any function."""

from collections.abc import Callable, Sequence
from typing import Any

from reftorch.base import errors

Transform = Callable[[Any], Any]


class Compose:
    """Applies `transforms`, one after another."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = transforms

    def __call__(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img

    def __repr__(self) -> str:
        steps = "".join(f"    {transform}\n" for transform in self.transforms)
        return f"{type(self).__name__}(\n{steps})"


class Lambda:
    """Applies the function `lambd`."""

    def __init__(self, lambd: Transform) -> None:
        if not callable(lambd):
            raise errors.wrong_type("Lambda", "lambd", "a function", lambd)
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"
