"""uint16, uint32, uint64 and the float8 dtypes, which the core builds from a backend's integers.

Each case begins and ends in ordinary dtypes, and must give exactly the cpu's bits.
"""

from collections.abc import Iterator

import numpy as np
import pytest

from reftorch.base import dtypes
from reftorch.base.dtypes import DType
from reftorch_conformance import tolerances
from reftorch_conformance.case import Case, Data
from reftorch_conformance.comparing import Standard
from reftorch_conformance.running import run
from reftorch_conformance.target import Target
from reftorch_conformance.values import Values

STANDARD = Standard(tolerances.EXACT, widens=False)

ON_ALL = ["x.float()", "x.bool()", "x == x[3]", "bits(torch.cat([x[::2], x[[5, 0, 5]]]))"]
ON_UNSIGNED = ["x.long()", "x.argsort(stable=True)", "bits(x * x)"]


def dtype_names(target: Target) -> list[str]:
    return [dtype.name for dtype in dtypes.SHELL if target.backend.supports(dtype.stored_as)]


def _bit_patterns(dtype: DType) -> Values:
    """All of a float8's. For an integer, those around each power of two and each float32 tie."""
    if dtype.is_floating_point:
        return np.arange(256)
    powers = [2**n for n in range(8 * dtype.itemsize + 1)]
    numbers = [n + tie * (n >> 24) + step for n in powers for tie in (0, 1) for step in (-1, 0, 1)]
    return np.array([dtypes.convert(number, dtype.stored_as) for number in numbers])


def _floats(dtype: DType) -> Values:
    """float32 values that `dtype` has room for, or rounds. Those of a float8 include every tie."""
    if not dtype.is_floating_point:
        return np.outer(2.0 ** np.arange(8 * dtype.itemsize), [0.75, 1, 2 - 2**-23]).ravel()
    grid = np.outer(2.0 ** np.arange(-19, 18), 1 + np.arange(16) / 16).astype(np.float32).ravel()
    extremes = np.array([0, 1e38, np.inf], np.float32)
    sizes = np.concatenate([grid, np.nextafter(grid, 0), np.nextafter(grid, np.inf), extremes])
    return np.append(np.concatenate([sizes, -sizes]), np.nan)


def cases(dtype: DType) -> Iterator[Case]:
    bits = f"bits = lambda x: x.view(torch.{dtype.stored_as.name})"
    inputs = {"a": Data(_bit_patterns(dtype), dtype.stored_as)}
    for expression in ON_ALL + ([] if dtype.is_floating_point else ON_UNSIGNED):
        yield Case(f"{bits}\nx = a.view({dtype})\nresult = {expression}", inputs)
    inputs = {"a": Data(_floats(dtype), dtypes.float32)}
    yield Case(f"{bits}\nresult = bits(a.to({dtype}))", inputs)


@pytest.mark.over(items=dtype_names)
def test_shell_dtypes(name: str, target: Target) -> None:
    for case in cases(dtypes.named(name)):
        assert not run(case, "cpu").error, "a case that the cpu refuses checks nothing"
        target.check(case, STANDARD)
