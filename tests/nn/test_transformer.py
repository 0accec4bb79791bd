"""Transformers and the attention inside them, against PyTorch's."""

import pytest

import reftorch
from oracle import agree, both_refuse, gradients, sample

pytestmark = pytest.mark.filterwarnings("ignore:.*(nested.tensor|mismatched)")

PADDING = [[False, False, False, True, True], [False, False, False, False, True]]


def sequence(torch, length, batch_first, dtype="float64", batch=(2,)):
    shape = (*batch, length, 4) if batch_first else (length, *batch, 4)
    return sample(torch, *shape, dtype=dtype, grad=True)


def all_masks(torch):
    future = torch.nn.Transformer.generate_square_subsequent_mask(3, dtype=torch.float64)
    return {
        "src_mask": sample(torch, 4, 5, 5, dtype="float64"),
        "tgt_mask": future,
        "memory_mask": torch.ones(3, 5, dtype=torch.bool).triu(2),
        "src_key_padding_mask": torch.tensor(PADDING),
        "memory_key_padding_mask": torch.tensor(PADDING),
    }


@pytest.mark.parametrize("form", ["plain", "masked", "unbatched"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_first": True, "activation": "gelu", "dropout": 0.3},
        {"norm_first": True, "bias": False, "layer_norm_eps": 0.1},
        {"norm_first": True, "batch_first": True},
    ],
)
def test_transformer(options, form):
    def program(torch):
        torch.manual_seed(0)
        model = torch.nn.Transformer(4, 2, 2, 2, 6, **options, dtype=torch.float64)
        batch = () if form == "unbatched" else (2,)
        src, tgt = (sequence(torch, n, model.batch_first, batch=batch) for n in (5, 3))
        masks = all_masks(torch) if form == "masked" else {}
        out = model(src, tgt, **masks)
        grads = gradients(torch, out, src, tgt, *model.parameters())
        with torch.no_grad():
            masks.pop("src_mask", None)
            predicted = model.eval()(src, tgt, **masks)
        return repr(model), model.state_dict(), out, out.stride(), grads, predicted, torch.rand(1)

    agree(program)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_layers_in_other_dtypes(dtype):
    def program(torch):
        torch.manual_seed(0)
        settings = {"activation": torch.nn.Tanh(), "dropout": 0.0, "dtype": getattr(torch, dtype)}
        encoder = torch.nn.TransformerEncoderLayer(4, 2, 6, **settings)
        decoder = torch.nn.TransformerDecoderLayer(4, 2, 6, **settings)
        x = sequence(torch, 3, False, dtype)
        future = torch.nn.Transformer.generate_square_subsequent_mask(3)
        return repr(encoder), encoder(x, future), decoder(x, x, future, tgt_is_causal=True)

    agree(program)


@pytest.mark.parametrize(
    ("layer_options", "options", "padding"),
    [
        ({}, {}, PADDING),
        ({"activation": "gelu"}, {}, [[True] * 5, PADDING[1]]),
        ({}, {}, [row[::-1] for row in PADDING]),
        ({}, {"mask_check": False}, [row[::-1] for row in PADDING]),
        ({}, {"enable_nested_tensor": False}, PADDING),
        ({"norm_first": True}, {}, PADDING),
        ({"bias": False}, {}, PADDING),
        ({"nhead": 1}, {}, PADDING),
        ({"activation": lambda x: x * x}, {}, PADDING),
    ],
)
def test_what_an_encoder_returns_for_padding(layer_options, options, padding):
    def program(torch):
        torch.manual_seed(0)
        layer = torch.nn.TransformerEncoderLayer(
            4, **{"nhead": 2, **layer_options}, dim_feedforward=6, batch_first=True
        )
        encoder = torch.nn.TransformerEncoder(layer, 2, **options).double().eval()
        x, mask = sequence(torch, 5, True).detach(), torch.tensor(padding)
        recorded = encoder(x, src_key_padding_mask=mask)
        return recorded, encoder.requires_grad_(False)(x, src_key_padding_mask=mask)

    agree(program)


def test_a_users_layer_is_told_whether_its_mask_is_causal():
    def program(torch):
        told = []

        class Layer(torch.nn.TransformerEncoderLayer):
            def _sa_block(self, x, attn_mask, key_padding_mask, is_causal=False):
                told.append((attn_mask, is_causal))
                return super()._sa_block(x, attn_mask, key_padding_mask, is_causal)

        encoder = torch.nn.TransformerEncoder(Layer(4, 2, 6), 1)
        for diagonal in (1, 2):
            encoder(torch.ones(3, 4), torch.ones(3, 3).triu(diagonal).bool())
        return told

    agree(program)


def test_custom_halves_are_initialised_too():
    def program(torch):
        torch.manual_seed(0)
        halves = {"custom_encoder": torch.nn.Linear(4, 4), "custom_decoder": torch.nn.Linear(4, 2)}
        return torch.nn.Transformer(4, 2, **halves).state_dict()

    agree(program)


