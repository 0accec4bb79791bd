import math

import pytest

from oracle import agree, gradients, sample

REDUCTIONS = ["none", "mean", "sum"]

# Inputs and targets lie between 0 and 1. A tuple among the options is the shape of a tensor.
ELEMENTWISE = [
    ("mse_loss", {}),
    ("mse_loss", {"weight": (3, 4)}),
    ("l1_loss", {}),
    ("l1_loss", {"weight": (3, 4)}),
    ("smooth_l1_loss", {"beta": 0.3}),
    ("smooth_l1_loss", {"beta": 0.0}),
    ("huber_loss", {"delta": 0.3}),
    ("huber_loss", {"weight": (3, 4)}),
    ("binary_cross_entropy", {}),
    ("binary_cross_entropy", {"weight": (4,)}),
    ("binary_cross_entropy_with_logits", {}),
    ("binary_cross_entropy_with_logits", {"weight": (3, 1), "pos_weight": (4,)}),
    ("kl_div", {}),
    ("kl_div", {"log_target": True}),
    ("cross_entropy", {}),
    ("cross_entropy", {"weight": (4,), "label_smoothing": 0.2}),
]


def loss(torch, name, x, target, options, reduction):
    options = {
        key: sample(torch, *value, low=0.5) if isinstance(value, tuple) else value
        for key, value in options.items()
    }
    return getattr(torch.nn.functional, name)(x, target, **options, reduction=reduction)


def second_derivative(torch, out, x):
    """The sine makes the first gradient depend on the loss, and keeps it near 1."""
    (first,) = gradients(torch, (out / 4).sin(), x, create_graph=True)
    return gradients(torch, first, x)


@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(("name", "options"), ELEMENTWISE)
def test_target_in_the_shape_of_the_input(name, options, reduction):
    def program(torch):
        x, y = (sample(torch, 3, 4, grad=True, seed=i, low=0.1, high=0.9) for i in range(2))
        out, again = (loss(torch, name, x, y, options, reduction) for _ in range(2))
        return out, gradients(torch, out, x, y), second_derivative(torch, again, x)

    agree(program)


LABELLED = [
    ((4, 3), [2, 0, 1, 2], {}),
    ((4, 3), [1, -100, 0, 1], {"weight": (3,)}),
    ((4, 3), [2, 0, 1, 2], {"ignore_index": 2}),
    ((2, 3, 2), [[2, 0], [-100, 1]], {"weight": (3,)}),
    ((3,), 1, {}),
]


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(("shape", "labels", "options"), LABELLED)
@pytest.mark.parametrize(
    ("name", "extra"),
    [("nll_loss", {}), ("cross_entropy", {}), ("cross_entropy", {"label_smoothing": 0.3})],
)
def test_target_of_classes(name, extra, shape, labels, options, reduction):
    def program(torch):
        x, target = sample(torch, *shape, grad=True), torch.tensor(labels)
        out, again = (loss(torch, name, x, target, options | extra, reduction) for _ in range(2))
        return out, gradients(torch, out, x), second_derivative(torch, again, x)

    agree(program)


def test_with_every_sample_ignored_the_mean_is_nan_and_the_gradient_zero():
    def program(torch):
        x = sample(torch, 2, 3, grad=True)
        out = torch.nn.functional.cross_entropy(x, torch.tensor([-100, -100]))
        return out, gradients(torch, out, x)

    agree(program)


def test_impossible_classes_matter_only_as_targets():
    def program(torch):
        x = torch.tensor([[1.0, -math.inf, 0.0], [0.0, -math.inf, 2.0]], requires_grad=True)
        out = torch.nn.functional.cross_entropy(x, torch.tensor([2, 1]), ignore_index=1)
        return out, gradients(torch, out, x)

    agree(program)


def test_logits_may_be_overwritten_before_backward():
    def program(torch):
        x = sample(torch, 2, 3, grad=True)
        logits = x.clone()
        out = torch.nn.functional.cross_entropy(logits, torch.tensor([2, 1]))
        logits.zero_()
        return gradients(torch, out, x)

    agree(program)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("binary_cross_entropy_with_logits", [-200.0, 0.0, 200.0]),
        ("binary_cross_entropy", [0.0, 1.0]),
    ],
)
def test_certain_answers_cost_a_finite_amount(name, values):
    def program(torch):
        x = torch.tensor([values, values], requires_grad=True)
        target = torch.tensor([[0.0], [1.0]]).expand_as(x)
        out = getattr(torch.nn.functional, name)(x, target, reduction="none")
        return out, gradients(torch, out, x)

    agree(program)


def test_kl_div_with_zero_probabilities():
    def program(torch):
        x, target = sample(torch, 2, 2, grad=True), torch.tensor([[0.0, 1.0], [0.3, 0.7]])
        out = torch.nn.KLDivLoss(reduction="batchmean")(x, target)
        return out, gradients(torch, out, x)

    agree(program)


def test_broadcasting_and_the_old_arguments_work_with_a_warning():
    def program(torch):
        x, y = sample(torch, 3, 1, grad=True), sample(torch, 3)
        with pytest.warns(UserWarning, match="broadcast"):
            out = torch.nn.functional.mse_loss(x, y)
        with pytest.warns(UserWarning, match="size_average"):
            layers = torch.nn.L1Loss(size_average=False), torch.nn.MSELoss(reduce=False)
        return out, gradients(torch, out, x), [layer.reduction for layer in layers]

    agree(program)


@pytest.mark.parametrize(
    "make",
    [
        lambda nn, w: nn.L1Loss(reduction="sum"),
        lambda nn, w: nn.MSELoss(),
        lambda nn, w: nn.SmoothL1Loss(beta=0.2),
        lambda nn, w: nn.HuberLoss("none", 0.2),
        lambda nn, w: nn.KLDivLoss(reduction="sum", log_target=True),
        lambda nn, w: nn.BCELoss(w),
        lambda nn, w: nn.BCEWithLogitsLoss(w, pos_weight=w + 1),
        lambda nn, w: nn.NLLLoss(w, ignore_index=0),
        lambda nn, w: nn.CrossEntropyLoss(w, ignore_index=0, label_smoothing=0.1),
    ],
)
def test_loss_modules(make):
    def program(torch):
        layer = make(torch.nn, sample(torch, 4, low=0.5))
        x, target = (sample(torch, 3, 4, seed=i, low=0.1, high=0.9) for i in range(2))
        if hasattr(layer, "ignore_index"):
            target = torch.tensor([3, 0, 1])
        return layer(x, target), repr(layer), layer.state_dict()

    agree(program)


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("shape", [(30, 300), (3, 100, 5, 6)])
def test_labels_among_many_scores(shape, reduction):
    def program(torch):
        x, weight = sample(torch, *shape, grad=True), sample(torch, shape[1], low=0.5)
        labels = sample(torch, shape[0], *shape[2:], low=0, high=shape[1]).long()
        labels[1] = -100
        out = torch.nn.functional.nll_loss(x, labels, weight, reduction=reduction)
        return out, gradients(torch, out, x)

    agree(program)
