"""Known differences: layers."""

from op_db.known_differences import Known

KNOWN = [
    Known(
        "nn.functional.threshold",
        lambda case: case.kind == "in place" and 0 in case.input.stride(),
        "raised RuntimeError.*single memory location",
        "No operator writes to an expanded tensor. PyTorch makes an exception for this one.",
    ),
]
