"""The benchmark's language models, as plain PyTorch modules for the library that they are given."""

import math
from typing import Any


def gpt(torch: Any, width: int, heads: int, vocabulary: int, dropout: float) -> Any:
    nn = torch.nn

    class Block(nn.Module):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.mix = nn.Linear(width, width)
            up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
            self.mlp = nn.Sequential(nn.LayerNorm(width), up, nn.GELU(), down)

        def forward(self, x: Any) -> Any:
            parts = self.qkv(x).split(width, dim=2)
            q, k, v = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in parts)
            seen = nn.functional.scaled_dot_product_attention(q, k, v, None, dropout, True)
            x = x + nn.functional.dropout(self.mix(seen.transpose(1, 2).flatten(2)), dropout)
            return x + nn.functional.dropout(self.mlp(x), dropout)

    body = [nn.Embedding(vocabulary, width), *[Block() for _ in range(4)], nn.LayerNorm(width)]
    return nn.Sequential(*body, nn.Linear(width, vocabulary), nn.Flatten(0, 1))


def lstm(torch: Any, width: int, vocabulary: int) -> Any:
    nn = torch.nn

    class Model(nn.Module):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.embedding, self.head = (
                nn.Embedding(vocabulary, width),
                nn.Linear(width, vocabulary),
            )
            self.lstm = nn.LSTM(width, width, batch_first=True)

        def forward(self, tokens: Any) -> Any:
            return self.head(self.lstm(self.embedding(tokens))[0]).flatten(0, 1)

    return Model()


def llama(torch: Any, width: int, heads: int, vocabulary: int, length: int) -> Any:
    """One block, spelt out in plain operators. Two heads share each key and value."""
    nn, size = torch.nn, width // heads
    angles = torch.outer(torch.arange(length), 10000 ** (-torch.arange(0, size, 2) / size))
    cos, sin = angles.cos().repeat(1, 2), angles.sin().repeat(1, 2)
    is_later = torch.ones(length, length, dtype=torch.bool).triu(1)

    def rotated(x: Any) -> Any:
        return x * cos + torch.cat([-x[..., size // 2 :], x[..., : size // 2]], dim=-1) * sin

    class RMSNorm(nn.Module):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.weight = nn.Parameter(torch.ones(width))

        def forward(self, x: Any) -> Any:
            return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))

    class Block(nn.Module):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.attention_norm, self.mlp_norm = RMSNorm(), RMSNorm()
            self.q, self.mix = (nn.Linear(width, width, bias=False) for _ in range(2))
            self.k, self.v = (nn.Linear(width, width // 2, bias=False) for _ in range(2))
            self.gate, self.up = (nn.Linear(width, 8 * width // 3, bias=False) for _ in range(2))
            self.down = nn.Linear(8 * width // 3, width, bias=False)

        def attend(self, x: Any) -> Any:
            q, k, v = (
                layer(x).view(len(x), length, -1, size).transpose(1, 2)
                for layer in (self.q, self.k, self.v)
            )
            k, v = rotated(k).repeat_interleave(2, dim=1), v.repeat_interleave(2, dim=1)
            scores = rotated(q) @ k.transpose(2, 3) / math.sqrt(size)
            seen = scores.masked_fill(is_later, -math.inf).softmax(-1) @ v
            return self.mix(seen.transpose(1, 2).reshape(x.shape))

        def forward(self, x: Any) -> Any:
            x = x + self.attend(self.attention_norm(x))
            normed = self.mlp_norm(x)
            return x + self.down(nn.functional.silu(self.gate(normed)) * self.up(normed))

    head = nn.Linear(width, vocabulary, bias=False)
    return nn.Sequential(
        nn.Embedding(vocabulary, width), Block(), RMSNorm(), head, nn.Flatten(0, 1)
    )


def distilgpt2(torch: Any) -> Any:
    """DistilGPT2's architecture. Its weights are random, so that nothing is downloaded."""
    nn, width, heads = torch.nn, 768, 12

    class Block(nn.Module):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.mix = nn.Linear(width, width)
            up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
            self.mlp = nn.Sequential(nn.LayerNorm(width), up, nn.GELU("tanh"), down)

        def forward(self, x: Any, cache: list[Any]) -> Any:
            parts = self.qkv(x).split(width, dim=2)
            q, *new = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in parts)
            is_prompt = not cache
            cache[:] = new if is_prompt else [torch.cat(pair, dim=2) for pair in zip(cache, new)]
            seen = nn.functional.scaled_dot_product_attention(q, *cache, is_causal=is_prompt)
            x = x + self.mix(seen.transpose(1, 2).flatten(2))
            return x + self.mlp(x)

    class Model(nn.Module):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.tokens = nn.Parameter(torch.empty(50257, width).uniform_(-0.02, 0.02))
            self.positions = nn.Parameter(torch.empty(1024, width).uniform_(-0.02, 0.02))
            self.blocks, self.norm = nn.ModuleList(Block() for _ in range(6)), nn.LayerNorm(width)

        def forward(self, tokens: Any, start: int, caches: list[list[Any]]) -> Any:
            """The logits of the next token. Each block keeps its keys and values in a cache."""
            x = self.tokens[tokens] + self.positions[start : start + tokens.shape[1]]
            for block, cache in zip(self.blocks, caches):
                x = block(x, cache)
            return nn.functional.linear(self.norm(x[:, -1]), self.tokens)

    return Model()
