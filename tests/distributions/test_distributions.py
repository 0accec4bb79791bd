"""Each distribution against PyTorch's: seeded samples, values, gradients, printing and errors."""

import copy
import math
import pickle

import pytest
import torch as pytorch

import reftorch
from oracle import agree, both_refuse, gradients, sample

# Expressions in `a` of shape (2, 3), `b` of shape (3,) and `m` of shape (2, 3, 3), all positive.
FAMILIES = [
    ["Normal(a, b)", "Normal(-a, 2)", "Uniform(-a, b)", "Uniform(-b / 2, b / 3)"],
    ["Bernoulli(a / 3)", "Bernoulli(logits=a - b)"],
    ["Categorical(a)", "Categorical(logits=b)"],
    ["Multinomial(7, a)", "Multinomial(logits=b)"],
    [
        "MultivariateNormal(a, m[0] @ m[0].T + torch.eye(3))",
        "MultivariateNormal(b, precision_matrix=m @ m.mT + torch.eye(3))",
        "MultivariateNormal(b, scale_tril=m[1].tril())",
    ],
    ["Independent(Normal(a, b), 1)", "Independent(Normal(b, 1), 1)"],
    ["Independent(Bernoulli(a / 3), 2)", "Independent(Categorical(a), 0)"],
]
ALL = [text for family in FAMILIES for text in family]
PROPERTIES = ["mean", "mode", "variance", "stddev", "probs", "logits"]
PROPERTIES += ["covariance_matrix", "precision_matrix", "scale_tril"]


def names(torch, dtype="float64"):
    shapes = {"a": (2, 3), "b": (3,), "m": (2, 3, 3)}
    leaves = {
        name: sample(torch, *shape, dtype=dtype, grad=True, low=0.3)
        for name, shape in shapes.items()
    }
    return {**vars(torch.distributions), **leaves, "torch": torch, "T": torch.tensor}


def or_missing(function):
    try:
        return function()
    except (NotImplementedError, AttributeError):
        return "missing"


def differentiated(torch, text, use):
    """What `use` gives for a fresh distribution, and the gradients of that."""
    torch.manual_seed(0)
    scope = names(torch)
    out = or_missing(lambda: use(eval(text, scope), scope))
    if isinstance(out, str) or not out.requires_grad:
        return out
    leaves = [scope[name] for name in "abm"]
    return out, gradients(torch, out + 0 * sum(leaf.sum() for leaf in leaves), *leaves)


