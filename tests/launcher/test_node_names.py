"""The names that a result's `grad_fn` shows."""

import re

import pytest

import reftorch
from expressions import Samples, each
from oracle import agree, sample
from reftorch.dispatch.grad_fn_names import GRAD_FN_NAMES

TABLE = """
    1 - x; x - 1; 2**x; x**2; positive**y; x.pow(exponent=y); x % y; x % 2; 2 / x
    x.clamp(0, 1); x.clamp(min=0); x.clamp(y, z); x.prod(); x.prod(1); square.trace()
    x[0]; x[:2]; x[:, 1]; x[None]; x[picks]; x[mask]; x.T; x.t(); x.unsqueeze(0); x.double()
    x.view(-1); x.reshape(-1); x.T.reshape(-1); x.T.flatten(); row.exp().flatten()
    x.repeat(2, 1); x.tile(2); x.roll(1); x.tril(); x.triu(); row.diag(); square.diag()
    x.take(picks); x.masked_select(mask); x.scatter(0, index, y); x.scatter(0, index, 1.0)
    x.scatter_add(0, index, y); x.index_add(0, picks, y)
    block @ square; block @ stack; block @ row; vector @ x; x @ tall; torch.matmul(x, other=row)
    F.linear(x, square); F.linear(x, square, row); F.linear(x, row); F.linear(row, square)
    F.linear(block, square); F.linear(block, square, row); F.linear(row, square, row)
    F.linear(block.transpose(0, 1), square, row); F.bilinear(vector, row, block)
    F.embedding(picks, x); F.dropout(x); F.gelu(x); F.glu(x); F.prelu(x, row); F.normalize(x)
    F.pad(x, (1, 1)); F.pad(block, (1, 1), "reflect"); F.pad(image, (1, 1, 1, 1), "replicate")
    F.pad(block, (1, 1), "circular"); nn.Conv2d(2, 2, 2)(image)
    F.max_pool1d(block, 2); F.max_pool2d(image, 2); F.max_pool3d(image, 2)
    F.avg_pool1d(block, 2); F.avg_pool2d(image, 2); F.avg_pool3d(image, 2)
    F.adaptive_avg_pool2d(image, 1); F.adaptive_avg_pool2d(image, 3)
    F.adaptive_max_pool2d(image, 2)
    nn.BatchNorm2d(2)(image); nn.LayerNorm(4)(x); F.group_norm(image, 1); F.instance_norm(image)
    F.rms_norm(x, (4,), row); F.pairwise_distance(x, y); nn.LSTM(4, 2)(block)[0]
    F.scaled_dot_product_attention(image, image, image)
    F.scaled_dot_product_attention(image, image, image, dropout_p=0.1)
    F.scaled_dot_product_attention(block, block, block)
    F.mse_loss(x, y); F.l1_loss(x, y); F.soft_margin_loss(x, y.detach()); F.nll_loss(x, picks)
    F.binary_cross_entropy_with_logits(x, mask.float()); F.cross_entropy(x, picks)
    F.cross_entropy(x, picks, label_smoothing=0.1); F.cross_entropy(x, y.softmax(1))
    F.cross_entropy(x, y.softmax(1), reduction="sum"); F.cross_entropy(block, index[:2])
    F.cross_entropy(block, index[:2], reduction="none")
    F.cross_entropy(image, torch.zeros(1, 4, 4).long(), reduction="none")
    x.abs(); (positive + 1).acosh(); x.add(y, alpha=2); x.sub(y, alpha=2); x.div(y); x.square()
    x.remainder(y); x.round(decimals=1); x.sgn(); x.angle(); x.logaddexp(y)
    x.sigmoid().logit(); torch.complex(x, y); torch.polar(positive, y); x.dist(y)
    column.addbmm(block, stack); column.baddbmm(block, stack); x.addmm(y, square); block.bmm(stack)
    vector.addmv(x, row); x.addr(vector, row); row.dot(row); row.vdot(row); x.mv(row)
    x.sum(); x.sum(1); x.mean(); x.mean(1); x.nansum(); x.amin(1); x.max(); x.max(y); x.max(1)[0]
    x.min(); x.min(1)[0]; x.cummax(1)[0]; x.cummin(1)[0]; x.logcumsumexp(1); x.median()
    x.kthvalue(2)[0]; x.mode()[0]; x.sort()[0]; x.topk(2)[0]; column.squeeze(); column.squeeze(1)
    x.gather(0, index); x.index_select(0, picks); x.masked_scatter(mask, y)
    x.scatter_reduce(0, index, y, "sum"); x.sigmoid().bernoulli(); torch.normal(x, positive)
    x.clone().eq_(0); x.clone().ne_(0); x.clone().lt_(0); x.clone().le_(0); x.clone().gt_(0)
    x.clone().ge_(0); x.clone().fill_(1.0); x.clone().zero_(); x.clone().copy_(y)
    x.clone().uniform_(); x.clone().random_(); x.clone().exponential_()
    torch.linalg.vector_norm(x); torch.linalg.cholesky(x @ x.T); torch.linalg.solve(square, tall)
    torch.linalg.solve_triangular(square, tall, upper=True); torch.linalg.cross(vector, vector)
    F.dropout1d(block); F.dropout2d(image); F.dropout3d(image[None]); F.interpolate(image, 2)
    F.pixel_shuffle(image, 1); F.pixel_unshuffle(image, 2); F.unfold(image, 2); F.fold(square, 3, 2)
    F.conv_transpose1d(block, block.transpose(0, 1)); F.conv_transpose3d(image[None], image[None])
    F.conv_transpose2d(image, image.view(2, 1, 4, 4)); torch.normal(x, 1.0)
    torch.normal(0.0, positive)
    x.round(); x.clone().fill_(point); x.clone().random_(3); x.clone().normal_()
"""


