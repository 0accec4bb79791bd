"""Which plans are tried: fixed ones that aim at known kinds of fault, and drawn ones."""

from collections.abc import Callable
from typing import Any

import hypothesis
from hypothesis import strategies as st

from reftorch_conformance.case import LAYOUTS
from reftorch_conformance.draws import Plan
from reftorch_conformance.values import PALETTES

# Vectors, work-groups and tiles are powers of two wide, and loops go wrong just around them.
SIZES = (2, 1, 0, *[width + step for width in (4, 8, 16, 32, 64, 128, 256) for step in (-1, 0, 1)])

# Every operator meets these in every dtype.
EDGES = (
    Plan(5, 2, "ordinary"),
    Plan(17, 2, "grid", "permuted"),
    Plan(33, 3, "ties", "stepped"),
    Plan(1031, 1, "wide", "offset"),
)
# The main dtypes add these, and the others a few.
MORE_EDGES = (
    Plan(0, 2),
    Plan(1, 0, "special"),
    Plan(1, 1, "ties"),
    Plan(8, 2, "special", "expanded"),
    Plan(64, 2, "small", "mixed"),
    Plan(257, 2, "sparse", "mixed"),
)
FEW_MORE_EDGES = (Plan(3, 1, "small"), Plan(257, 2, "sparse"))
# Operators that exercise a kernel template add these.
LADDER = tuple(Plan(size, 2, ("ordinary", "sparse")[size % 2], "mixed") for size in SIZES)
# Past the spans of a staged reduction, and where float16 stops counting.
LONG = (Plan(4099, 2, "unit"),)
# Past 16-bit indices, and the size at which arrays are cut into blocks.
LARGEST = (Plan(200_003, 1, "unit"), Plan(100_003, 2, "ordinary", "permuted"))

# For backends that compile: these share their kernels.
UNIFORM = tuple(
    Plan(size, 2, palette, uniform=True)
    for size, palette in [(5, "ordinary"), (17, "grid"), (16, "ties"), (31, "wide"), (9, "sparse")]
)

drawn = st.builds(
    Plan,
    size=st.sampled_from(SIZES),
    ndim=st.sampled_from((1, 0, 2, 3, 4)),
    palette=st.sampled_from(PALETTES),
    layout=st.sampled_from((*LAYOUTS, "mixed")),
    seed=st.integers(0, 255),
)


def settings(examples: int, **more: Any) -> hypothesis.settings:
    """Hypothesis keeps no memory between runs, so that the seed alone decides what is drawn."""
    return hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        **more,
    )


def for_drawn_plans(check: Callable[[Plan], None], examples: int, seed: str) -> None:
    """Call `check` on drawn plans. If it raises, it does so for the simplest plan found."""

    @hypothesis.seed(seed)
    @settings(examples)
    @hypothesis.given(drawn)
    def explore(plan: Plan) -> None:
        check(plan)

    explore()
