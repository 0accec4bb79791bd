"""Small training programs that draw nothing from the default random stream."""

import reftorch as torch
import reftorch.nn.functional as F
from reftorch import nn


class Transformer(nn.Module):
    def __init__(self, vocabulary=50, depth=1, width=32, dropout=0.0):
        super().__init__()
        self.embedding, self.head = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary)
        self.blocks = nn.ModuleList(Block(width, dropout) for _ in range(depth))

    def forward(self, tokens):
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x)
        return self.head(x).flatten(0, 1)


class Block(nn.Module):
    def __init__(self, width, dropout):
        super().__init__()
        self.dropout = dropout
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Dropout(dropout))

    def forward(self, x):
        q, k, v = (y.unflatten(2, (2, -1)).transpose(1, 2) for y in self.qkv(x).chunk(3, 2))
        seen = F.scaled_dot_product_attention(q, k, v, None, self.dropout, True)
        return x + self.mlp(seen.transpose(1, 2).flatten(2))


def cnn():
    first = [nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*first, nn.Conv2d(16, 16, 3), nn.Flatten(), nn.Linear(16 * 6 * 6, 10))


def mlp(width=16):
    return nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 10))


def tokens(batch, length, vocabulary=50):
    drawn = torch.randint(vocabulary, (batch, length + 1), generator=torch.Generator())
    return drawn[:, :-1].contiguous(), drawn[:, 1:].flatten()


def examples(batch, *shape):
    generator = torch.Generator()
    inputs = torch.randn(batch, *shape, generator=generator)
    return inputs, torch.randint(10, (batch,), generator=generator)


def trainer(model):
    """A function that takes one step on a batch, and returns the loss."""
    optimizer = torch.optim.AdamW(model.parameters())

    def step(inputs, labels):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step
