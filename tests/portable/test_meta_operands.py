"""Meta tensors beside others, which lie on the chosen backend unless a device is named."""

import pytest

from meta_oracle import agree_without_values
from oracle import both_refuse


def run(torch, code):
    scope = {
        "F": torch.nn.functional,
        "meta": torch.empty(3, 3, device="meta"),
        "real": torch.ones(3, 3),
        "scalar": torch.tensor(2.0),
        "index": torch.tensor([0, 2]),
    }
    return eval(code, scope)


@pytest.mark.parametrize(
    "code",
    [
        *("meta + scalar.cpu()", "meta + scalar", "scalar * meta", "meta.mul_(scalar)"),
        *("meta.copy_(real)", "real.to(meta)", "meta[index]", "meta[index.cpu()]", "meta[[0, 1]]"),
        *("meta[real[0].cpu() > 0]", "F.embedding(index.cpu(), meta)"),
    ],
)
def test_numbers_copies_and_indices_join_meta(code):
    agree_without_values(lambda torch: run(torch, code))


@pytest.mark.parametrize(
    "code", ["meta + real", "real + meta", "real * meta.sum()", "real.copy_(meta)", "meta.to(real)"]
)
def test_other_mixtures_are_refused(code):
    both_refuse(lambda torch: run(torch, code))
