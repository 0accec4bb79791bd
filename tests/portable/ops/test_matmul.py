"""Matrix products, `einsum` and `tensordot`."""

import pytest

from expressions import check, check_refused, each
from oracle import agree, sample


@each("""
    x @ tall; x @ row; vector @ x; row @ row; x @ y.t(); x.t() @ y; block @ tall; block @ stack
    x @ stack; block @ row; row @ stack; block[:, None] @ stack; block.transpose(0, 1) @ tall
    empty @ tall; empty.t() @ empty; empty @ row; x.mm(tall); block.bmm(stack); x.mv(row)
    row.dot(row); row.outer(vector); torch.addmm(row, x, square)
    x.addmm(y, square, beta=0.5, alpha=2); torch.addmm(square, empty.t(), empty, beta=2)
    vector.addmv(x, row, alpha=-1); torch.baddbmm(vector, block, stack, beta=2)
    (x * 1).addmm_(y, square); (x @ row).mul_(2); torch.tensordot(block, x)
    torch.tensordot(block, stack, ([1, 2], [2, 1])); torch.tensordot(x, row, 0)
    torch.tensordot(x, tall, dims=1); torch.tensordot(x, y, 2)
    torch.einsum(x, [0, 1], tall, [1, 2], [2, 0]); torch.einsum(block, [..., 0], row, [0])
    torch.einsum("ij,jk", [x, tall])
""")
def test_values_and_derivatives(expression):
    check(expression)


@each("""
    "ij,jk->ik", x, tall; "ij, kj -> ki", x, y; "bij,bjk->bik", block, stack; "ij,ij->i", x, y
    "ij,ij", x, y; "i,j->ji", row, vector; "ij->", x; "ij->j", x; "ji", x; "bA", x; ",ij", point, x
    "ii", square; "ii->i", square; "iji->j", stack.reshape(2, 6, 2); "ii,i->i", square, row
    "...j,jk->...k", block, tall; "...ij,...jk", x, stack; "b...,b...->b", block, block
    "...,...", x, column; "i...->...", block; "...i->", block; "ij,ij->ij", x, column
    "ij,jk->ik", column, tall; "ij,jk,kl->il", x, square, tall; "bi,oij,bj->bo", x, stack, y[:, :3]
    "ij,kl->i", x, tall; "ji,jk->ik", empty, empty; "bhid,bhjd->bhij", block[None], block[None]
    "bij,bkj->bki", block, block; "abc,cd->bad", block, tall
""")
def test_einsum(expression):
    check(f"torch.einsum({expression})", strides=True)


@each("""
    index @ shuffle.t(); odd @ tall; torch.addmm(odd, x, square, beta=0); picks.outer(row)
    torch.addmm(index, index, index.t() @ index, beta=2, alpha=3); torch.matmul(x, square, out=y), y
    torch.einsum("i,j", picks, row); x.__rmatmul__(vector)
""")
def test_values(expression):
    check(expression, order=0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@each("x @ tall; block @ stack; torch.addmm(row, x, square)")
def test_16_bit_floats(expression, dtype):
    check(expression, dtype, order=1)


@each("""
    x @ y; x @ point; x @ 2; 2.0 @ x; index @ tall; x @ tall.double(); mask @ mask.t()
    block @ stack.repeat(2, 1, 1); x.mm(row); block.bmm(stack[:1]); x.mv(tall); row.dot(vector)
    x.dot(y); x.outer(row); torch.addmm(vector, x, square); torch.addmm(index, x, square)
    torch.tensordot(x, tall, 3); torch.tensordot(x, y, 1); torch.tensordot(x, index)
    torch.tensordot(x, y, ([0], [0, 1])); torch.einsum("ij"); torch.einsum("i", x)
    torch.einsum("ijk", x); torch.einsum("ij,jk", x); torch.einsum("ij,jk", x, y)
    torch.einsum("ii", x); torch.einsum("ij->k", x); torch.einsum("ij->ii", x)
    torch.einsum("i1", x); torch.einsum("..i", x); torch.einsum("......", x); torch.einsum("ij", 1)
    torch.einsum("ij,ij", x, index); torch.einsum(x, [0, 99]); torch.einsum("...ijk", x)
""")
def test_refusals(expression):
    check_refused(expression)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((1, 301), (301, 259)),
        ((259, 301), (301, 1)),
        ((301, 1), (1, 259)),
        ((3, 1, 2100), (2, 1, 2100, 11)),
        ((5, 301), (301, 259)),
        ((2, 7, 131), (2, 131, 77)),
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_products_with_few_rows_or_columns(left, right, transposed):
    def program(torch):
        # Small whole numbers add up exactly in any order.
        a, b = ((2 * sample(torch, *shape)).round() for shape in (left, right))
        return a @ (b.mT.contiguous().mT if transposed else b)

    agree(program, strides=True)
