"""From the same weights, three kinds of network follow PyTorch's loss curve."""

import numpy as np
import pytest
import torch as pytorch

import reftorch

STEPS = 20
# The strict backend runs on the reference kernels alone, which are slow.
TINY = reftorch.get_default_device().type == "strict"
BATCH, WIDTH, SIDE, LENGTH, BLOCKS = (8, 8, 8, 6, 1) if TINY else (32, 64, 16, 24, 2)
CLASSES, VOCABULARY = 4, 13


def noisy_patterns(rng, *shape):
    """Each class is one pattern, under fresh noise in every batch."""
    patterns = rng.normal(size=(CLASSES, *shape))
    for _ in range(STEPS):
        labels = rng.integers(CLASSES, size=BATCH)
        yield (patterns[labels] + rng.normal(0, 0.5, (BATCH, *shape))).astype(np.float32), labels


def counting(rng):
    """Each row counts up from anywhere. The target is the next token."""
    for _ in range(STEPS):
        rows = (rng.integers(VOCABULARY, size=(BATCH, 1)) + np.arange(LENGTH + 1)) % VOCABULARY
        yield rows[:, :-1], rows[:, 1:].flatten()


def mlp(torch):
    nn = torch.nn
    hidden = [nn.Linear(20, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, 2 * WIDTH), nn.Tanh()]
    return nn.Sequential(*hidden, nn.Linear(2 * WIDTH, CLASSES))


def cnn(torch):
    nn, channels = torch.nn, max(WIDTH // 4, 8)
    return nn.Sequential(
        *(nn.Conv2d(1, channels, 3, padding=1, bias=False), nn.BatchNorm2d(channels)),
        *(nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.1), nn.Linear(channels * (SIDE // 4) ** 2, CLASSES)),
    )


def gpt(torch):
    nn, F = torch.nn, torch.nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
            self.mix = nn.Linear(WIDTH, WIDTH)
            wide = [nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)]
            self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), *wide)

        def forward(self, x):
            parts = self.qkv(x).split(WIDTH, dim=2)
            heads = [part.view(BATCH, LENGTH, 4, -1).transpose(1, 2) for part in parts]
            seen = F.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + self.mix(seen.transpose(1, 2).contiguous().view(x.shape))
            return x + self.mlp(x)

    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
            self.blocks = nn.Sequential(*[Block() for _ in range(BLOCKS)], nn.LayerNorm(WIDTH))
            self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
            self.head.weight = self.tokens.weight
            for table in (self.tokens, self.places):
                nn.init.normal_(table.weight, std=1 / WIDTH**0.5)

        def forward(self, tokens):
            x = self.tokens(tokens) + self.places(torch.arange(LENGTH))
            return self.head(self.blocks(x)).view(-1, VOCABULARY)

    return GPT()


NETWORKS = {
    "mlp": (mlp, lambda rng: noisy_patterns(rng, 20)),
    "cnn": (cnn, lambda rng: noisy_patterns(rng, 1, SIDE, SIDE)),
    "gpt": (gpt, counting),
}
OPTIMIZERS = {
    "sgd": lambda optim, parameters: optim.SGD(parameters, 0.05, momentum=0.9, weight_decay=1e-3),
    "adamw": lambda optim, parameters: optim.AdamW(parameters, 0.02 if TINY else 0.005),
}


def loss_curve(torch, network, optimizer_name):
    build, batches = NETWORKS[network]
    pytorch.manual_seed(0)
    weights = build(pytorch).state_dict()
    model = build(torch)
    model.load_state_dict({key: torch.tensor(value.numpy()) for key, value in weights.items()})
    optimizer = OPTIMIZERS[optimizer_name](torch.optim, model.parameters())
    torch.manual_seed(1)
    losses = []
    for inputs, labels in batches(np.random.default_rng(0)):
        loss = torch.nn.functional.cross_entropy(model(torch.tensor(inputs)), torch.tensor(labels))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return np.array(losses)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("network", NETWORKS)
def test_the_loss_falls_as_in_pytorch(network, optimizer):
    ours, theirs = (loss_curve(torch, network, optimizer) for torch in (reftorch, pytorch))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3)
    assert ours[-3:].mean() < 0.6 * ours[0]
