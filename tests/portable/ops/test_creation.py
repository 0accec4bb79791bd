"""Making tensors, converting them, and getting their values back out."""

import numpy as np

from expressions import check, check_refused, each
from oracle import agree


@each("""
    torch.tensor(1); torch.tensor(True); torch.tensor([1, 2.5]); torch.tensor([[True], [2]])
    torch.tensor([]); torch.tensor([[], []]); torch.tensor(range(3))
    torch.tensor((1, 2), dtype=float); torch.tensor([1.9, -1.9], dtype=torch.int32)
    torch.tensor([0, 0.5], dtype=torch.bool); torch.tensor([2**53 + 1])
    torch.tensor([nan, inf, 1e40]); torch.tensor([0.1], dtype=torch.bfloat16)
    torch.tensor(np.arange(4.0)); torch.tensor(np.ones((2, 3), np.int16).T)
    torch.tensor(np.float32(2)); torch.tensor([np.float64(1), 2.0]); torch.tensor([point, point])
    torch.tensor([picks[0], 1.5]); torch.tensor([1.0], requires_grad=True)
    torch.tensor([2**53 + 1, 1.0], dtype=torch.int64); torch.as_tensor([1, 2], dtype=torch.float32)
    torch.as_tensor(np.arange(3)); torch.as_tensor(x) is x; torch.zeros(2, 3); torch.zeros(())
    torch.ones([2], dtype=torch.bool); torch.ones(size=(0, 2))
    torch.zeros(x.shape, requires_grad=True); torch.empty(2, 3).shape == (2, 3)
    torch.ones(picks[0]); torch.zeros(2, dtype=None, device=None)
    torch.ones_like(x, requires_grad=True); torch.full((2,), 3); torch.full((2,), True)
    torch.full((), 0.1, dtype=torch.float16); torch.full((2,), point)
    torch.full((2,), -0.0).reciprocal(); torch.full_like(index, 2.7); torch.zeros_like(mask)
    torch.ones_like(x, dtype=torch.int8); index.new_ones(2); x.new_zeros((1, 2))
    index.new_full((2,), 7); x.new_tensor([1, 2]); index.new_zeros(2, dtype=torch.float32)
    index.new([1]); torch.arange(4); torch.arange(2.5); torch.arange(5, 0, -2)
    torch.arange(0, 1, 0.1); torch.arange(0); torch.arange(end=3); torch.arange(start=1, end=3)
    torch.arange(picks[0]); torch.arange(3, dtype=torch.float16)
    torch.arange(0.5, 3.7, dtype=torch.int64); torch.arange(0, 5.5, 1.5, dtype=torch.int32)
    torch.arange(0, 6, step=2); torch.linspace(-1, 1, 7); torch.linspace(3, 9, 1)
    torch.linspace(0, 1, 0); torch.linspace(0, 10, 4, dtype=torch.int64); torch.logspace(-1, 2, 4)
    torch.logspace(0, 3, 4, base=2); torch.eye(3); torch.eye(2, 4, dtype=torch.int64); torch.eye(0)
    torch.Tensor([1, 2]); torch.Tensor(); torch.Tensor(2, 3).shape == (2, 3)
    torch.LongTensor([[1, 2]]); torch.FloatTensor(np.arange(3)); torch.BoolTensor([1, 0])
    torch.DoubleTensor(0, 2)
""")
def test_creation(expression):
    check(expression, order=0)


@each("""
    x.long(); x.bool(); odd.bool(); (index - 1).byte(); (index * 100).char(); mask.float(); x.int()
    x.to(index); x.type_as(mask); x.to(dtype=torch.int16, copy=True); x.to("cpu", torch.float64)
    x.float() is x; x.to(copy=True) is x; x.contiguous() is x; x.t().is_contiguous()
    torch.tensor([65519.0, 65520.0, -1e5, 2049.0, 1e-8]).half().float(); x.half().float()
    x.bfloat16().float(); odd.half(); odd.bfloat16(); x.cpu().type(); mask.cpu().type()
    x.type(torch.int64); x.type(torch.LongTensor); x.type("torch.IntTensor")
    index.type(torch.Tensor); isinstance(x.cpu(), torch.FloatTensor)
    isinstance(index, torch.FloatTensor); x.tolist(); index.tolist(); mask.tolist(); empty.tolist()
    point.item(); mask[0, :1].item(); int(point); float(picks[0]); bool(point); [4, 5, 6][picks[0]]
    np.asarray(index).tolist(); x.numel(); x.nelement(); index.element_size(); x.is_floating_point()
    torch.is_tensor(1); torch.result_type(index, 1.0); torch.result_type(x, point.double())
""")
def test_conversion(expression):
    check(expression, order=0)


@each("x.clone(); x.double(); x.t().contiguous(); x.cpu(); x.type(torch.float64); x.detach() * y")
def test_copies_pass_gradients_on(expression):
    check(expression)


@each("""
    x.t().clone(); x.t().long(); torch.zeros_like(x.t()); x[:, ::2].clone()
    row.expand(2, 4).clone(); x.t().long(memory_format=torch.contiguous_format)
    block[None].to(memory_format=torch.channels_last)
    torch.ones_like(x.t(), memory_format=torch.contiguous_format)
""")
def test_strides(expression):
    check(expression, order=0, strides=True)


def test_memory_is_shared_with_numpy_only_where_pytorch_shares_it():
    def run(torch):
        array = np.arange(6.0).reshape(2, 3)
        shared, copied = torch.from_numpy(array.T), torch.tensor(array, device="cpu")
        also_shared = torch.as_tensor(array, device="cpu")
        shared[0].add_(10)
        array[1, 2] = -1
        copied.numpy()[0] = 7
        return array.tolist(), shared, shared.stride(), also_shared, copied

    agree(run)


@each("""
    torch.tensor([[1], [2, 3]]); torch.tensor("text"); torch.tensor(None); torch.tensor({1: 2})
    torch.tensor([row, row]); torch.tensor([2**70]); torch.tensor([300], dtype=torch.uint8)
    torch.tensor([1], requires_grad=True); torch.tensor([1], dtype="float32")
    torch.tensor(np.array(["a"])); torch.from_numpy([1]); torch.from_numpy(np.arange(3)[::-1])
    torch.Tensor(1.5); x.type("text"); torch.zeros(); torch.zeros(-1); torch.zeros(2.0)
    torch.zeros_like([1]); torch.full((2,), 300, dtype=torch.int8)
    torch.full(2, 1); torch.full((2,), "a"); torch.eye(-1); torch.arange(0, 3, 0)
    torch.arange(3, 0); torch.arange(inf); torch.arange(2, dtype=torch.bool); torch.arange()
    torch.linspace(0, 1, -1); torch.linspace(0, 1, 2.5); torch.linspace(0, 1); x.item(); bool(x)
    bool(empty); int(x); float(x); range(point); int(odd[0, 0]); x.to("nowhere")
    x.requires_grad_().numpy(); x.bfloat16().numpy()
    x.contiguous(memory_format=torch.channels_last)
""")
def test_refusals(expression):
    check_refused(expression)


def test_an_unknown_keyword_is_refused():
    check_refused("torch.zeros(2, colour=1)", unknown="colour")
