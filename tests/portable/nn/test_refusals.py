"""What PyTorch refuses, we refuse with an exception that the same `except` clause catches."""

import pytest

import reftorch
from oracle import both_refuse

CALLS = """
nn.Module()(1)
nn.Sequential(1)
nn.Sequential()[0]
nn.ModuleDict()["a"]
nn.ReLU().train("yes")
nn.ReLU().get_submodule("training")
nn.ReLU().register_buffer("a.b", None)
nn.ReLU().register_buffer("forward", None)
nn.ReLU().register_parameter("a", ones(1))
setattr(nn.PReLU(), "weight", ones(1))
setattr(nn.Sequential(nn.ReLU()), "0", ones(1))
setattr(nn.Module.__new__(nn.Module), "early", nn.ReLU())
nn.Parameter(ints(1))
nn.PReLU().to(torch.int32)
nn.PReLU().load_state_dict([])
nn.PReLU().load_state_dict({})
nn.PReLU().load_state_dict({"weight": ones(1), "surplus": ones(1)})
nn.PReLU().load_state_dict({"weight": ones(2)}, strict=False)
nn.init.kaiming_normal_(ones(2))
nn.init.kaiming_normal_(ones(2, 2), mode="fan")
nn.init.calculate_gain("gelu")
nn.init.eye_(ones(2))
nn.Linear(3, 2)(ones(2, 2))
nn.Linear(2, 2)(ones(2, 2).half())
nn.Linear(2, 2)([1.0, 2.0])
F.linear(ones(2, 2), ones(3, 2), ones(2))
nn.Conv2d(3, 4, 1, groups=2)
nn.Conv2d(1, 1, 1, 2, "same")
nn.Conv2d(1, 1, 1, padding="full")
nn.Conv2d(1, 1, 1, padding_mode="mirror")
nn.Dropout(1.5)
F.dropout(ones(2), -0.1, training=False)
F.dropout(ints(1))
F.dropout1d(ones(2))
F.max_pool2d(ones(4, 4), 2)
F.max_pool2d(ones(1, 4, 4), 2, padding=2)
F.max_pool2d(ones(1, 4, 4), 5)
F.avg_pool1d(ones(4), 2)
F.avg_pool2d(ones(1, 4, 4), 2, divisor_override=0)
F.adaptive_max_pool2d(ones(4, 4), 2)
F.pad(ones(4), (1,))
F.pad(ones(4), (-5, 3))
F.pad(ones(4), (1, 1), "reflect")
F.pad(ones(1, 4), (4, 1), "reflect")
F.pad(ones(1, 4), (1, 1), "reflect", 2)
F.pad(ones(1, 4), (5, 1), "circular")
F.pad(ones(1, 4), (1, 1), "mirror")
F.one_hot(ints(-1))
F.one_hot(ints(2), 2)
F.one_hot(ones(1))
F.embedding(ones(1), ones(2, 2))
F.embedding(ints(-1), ones(2, 2))
F.embedding(ints(2), ones(2, 2))
F.embedding(ints(1), ones(2))
nn.Embedding(2, 2, padding_idx=2)
nn.BatchNorm1d(2)(ones(1, 2))
nn.BatchNorm1d(2)(ones(2, 3))
nn.BatchNorm1d(2, eps=0)(ones(2, 2))
nn.BatchNorm2d(2)(ones(2, 2, 2))
F.batch_norm(ones(2, 2), None, None)
nn.LayerNorm(2)(ones(2, 3))
nn.LayerNorm(2).half()(ones(2, 2))
nn.RMSNorm(2)(ones(2, 3))
nn.GroupNorm(2, 3)
F.group_norm(ones(2, 3), 2)
F.cross_entropy(ones(2, 3), ints(1, 3))
F.cross_entropy(ones(2, 3), ints(1, -1))
F.cross_entropy(ones(2, 3), ints(1))
F.cross_entropy(ones(2, 3), ones(2))
F.cross_entropy(ones(2, 3), ints([1], [1]))
F.cross_entropy(ones(2, 3), ones(2, 3).long())
F.cross_entropy(ones(2, 3), ones(2, 3), ignore_index=1)
F.cross_entropy(ones(2, 3), ints(1, 1), ones(2))
F.cross_entropy(ones(2, 3), ints(1, 1), ones(3).requires_grad_())
F.cross_entropy(ones(2, 3), ints(1, 1), label_smoothing=2.0)
F.cross_entropy(ones(2, 3), ints(1, 1), reduction="average")
F.mse_loss(ints(1), ints(1))
F.huber_loss(ones(2), ones(2), delta=0)
F.smooth_l1_loss(ones(2), ones(2), beta=-1)
F.binary_cross_entropy(ones(2) * 2, ones(2))
F.binary_cross_entropy(ones(2), ones(2, 1))
F.binary_cross_entropy(ones(2), ints(1, 1))
F.binary_cross_entropy_with_logits(ones(2), ints(1, 1))
F.gelu(ones(2), approximate="sigmoid")
F.gelu(ints(1))
F.leaky_relu(ints(1))
F.silu(ones(1).requires_grad_(), inplace=True)
F.hardtanh(ones(2), 2, 1)
F.glu(ones(3))
F.prelu(ones(2, 3), ones(2))
F.scaled_dot_product_attention(*[ones(2, 2)] * 3, ones(2, 2).long())
F.scaled_dot_product_attention(*[ones(2, 2)] * 3, ones(3, 3))
nn.MultiheadAttention(5, 2)
nn.MultiheadAttention(4, 2)(*[ones(2, 3)] * 3)
nn.MultiheadAttention(4, 2)(*[ones(2, 4)] * 3, is_causal=True)
nn.MultiheadAttention(4, 2)(*[ones(2, 4)] * 3, attn_mask=ones(3, 3))
nn.MultiheadAttention(4, 2)(*[ones(2, 4)] * 3, key_padding_mask=ones(3))
""".strip().splitlines()


@pytest.mark.parametrize("call", CALLS)
def test_refusal(call):
    code = compile(call, "<call>", "eval")

    def program(torch):
        names = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "ones": torch.ones}
        eval(code, {**names, "ints": lambda *values: torch.tensor(values)})

    both_refuse(program)


def test_a_missing_attribute_is_refused():
    both_refuse(lambda torch: torch.nn.ReLU().missing, unknown="missing")


def test_clipping_can_refuse_a_gradient_that_is_not_finite():
    def program(torch):
        x = torch.zeros(1, requires_grad=True)
        x.sqrt().backward()
        torch.nn.utils.clip_grad_norm_(x, 1.0, error_if_nonfinite=True)

    both_refuse(program)


def test_sparse_gradients_are_refused_rather_than_made_dense():
    with pytest.raises(NotImplementedError, match="sparse"):
        reftorch.nn.Embedding(2, 2, sparse=True)(reftorch.tensor([0]))


def test_average_pooling_refuses_integers_that_would_wrap_around():
    both_refuse(lambda torch: torch.nn.functional.avg_pool2d(torch.ones(1, 2, 2).byte(), 2))


def test_max_refuses_a_dimension_together_with_a_second_tensor():
    both_refuse(lambda torch: torch.max(torch.ones(2), dim=0, other=torch.ones(2)))
