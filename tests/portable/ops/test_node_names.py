"""The `grad_fn` names that show when a result is printed."""

from expressions import check, each


@each("""
    x + y; x - y; x * 2; x / y; x**2; -x; x.exp(); x.log1p(); x.relu(); x.sigmoid(); x.softmax(1)
    x.sum(); x.sum(1); x.mean(); x.mean(0); x.max(); x.min(); x.max(1)[0]; x.min(1)[0]; x.amin()
    x.var(); x.std(); x.norm(); x.logsumexp(1); x.prod(); x.cumsum(1); x.sort()[0]; x.topk(1)[0]
    x @ tall; x @ row; row @ row; block.bmm(stack); torch.addmm(row, x, square); torch.cat([x, y])
    x.gather(0, index); x.index_select(0, picks); x.flip(0); torch.where(mask, x, y); x.clone()
""")
def test_the_name_is_pytorchs(expression):
    check(f"({expression}).grad_fn.name()", order=1)
