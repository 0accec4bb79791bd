"""The exception classes that PyTorch uses only in `nn`, made as `base/errors.py` makes the rest."""


def key(operator: str, problem: str) -> KeyError:
    """A name that can't be used."""
    return KeyError(f"{operator}: {problem}")


def attribute(operator: str, problem: str) -> AttributeError:
    """A member that doesn't exist."""
    return AttributeError(f"{operator}: {problem}")


def assertion(operator: str, problem: str) -> AssertionError:
    """A misuse for which PyTorch raises AssertionError."""
    return AssertionError(f"{operator}: {problem}")
