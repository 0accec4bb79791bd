"""Normalisation, attention, losses, and the optimizers' steps."""

from reftorch.base.dtypes import FLOATS
from reftorch_conformance.case import Call, Data, call
from reftorch_conformance.draws import Draw
from reftorch_conformance.samples.table import constant, declare, distinct
from reftorch_conformance.tolerances import COMPOUND


def _maybe(d: Draw, x: Data) -> Data | None:
    return d.pick(x, x, None)


def _reduction(d: Draw) -> str:
    return d.pick("mean", "sum", "none")


def layer_norm(d: Draw) -> Call:
    weight, bias = d.tensor([d.size]), d.tensor([d.size])
    return call(d.tensor([d.small(), d.size]), [d.size], _maybe(d, weight), _maybe(d, bias))


def rms_norm(d: Draw) -> Call:
    return call(*layer_norm(d).args[:3], eps=2.0**-16)


def group_norm(d: Draw) -> Call:
    return call(d.tensor([2, 6, d.size + 1]), d.small(), d.tensor([6]), d.tensor([6]))


def batch_norm(d: Draw, training: bool) -> Call:
    x = d.tensor(d.pick([d.size + 2, 3], [2, 3, d.size + 1]))
    running = [constant(distinct(d.tensor([3], palette="unit"))) for _ in range(2)]
    return call(x, *running, d.tensor([3]), d.tensor([3]), training)


def attention(d: Draw) -> Call:
    length, width = d.upto(65) + 1, d.pick(4, 9)
    # Scores are exponentiated, so the queries and keys keep to a size that leaves digits.
    palette = "ordinary" if d.plan.palette == "wide" else ""
    query, key = (d.tensor([2, 2, length, width], palette=palette) for _ in range(2))
    options = d.pick({}, {"is_causal": True}, {"attn_mask": d.mask([length, length])})
    return call(query, key, d.tensor(key.shape), **options)  # type: ignore[arg-type]


def classes(d: Draw) -> Call:
    count, batch = d.pick((d.size + 1, d.small()), (3, d.size + 1))
    weight = d.pick(None, constant(d.tensor([count], palette="unit")))
    x, target = d.tensor([batch, count]), d.index([batch], count)
    return call(x, target, weight, ignore_index=d.pick(-100, 1), reduction=_reduction(d))


def smoothed(d: Draw) -> Call:
    x = d.tensor([d.small(), d.size + 1])
    target = d.pick(d.index(x.shape[:1], x.shape[1]), d.tensor(x.shape, palette="unit"))
    return call(x, target, label_smoothing=0.25)


def probabilities(d: Draw, palette: str = "") -> Call:
    x = d.tensor(palette=palette)
    return call(x, d.tensor(x.shape, palette="unit"), reduction=_reduction(d))


declare("F.layer_norm", COMPOUND, layer_norm)
declare("F.rms_norm", COMPOUND, rms_norm)
declare("F.group_norm", COMPOUND, group_norm)
declare("F.batch_norm", COMPOUND, lambda d: batch_norm(d, True), lambda d: batch_norm(d, False))
declare("F.scaled_dot_product_attention", COMPOUND, attention)
declare("F.glu", COMPOUND, lambda d: call(d.tensor([d.small(), 2 * d.size])))
declare("F.nll_loss", COMPOUND, classes)
declare("F.cross_entropy", COMPOUND, classes, smoothed)
declare("F.binary_cross_entropy", COMPOUND, lambda d: probabilities(d, "unit"))
declare("F.binary_cross_entropy_with_logits F.kl_div", COMPOUND, probabilities)

_STEPS = """optimizer = torch.optim.%s([a], lr=0.125, weight_decay=0.25, %s)
for a.grad in (b, c):
    optimizer.step()
result = a"""


def parameter_and_gradients(d: Draw) -> Call:
    x = distinct(d.tensor())
    return call(x, d.tensor(x.shape), d.tensor(x.shape))


for _name, _options in [("SGD", "momentum=0.5"), ("Adam", "eps=0.01"), ("AdamW", "eps=0.01")]:
    _code = _STEPS % (_name, _options)
    declare(f"optim.{_name}", COMPOUND, parameter_and_gradients, code=_code, order=0, only=FLOATS)
