"""What PyTorch's samples leave out: matrices without an inverse, equal eigenvalues, strides."""

import math

import pytest
import torch as pytorch

import reftorch
from oracle import agree, both_refuse, gradients, sample
from reftorch.autograd import gradcheck, gradgradcheck

SINGULAR = [[1.0, 2.0], [2.0, 4.0]]


def positive(torch, *batch, dtype="float64"):
    root = sample(torch, *batch, 3, 3, dtype=dtype)
    return root @ root.mH + torch.eye(3)


@pytest.mark.parametrize("torch", [reftorch, pytorch], ids=["reftorch", "pytorch"])
@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda linalg, A: linalg.inv(A), "singular"),
        (lambda linalg, A: linalg.solve(A, A[0]), "singular"),
        (lambda linalg, A: linalg.cholesky(-A), "not positive-definite"),
        (lambda linalg, A: linalg.svd(A * math.nan), "NaN|non-finite"),
    ],
)
def test_a_matrix_without_an_answer_raises(torch, call, phrase):
    with pytest.raises(torch.linalg.LinAlgError, match=phrase):
        call(torch.linalg, torch.tensor(SINGULAR))
    assert issubclass(torch.linalg.LinAlgError, RuntimeError)


def test_the_gradient_of_a_singular_determinant_is_the_cofactors():
    A = reftorch.tensor([SINGULAR, [[1.0, 2.0], [3.0, 4.0]]], requires_grad=True)
    A.det().sum().backward()
    assert A.grad.flatten().tolist() == pytest.approx([4, -2, -2, 1, 4, -3, -2, 1], abs=1e-5)


@pytest.mark.parametrize("name", ["eigvalsh", "svdvals"])
def test_equal_values_have_a_gradient(name):
    A = reftorch.eye(3, requires_grad=True)
    getattr(reftorch.linalg, name)(A).sum().backward()
    assert A.grad.tolist() == reftorch.eye(3).tolist()


def test_a_zero_on_the_diagonal_of_a_triangle_gives_infinity():
    agree(
        lambda torch: torch.linalg.solve_triangular(
            torch.tensor([[2.0, 9.0], [1.0, 0.0]]), torch.ones(2, 1), upper=False
        )
    )


def test_rank_and_least_squares_of_a_singular_matrix():
    def program(torch):
        A, b = torch.tensor(SINGULAR), torch.tensor([1.0, 0.0])
        return torch.linalg.matrix_rank(A), torch.linalg.lstsq(A, b, driver="gelsd")[:3]

    agree(program)


def test_results_lie_in_memory_as_pytorchs_do():
    def program(torch):
        A, linalg = positive(torch, 2), torch.linalg
        return linalg.inv(A), linalg.cholesky(A), linalg.solve(A, A + 1), tuple(linalg.qr(A))

    agree(program, strides=True)


def test_a_vector_has_no_inverse_and_half_precision_is_refused():
    both_refuse(lambda torch: torch.inverse(torch.ones(3)))
    both_refuse(lambda torch: torch.linalg.inv(torch.eye(2).half()))
    both_refuse(lambda torch: gradients(torch, torch.linalg.qr(x := _tall(torch), "r").R, x))


def _tall(torch):
    return sample(torch, 3, 2, grad=True)


FUNCTIONS = {
    "inv": lambda linalg, A: linalg.inv(A[:2]),
    "slogdet": lambda linalg, A: linalg.slogdet(A[:2]),
    "cholesky": lambda linalg, A: linalg.cholesky(A.mH @ A, upper=True),
    "eigh": lambda linalg, A: linalg.eigh(A.mH @ A).eigenvectors.abs(),
    "wide qr": lambda linalg, A: linalg.qr(A.mT),
    "svd": lambda linalg, A: (parts := linalg.svd(A, False)).U * parts.S.log() @ parts.Vh,
    "pinv": lambda linalg, A: linalg.pinv(A),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_first_and_second_derivatives(name, dtype):
    A = sample(reftorch, 3, 2, dtype=dtype, grad=True)
    for check in (gradcheck, gradgradcheck):
        assert check(lambda A: FUNCTIONS[name](reftorch.linalg, A), (A,))


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 2, 3)])
def test_orthogonal_initialisation(shape):
    def program(torch):
        torch.manual_seed(0)
        return torch.nn.init.orthogonal_(torch.empty(shape, dtype=torch.float64), gain=2)

    agree(program)


def test_multi_dot_takes_the_cheap_order():
    column, row = reftorch.ones(10**6, 1), reftorch.ones(1, 10**6)
    # From the left, this would need a matrix of 4 TB.
    assert reftorch.linalg.multi_dot([column, row, column])[0].item() == 10**6
