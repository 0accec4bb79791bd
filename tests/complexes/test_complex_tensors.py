"""Complex tensors against PyTorch, where its own operator samples don't reach."""

import copy
import itertools
import pickle
import warnings

import numpy as np
import pytest
import torch as pytorch

import reftorch
from oracle import agree, both_refuse, gradients, sample


def running(code):
    """A program that returns the value of `code`'s last statement."""

    def program(torch):
        torch.manual_seed(0)
        scope = {"torch": torch, "F": torch.nn.functional, "np": np}
        scope["z"] = sample(torch, 2, 3, dtype="complex64")
        scope["x"] = sample(torch, 2, 3, seed=1)
        *steps, last = code.split("; ")
        exec("\n".join(steps), scope)
        return eval(last, scope)

    return program


@pytest.mark.parametrize(
    "code",
    [
        "torch.tensor([1, 2.5, 3j]), torch.tensor(1j), torch.tensor([np.complex128(1j)])",
        "torch.tensor([1, 2], dtype=complex), torch.as_tensor(np.ones(2, np.complex64))",
        "torch.full((2,), 1 + 2j), torch.zeros(2, dtype=torch.cdouble), torch.ones_like(z)",
        "torch.eye(2, dtype=torch.cfloat), torch.linspace(0, 1j, 3), torch.logspace(0, 1j, 3)",
        "torch.randn(3, dtype=torch.cfloat), torch.randn(9, dtype=torch.cdouble), torch.randn(1)",
        "torch.rand(3, dtype=torch.cfloat), torch.randn_like(z.T), torch.normal(z, 2.0)",
        "z.normal_(5, 2), z.T.clone().uniform_(2, 3)",
        "z + 1j, 1j - z, 2j * x, x / 2j, 2j / z, 2j**x, x**2j, z**2, z**-1, x ** (2 + 0j)",
        "z * np.complex128(2j), x.long() * 1j, (x > 0) + 1j, x.double() * 1j, z.add(z, alpha=2j)",
        "x.cfloat(), x.cdouble(), x.long().cfloat(), z.cdouble(), z.bool(), z.type_as(z.cdouble())",
        "z.type(), z.element_size(), z.is_complex(), z.is_floating_point(), z.dtype.is_signed",
        "z[0, 0].item(), complex(z[0, 0]), complex(x[0, 0]), float(x[0, 0].cfloat()), z.tolist()",
        "torch.finfo(torch.cfloat).eps, torch.cdouble.to_real(), torch.float32.to_complex()",
        "z.isclose(z + 1e-7), z.isclose(z.conj()), z.allclose(z.conj()), z.equal(z.conj())",
        "z[0] = complex(np.nan, np.inf); z.nan_to_num(), z.isreal(), z.isfinite()",
        "z.real = 5; z.imag = x; z",
        "torch.view_as_real(z)[0].zero_(); z, z._version",
        "z.real.numpy()[0] = 7; z",
        "w = torch.view_as_complex(x[:, :2].contiguous()); w.imag.add_(1); w, w.imag.stride()",
        "z.imag.stride(), z.imag.storage_offset(), z.imag.data_ptr() - z.data_ptr()",
        "torch.view_as_complex(torch.view_as_real(z)).mul_(1j); z",
        "z.H, z.mH, x.H, z[None].adjoint(), z[0, 0].conj(), x.real is x, x.conj() is x",
        "x.angle(), x.sgn(), (z * 0).sgn(), (z * 0).angle(), z.T.abs().stride()",
        "torch.einsum('ij,kj->ik', z, z.conj()), z[0].vdot(z[1]), z.norm(), z.var(), z.mean(0)",
        "layer = torch.nn.Linear(3, 2, dtype=torch.cfloat); layer(z)",
        "torch.zeros(2, 3, dtype=torch.cfloat).copy_(x), z.clone().fill_(2j), z.mul_(x)",
    ],
)
def test_values(code):
    agree(running(code))


@pytest.mark.parametrize(
    "code",
    [
        "z < z",
        "z // 2",
        "z % 2",
        "z.sign()",
        "z.floor()",
        "z.clamp(0, 1)",
        "x.clamp(max=1j)",
        "z.max()",
        "z.sort()",
        "z.relu()",
        "z.softmax(0)",
        "~z",
        "x.imag",
        "x.mul_(1j)",
        "x.fill_(1j)",
        "x.add(x, alpha=1j)",
        "x.addcmul(x, x, value=1j)",
        "x.addmm(x[:, :2], x, alpha=1j)",
        "F.threshold(x, 0, 1j)",
        "x.normal_(1j)",
        "x[0] = 1j; x",
        "x[z]",
        "x @ z.T",
        "float(z[0, 0])",
        "int(z[0, 0])",
        "range(z[0, 0])",
        "torch.tensor([1j], dtype=torch.float32)",
        "torch.full((2,), 1e39j)",
        "torch.arange(3, dtype=torch.cfloat)",
        "torch.linspace(0, 1j, 3, dtype=torch.float32)",
        "torch.randint(3, (2,), dtype=torch.cfloat)",
        "torch.complex(x, x.double())",
        "torch.polar(x.long(), x.long())",
        "torch.view_as_real(x)",
        "torch.view_as_complex(x)",
        "torch.view_as_complex(x.T)",
        "torch.view_as_complex(x[:, :2])",
        "torch.view_as_complex(x[0, 1:])",
        "z[None].H",
        "z[0].mH",
        "torch.set_default_dtype(torch.cfloat)",
        "z.requires_grad_().sum().backward()",
        "(z.requires_grad_() * 2).backward(x)",
        "z.requires_grad_().real.zero_()",
        "y = z.requires_grad_().exp(); y.imag.zero_(); y.backward(z)",
    ],
)
def test_refusals(code):
    both_refuse(running(code))


