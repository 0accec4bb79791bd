import pytest

import reftorch
from expressions import check, check_refused, each


@each("""
    x.resize_(2, 6); x.resize_((5,)); x.T.resize_(3, 4); x.T.resize_(4, 3); x[1].resize_(2, 3)
    x.resize_(4, 4)[:3]; x.resize_as_(block)[0]; x.resize_(2).resize_(12); empty.resize_(2).shape[0]
    (x[1:].resize_(2).zero_(), x); x.is_sparse, x.is_meta, x.is_pinned(), x.is_shared()
""")
def test_results(expression):
    check(expression, order=0)


@each("x.resize_(-1); x.requires_grad_().resize_(12)")
def test_refusals(expression):
    check_refused(expression)


def test_a_view_cannot_outgrow_its_base():
    with pytest.raises(NotImplementedError, match="outgrow"):
        reftorch.ones(4)[2:].resize_(3)
