"""Known differences: layers."""

from op_db.known_differences import Known

KNOWN = [
    Known(
        "nn.functional.conv2d",
        lambda case: case.dtype == "float32" and case.kwargs.get("groups") == 4,
        r"Max absolute difference among violations: [23]\.\d*e-06 ",
        "Terms near 50 cancel, so the order of the sum moves the result by a last digit of theirs.",
        by_processor=True,
        by_chance=True,
    ),
]