def test_promotion():
    names = ["bool", "int64", "bfloat16", "float32", "float64", "complex64", "complex128"]

    def program(torch):
        kinds = [getattr(torch, name) for name in names]
        operands = [torch.ones(shape, dtype=dtype) for dtype in kinds for shape in [(), (1,)]]
        return (
            [torch.result_type(a, b) for a in operands for b in [*operands, 1, 1.0, 1j]],
            [torch.promote_types(*pair) for pair in itertools.product(kinds, repeat=2)],
            [torch.can_cast(*pair) for pair in itertools.product(kinds, repeat=2)],
        )

    agree(program)


def test_a_complex_number_follows_the_default_dtype():
    def program(torch):
        torch.set_default_dtype(torch.float64)
        try:
            return torch.tensor(1j), torch.arange(2) * 1j
        finally:
            torch.set_default_dtype(torch.float32)

    agree(program)


@pytest.mark.parametrize("code", ["z.float()", "z.to(torch.int64)", "x.copy_(z)"])
def test_dropping_the_imaginary_part_warns_at_the_users_line(code):
    with pytest.warns(UserWarning, match="discards the imaginary part") as warned:
        running(code)(reftorch)
    assert [warning.filename for warning in warned] == ["<string>"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        agree(running(code))


def test_copies_and_pickles():
    def program(torch):
        z = sample(torch, 2, 3, dtype="complex128")
        return [pickle.loads(pickle.dumps(x)) for x in (z, z.imag)], copy.deepcopy([z, z.real])

    agree(program)


# With z and w complex, and x real.
FUNCTIONS = {
    "product": lambda torch, z, w, x: z * w / (x + 3j),
    "power": lambda torch, z, w, x: z**w + 2j**x,
    "conjugate": lambda torch, z, w, x: z.conj() * w.mH.mT,
    "modulus": lambda torch, z, w, x: (z * w).abs() * z.angle(),
    "direction": lambda torch, z, w, x: z.sgn() * x,
    "polar": lambda torch, z, w, x: torch.polar(x.exp(), z.real) + torch.complex(w.imag, x),
    "matmul": lambda torch, z, w, x: (z @ w.mH).exp().sum(0),
    "spread": lambda torch, z, w, x: z.std(0) * w.var(1) + z.logsumexp(0) + w.prod(1),
    "inverses": lambda torch, z, w, x: z.acosh() + z.asin() + w.atanh() + w.sqrt() + z.sinc(),
    "casts": lambda torch, z, w, x: x.cdouble() * torch.cat([z[:1], x[1:]]),
    "write to a part": lambda torch, z, w, x: (y := z * w, y.imag.mul_(x))[0] ** 2,
    "part of a write": lambda torch, z, w, x: ((y := z * 1).real, y.mul_(w))[0] ** 2,
}


def operands(torch):
    z, w = (sample(torch, 2, 2, dtype="complex128", grad=True, seed=seed) for seed in (0, 1))
    return z, w, sample(torch, 2, 2, dtype="float64", grad=True, seed=2)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_first_and_second_derivatives(name):
    def program(torch):
        inputs = operands(torch)
        out = FUNCTIONS[name](torch, *inputs) + sum((x * x).sum() for x in inputs)
        first = gradients(torch, out, *inputs, create_graph=True)
        return first, gradients(torch, sum(first), *inputs)

    agree(program)


def test_gradients_at_zero():
    def program(torch):
        z = torch.zeros(2, dtype=torch.cfloat, requires_grad=True)
        return [gradients(torch, out, z) for out in (z.abs(), z.sgn(), z.angle(), z.std(), z**0)]

    agree(program)


# PyTorch has no gradients of these to compare with.
@pytest.mark.parametrize(
    "code",
    [
        "torch.where(x > 0, z, x)",
        "z.masked_fill(x > 0, x[0, 0]) + z.index_fill(0, rows[:1], x[0, 1])",
        "z.logaddexp(x) + z.ldexp(x) + z.dist(x)",
        "z.nan_to_num()",
        "F.embedding(rows, z)",
        "F.bilinear(z, w, torch.stack([z, w]))",
        "z.scatter_reduce(0, rows.expand(2, 2), w, 'prod')",
        "z.scatter_reduce(0, rows.expand(2, 2), w, 'mean')",
        "(z * 1).acosh_() + (w * 1).asinh_() + (z * w).abs_()",
    ],
)
def test_gradients_by_finite_differences(code):
    scope = {"torch": reftorch, "F": reftorch.nn.functional, "rows": reftorch.tensor([1, 1])}
    assert reftorch.autograd.gradcheck(eval(f"lambda z, w, x: {code}", scope), operands(reftorch))


@pytest.mark.parametrize("torch", [reftorch, pytorch], ids=["reftorch", "pytorch"])
@pytest.mark.parametrize("conjugates", [True, False])
def test_a_custom_function_must_conjugate_for_itself(torch, conjugates):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, z):
            ctx.save_for_backward(z)
            return z * z

        @staticmethod
        def backward(ctx, grad):
            (z,) = ctx.saved_tensors
            return grad * 2 * (z.conj() if conjugates else z)

    z = operands(torch)[0]
    assert torch.autograd.gradcheck(Square.apply, z, raise_exception=False) == conjugates
    assert torch.autograd.gradgradcheck(Square.apply, z)


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop"])
def test_optimizers_descend_as_pytorchs_do(name):
    def program(torch):
        z = sample(torch, 3, dtype="complex128", grad=True)
        optimizer = getattr(torch.optim, name)([z], lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (z * z - 1j).abs().sum().backward()
            torch.nn.utils.clip_grad_norm_([z], 2.0)
            optimizer.step()
        return z

    agree(program)
