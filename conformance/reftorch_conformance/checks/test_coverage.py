"""No operator goes unchecked without a reason."""

from reftorch_conformance import catalogue


def test_coverage() -> None:
    assert not catalogue.uncovered(), (
        f"the suite has no arguments for {', '.join(catalogue.uncovered())}: declare a sample in "
        "reftorch_conformance/samples/, or give the reason in catalogue.NOT_COMPUTING"
    )
