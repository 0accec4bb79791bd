"""The classes of the named tuples that operators return."""

from reftorch.operators.results import *  # noqa: F403
from reftorch.operators.results import __all__ as __all__
