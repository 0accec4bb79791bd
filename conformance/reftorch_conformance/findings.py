"""What a check raises when the backend is wrong."""

from collections.abc import Callable


class Finding(AssertionError):
    """Shrinking is slow, so both parts are worked out only if the report asks for them."""

    def __init__(self, script: Callable[[], str], primitives: Callable[[], set[str]] = set) -> None:
        super().__init__("the backend departs from PyTorch's behaviour")
        self.script = script
        self.primitives = primitives  # what the failing case rests on