@pytest.mark.parametrize("text", [*ALL, "Normal(0, 1)", "Uniform(1, 3)", "Bernoulli(0.3)"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_seeded_samples(text, dtype):
    def program(torch):
        torch.manual_seed(1)
        d = eval(text, names(torch, dtype))
        wide = d.expand((4, *d.batch_shape))
        samples = [each.sample(shape) for each in (d, wide) for shape in [(), (2,), (5, 4)]]
        return samples, [each.log_prob(each.sample()) for each in (d, wide)], torch.rand(1)

    agree(program)


@pytest.mark.parametrize("text", ALL)
def test_values_and_gradients(text):
    uses = [lambda d, _, name=name: getattr(d, name) for name in PROPERTIES]
    uses += [
        lambda d, _: d.rsample((2,)),
        lambda d, _: d.log_prob(d.sample((2,))),
        lambda d, _: d.log_prob(d.rsample()),
        lambda d, _: d.cdf(d.sample((2,))),
        lambda d, scope: d.icdf(scope["b"] / 3),
        lambda d, _: d.enumerate_support(),
        lambda d, _: d.enumerate_support(expand=False),
        lambda d, _: d.expand((2, *d.batch_shape)).variance,
    ]
    if not text.startswith("Multinomial"):
        uses += [lambda d, _: d.entropy(), lambda d, _: d.perplexity()]
    agree(lambda torch: [differentiated(torch, text, use) for use in uses])


def test_the_entropy_of_a_multinomial_is_the_sum_over_its_outcomes():
    scope = names(reftorch)
    d = eval("Multinomial(4, a)", scope)
    counts = [[i, j, 4 - i - j] for i in range(5) for j in range(5 - i)]
    logs = d.log_prob(reftorch.tensor(counts, dtype=reftorch.float64)[:, None])
    assert d.entropy().tolist() == pytest.approx((-logs * logs.exp()).sum(0).tolist(), rel=1e-12)
    agree(lambda torch: eval("Multinomial(4, a).entropy()", names(torch, "float32")))


@pytest.mark.parametrize(
    ("p", "q"), [(p, q) for family in FAMILIES for p in family for q in family], ids=str
)
def test_kl_divergence(p, q):
    agree(lambda torch: differentiated(torch, f"kl_divergence({p}, {q})", lambda out, _: out))


@pytest.mark.parametrize("text", [*ALL, "Normal(0, 1)", "Normal(T([0.5]), 1)", "Bernoulli(0.25)"])
def test_descriptions(text):
    def program(torch):
        d = eval(text, names(torch))
        fresh = repr(d)
        d.sample()
        wide = d.expand((2, *d.batch_shape))
        facts = [d.has_rsample, d.has_enumerate_support, d.support.event_dim, d.support.is_discrete]
        shapes = [d.batch_shape, d.event_shape, wide.batch_shape, or_missing(lambda: d.param_shape)]
        return (
            fresh,
            repr(d),
            repr(d.support),
            list(d.arg_constraints),
            facts,
            list(map(str, shapes)),
        )

    agree(program)


@pytest.mark.parametrize(
    "text",
    [
        "Bernoulli(T([0.0, 1.0])).logits",
        "Bernoulli(T([0.0, 1.0])).entropy()",
        "Bernoulli(T([0.0, 0.5, 1.0])).mode",
        "Categorical(T([0.0, 1.0])).logits",
        "Categorical(T([1, 3])).log_prob(T(1.0))",
        "Categorical(logits=T([-torch.inf, 0, 0])).entropy()",
        "Multinomial(2, logits=T([-torch.inf, 0, 0])).log_prob(T([[0, 1, 1], [1, 0, 0]]))",
        "Multinomial(3, T([0.0, 0.5, 0.5])).entropy()",
        "Uniform(0, 1).log_prob(T([0.0, 1.0]))",
        "Uniform(0, 1, validate_args=False).cdf(T([-1.0, 2.0]))",
        "Normal(0, -1, validate_args=False).variance",
        "Normal(0, 1, validate_args=False).log_prob(1.0)",
        "Normal(T(0.0), T(1.0).double()).sample((2,))",
        "kl_divergence(Bernoulli(T([0, 1, 0.5, 0])), Bernoulli(T([0.0, 0, 1, 1])))",
        "kl_divergence(Categorical(T([0.0, 1])), Categorical(T([[1.0, 0], [0, 1], [1, 1]])))",
    ],
)
def test_edges(text):
    agree(lambda torch: eval(text, names(torch)))


@pytest.mark.parametrize(
    "text",
    [
        "Normal(0, 0)",
        "Normal(torch.nan, 1)",
        "Normal('0', 1)",
        "Normal(0, 1).log_prob(1.0)",
        "Normal(0, 1).sample(3)",
        "Normal(b, 1).log_prob(T([0.0, 1.0]))",
        "Normal(b, 1).expand((2,))",
        "Uniform(1, 1)",
        "Uniform(0, 1).log_prob(T(2.0))",
        "Bernoulli()",
        "Bernoulli(0.5, 0.5)",
        "Bernoulli(1.5)",
        "Bernoulli(0.5).log_prob(T(0.5))",
        "Categorical(T(1.0))",
        "Categorical(T([0.0, 0.0]))",
        "Categorical(T([-1.0, 2.0]))",
        "Categorical(logits=T([torch.nan, 0]))",
        "Categorical(b).log_prob(T(3))",
        "Categorical(b).log_prob(T(0.5))",
        "Multinomial(T(2), b)",
        "Multinomial(-1, b)",
        "Multinomial(2, b).log_prob(T([1.0, 1, 1]))",
        "MultivariateNormal(b)",
        "MultivariateNormal(T(0.0), T([[1.0]]))",
        "MultivariateNormal(b, b)",
        "MultivariateNormal(T([0.0, 0]), T([[1.0, 2], [2, 1]]))",
        "MultivariateNormal(T([0.0, 0]), T([[1.0, 0.2], [0, 1]]))",
        "MultivariateNormal(b, scale_tril=m)",
        "MultivariateNormal(b, torch.eye(2)).sample()",
        "MultivariateNormal(b, b.diag()).log_prob(T([0.0]))",
        "Independent(Normal(b, 1), 2)",
        "kl_divergence(MultivariateNormal(b, b.diag()), MultivariateNormal(b[:1], b[:1, None]))",
        "kl_divergence(Normal(0, 1), Bernoulli(0.5))",
    ],
)
def test_misuse_is_refused(text):
    both_refuse(lambda torch: eval(text, names(torch)))


def test_a_parameter_first_worked_out_without_gradients_still_has_them():
    def program(torch):
        logits = sample(torch, 3, grad=True)
        d = torch.distributions.Categorical(logits=logits)
        with torch.no_grad():
            d.sample()
        return gradients(torch, d.probs, logits)

    agree(program)


@pytest.mark.parametrize("torch", [reftorch, pytorch], ids=["reftorch", "pytorch"])
def test_validation_can_be_turned_off_everywhere(torch):
    torch.distributions.Distribution.set_default_validate_args(False)
    try:
        assert math.isnan(torch.distributions.Normal(0, -1).entropy())
    finally:
        torch.distributions.Distribution.set_default_validate_args(True)


def test_a_users_own_distribution():
    def program(torch):
        D = torch.distributions

        class Shifted(D.Normal):
            pass

        class Decay(D.Distribution):
            arg_constraints = {"rate": D.constraints.positive}  # noqa: RUF012
            support = D.constraints.nonnegative

            def __init__(self, rate):
                (self.rate,) = D.utils.broadcast_all(rate)
                super().__init__(self.rate.shape)

            def rsample(self, sample_shape=()):
                return -torch.rand(self._extended_shape(sample_shape)).log() / self.rate

        D.register_kl(Decay, D.Normal)(lambda p, q: p.rate + q.loc)
        with pytest.raises(ValueError, match="rate"):
            Decay(-1.0)
        torch.manual_seed(0)
        divergences = [D.kl_divergence(p, Shifted(1, 2)) for p in (Decay(2.0), Shifted(0, 1))]
        return Decay(2.0).sample((3,)), repr(Decay(2.0)), divergences

    agree(program)


def test_copies():
    d = reftorch.distributions.Multinomial(3, reftorch.tensor([1.0, 3.0]))
    for twin in (copy.deepcopy(d), pickle.loads(pickle.dumps(d))):
        assert twin.mean.tolist() == [0.75, 2.25]