@each(TABLE)
def test_the_name_is_pytorchs(expression):
    def program(torch):
        names = Samples(torch, "float32", grad=True)
        names.update(F=torch.nn.functional, nn=torch.nn, image=sample(torch, 1, 2, 4, 4, grad=True))
        result = eval(expression, {}, names)
        return type(result.grad_fn).__name__, re.findall("grad_fn=<.*>", repr(result))

    agree(program)


def test_every_label_is_tried():
    """PyTorch has no derivative for floor_divide. The next test tries the rest."""
    untried = {name for name in GRAD_FN_NAMES if f".{name}(" not in TABLE}
    assert untried - {"floor_divide"} == {
        "recurrent_output",
        "recurrent_state",
        "recurrent_cell",
        "masked_assignment",
        "packed_data",
        "padded_data",
    }


def test_the_names_of_results_that_are_parts_of_others():
    def program(torch):
        x, rnn = sample(torch, 3, 2, 4, grad=True), torch.nn.utils.rnn
        packed, written = rnn.pack_padded_sequence(x, [3, 2]), x.clone()
        written[x > 0] = 0
        results = (
            packed.data,
            rnn.pad_packed_sequence(packed)[0],
            written,
            torch.nn.LSTM(4, 2)(x)[0],
            *torch.nn.GRU(4, 2)(x),
            torch.nn.LSTMCell(4, 2)(x[0])[0],
            torch.nn.GRUCell(4, 2)(x[0]),
            torch.nn.RNNCell(4, 2)(x[0]),
            torch.nn.RNNCell(4, 2, nonlinearity="relu")(x[0]),
        )
        return [type(result.grad_fn).__name__ for result in results]

    agree(program)


def test_walking_the_graph():
    def program(torch):
        layer = torch.nn.Linear(3, 1)
        loss = torch.nn.MSELoss()(layer(torch.ones(2, 3)), torch.ones(2, 1))
        linear = loss.grad_fn.next_functions[0][0]
        leaf = linear.next_functions[0][0]
        shown = [loss.grad_fn, type(linear), leaf, (layer.bias * 2).grad_fn.next_functions]
        return re.sub("0x[0-9a-f]+", "", repr(shown)), leaf.variable is layer.bias, linear.name()

    agree(program)


def test_an_error_names_the_step_that_was_taken():
    x = reftorch.ones(2, 3, 4, requires_grad=True).clone()
    y = reftorch.nn.Linear(4, 1)(x)
    assert y.grad_fn.name() == "ViewBackward0"
    x.add_(1)
    with pytest.raises(RuntimeError, match="saved by: AddmmBackward0"):
        y.sum().backward()
