"""How much precision a program lets a matrix product give up: `torch.backends.cuda.matmul`."""

from dataclasses import dataclass


@dataclass(slots=True)
class MatmulSettings:
    allow_tf32: bool = False
    allow_fp16_accumulation: bool = False
    allow_fp16_reduced_precision_reduction: bool = True
    allow_bf16_reduced_precision_reduction: bool = True
    fp32_precision: str = "none"


matmul = MatmulSettings()


def allows_tf32() -> bool:
    """Whether float32 operands may be cut to TensorFloat-32's 10 bits of mantissa."""
    return matmul.allow_tf32 or matmul.fp32_precision == "tf32"
