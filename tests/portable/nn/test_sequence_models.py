"""Recurrent layers and transformers train on every backend, with nothing left to the host."""

import pytest

from oracle import agree, gradients, sample


def test_a_batch_first_lstm_gives_each_layer_its_own_state():
    def program(torch):
        torch.manual_seed(0)
        lstm, x = torch.nn.LSTM(2, 3, 2, batch_first=True), sample(torch, 4, 5, 2, grad=True)
        out, state = lstm(x, (sample(torch, 2, 4, 3, seed=1), sample(torch, 2, 4, 3, seed=2)))
        return out, state, gradients(torch, out, x, lstm.weight_hh_l0)

    agree(program)


def test_a_gru_on_packed_sequences():
    def program(torch):
        torch.manual_seed(0)
        rnn, gru = torch.nn.utils.rnn, torch.nn.GRU(2, 3, 2, dropout=0.5, bidirectional=True)
        rows = [sample(torch, length, 2, grad=True) for length in (2, 3, 1)]
        lengths = torch.tensor([2, 3, 1])
        out, state = gru(rnn.pack_padded_sequence(rnn.pad_sequence(rows), lengths, False, False))
        padded, lengths = rnn.pad_packed_sequence(out)
        return padded, lengths, state, gradients(torch, padded, *rows, gru.weight_hh_l1_reverse)

    agree(program)


@pytest.mark.filterwarnings("ignore:.*nested.tensor")
def test_a_checkpointed_transformer():
    def program(torch):
        __import__(f"{torch.__name__}.utils.checkpoint")
        torch.manual_seed(0)
        model = torch.nn.DataParallel(torch.nn.Transformer(8, 2, 1, 1, 8, batch_first=True))
        src, tgt = sample(torch, 2, 3, 8), sample(torch, 2, 3, 8, seed=1)
        masks = {
            "tgt_mask": torch.nn.Transformer.generate_square_subsequent_mask(3),
            "src_key_padding_mask": torch.tensor([[False, False, True], [False] * 3]),
        }
        out = torch.utils.checkpoint.checkpoint(model, src, tgt, **masks, use_reentrant=False)
        grads = gradients(torch, out / 16, *model.parameters())
        with torch.no_grad():
            return out, grads, model.eval()(src, tgt, **masks)

    agree(program)


def test_a_lazy_layer_with_a_backward_hook():
    def program(torch):
        torch.manual_seed(0)
        layer, seen = torch.nn.LazyLinear(3), []
        layer.register_full_backward_hook(lambda _, *grads: seen.append(grads))
        return torch.autograd.functional.jacobian(layer, sample(torch, 2)), seen

    agree(program)
