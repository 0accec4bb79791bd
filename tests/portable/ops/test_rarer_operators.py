"""One call for each way in which the rarer operators compute. `tests/operators` has more."""

from expressions import check, each


@each("""
    x.lgamma(); x.erfc(); fraction.erfinv(); x.ldexp(index); odd.cummax(1); ties.median(1)
    ties.mode(); x.quantile(0.3, 1); x.scatter_reduce(0, index, y, "amax"); torch.cdist(x, square)
""")
def test_values_and_gradients(expression):
    check(expression, order=1)


@each("(index * 12).gcd(shuffle * 9); x.histc(4); torch.isin(index, picks); odd.signbit()")
def test_values(expression):
    check(expression, order=0)
