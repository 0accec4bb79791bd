"""Whole sequence models, saved by either library, run in the other."""

import io

import pytest
import torch as pytorch

import reftorch
from oracle import assert_same, sample

MODELS = [
    (lambda nn: nn.LSTM(4, 3, 2, bidirectional=True), 1),
    (lambda nn: nn.RNN(4, 3, nonlinearity="relu", bias=False), 1),
    (lambda nn: nn.GRUCell(4, 3), 1),
    (lambda nn: nn.MultiheadAttention(4, 2, add_bias_kv=True), 3),
    (lambda nn: nn.Transformer(4, 2, 1, 1, 6, activation="gelu", batch_first=True), 2),
    (lambda nn: nn.DataParallel(nn.Linear(4, 2)), 1),
]


def double_the_inputs(module, args, kwargs):
    return tuple(2 * x for x in args), kwargs


@pytest.mark.parametrize(("writer", "reader"), [(pytorch, reftorch), (reftorch, pytorch)])
@pytest.mark.parametrize(("make", "inputs"), MODELS)
def test_a_whole_model_travels(make, inputs, writer, reader):
    model, file = make(writer.nn).double().eval(), io.BytesIO()
    model.register_forward_pre_hook(double_the_inputs, with_kwargs=True)
    writer.save(model, file)
    file.seek(0)
    models = {writer: model, reader: reader.load(file, weights_only=False)}

    def run(torch):
        return repr(models[torch]), models[torch](*[sample(torch, 3, 4, dtype="float64")] * inputs)

    assert_same(run(reftorch), run(pytorch))