def attend(torch, **changes):
    def weight(*shape, seed=0):
        return sample(torch, *shape, dtype="float64", grad=True, seed=seed)

    arguments = {
        "query": weight(3, 2, 4),
        "key": weight(5, 2, 4),
        "value": weight(5, 2, 4, seed=1),
        "embed_dim_to_check": 4,
        "num_heads": 2,
        "in_proj_weight": weight(12, 4),
        "in_proj_bias": weight(12),
        "bias_k": None,
        "bias_v": None,
        "add_zero_attn": False,
        "dropout_p": 0.25,
        "out_proj_weight": weight(4, 4),
        "out_proj_bias": None,
    }
    for seed, (name, value) in enumerate(changes.items()):
        arguments[name] = weight(*value, seed=seed + 2) if isinstance(value, tuple) else value
    torch.manual_seed(0)
    out, weights = torch.nn.functional.multi_head_attention_forward(**arguments)
    return out, weights, gradients(torch, out, arguments["query"], arguments["in_proj_bias"])


SEPARATE = {"q_proj_weight": (4, 4), "k_proj_weight": (4, 3), "v_proj_weight": (4, 4)}


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"training": False, "average_attn_weights": False},
        {"bias_k": (1, 1, 4), "bias_v": (1, 1, 4), "add_zero_attn": True, "attn_mask": (4, 3, 5)},
        {"use_separate_proj_weight": True, "key": (5, 2, 3), **SEPARATE},
        {"static_k": (4, 6, 2), "static_v": (4, 6, 2), "key_padding_mask": (2, 6)},
        {"query": (3, 4), "key": (5, 4), "value": (5, 4), "key_padding_mask": (5,)},
        {"attn_mask": (3, 5), "is_causal": True},
    ],
)
def test_functional_attention(changes, need_weights):
    agree(lambda torch: attend(torch, need_weights=need_weights, **changes))


@pytest.mark.parametrize(
    "changes",
    [
        {"embed_dim_to_check": 6},
        {"num_heads": 3},
        {"in_proj_weight": None},
        {"use_separate_proj_weight": True},
        {"bias_k": (1, 1, 4)},
        {"static_k": (3, 5, 2)},
        {"static_k": (4, 5, 2), "bias_k": (1, 1, 4), "bias_v": (1, 1, 4)},
    ],
)
def test_functional_attention_refuses(changes):
    both_refuse(lambda torch: attend(torch, **changes))


def test_attention_in_inference_can_be_viewed():
    def program(torch):
        torch.manual_seed(0)
        layer, x = torch.nn.MultiheadAttention(4, 2, batch_first=True), sample(torch, 2, 3, 4)
        with torch.no_grad():
            return layer.eval()(x, x, x)[0].view(6, 4)

    agree(program)


def run(code, torch):
    names = {"nn": torch.nn, "ones": torch.ones, "x": torch.ones(5, 3, 4)}
    names["layer"] = torch.nn.TransformerDecoderLayer(4, 2, 6)
    names["model"] = torch.nn.Transformer(4, 2, 1, 1, 6)
    return eval(code, names)


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("nn.Transformer(4, 3)", "divisible"),
        ("nn.TransformerEncoderLayer(4, 2, activation='tanh')", "'relu', 'gelu' or a function"),
        ("model(x, ones(5, 2, 4))", "batch_first=True"),
        ("model(ones(5, 3).long(), ones(5, 3).long())", "nn.Embedding(vocabulary, 4)"),
        ("model(x, x, tgt_is_causal=True)", "generate_square_subsequent_mask"),
        ("model(x, x, tgt_mask=ones(3, 3))", "in layer: 'decoder.layers.0.self_attn'"),
        ("model(x, x, src_key_padding_mask=ones(3, 5).long())", "mask == 0"),
        ("layer(x, ones(5, 2, 4))", "batch_first=True"),
        ("layer(x, x, ones(3, 3))", "batch_first=True"),
        ("layer(x, x, ones(3, 5))", "key_padding_mask argument"),
        ("layer(x, x, ones(3, 5, 5))", "repeat_interleave(2, 0)"),
        ("layer(x, x, ones(3, 2, 5, 5))", "flatten(0, 1)"),
        ("layer(x[:, 0], x[:, 0], ones(3, 5, 5))", "(2, 5, 5)"),
        ("layer(x, x, tgt_key_padding_mask=ones(5, 3))", "transpose the mask"),
        ("layer(ones(5, 3, 6), x)", "needs 4 features"),
    ],
)
def test_refusal(code, advice):
    both_refuse(lambda torch: run(code, torch))
    with pytest.raises(Exception) as error:
        run(code, reftorch)
    assert advice in str(error.value)
