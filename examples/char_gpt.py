"""Train a small GPT on the characters of a text, and let it write some more.

reftorch run examples/char_gpt.py --text shakespeare.txt --steps 2000
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

CONTEXT, WIDTH, HEADS, LAYERS, BATCH = 16, 48, 4, 2, 32


def small_talk() -> str:
    """A text whose grammar takes seconds to learn."""
    animals = ["cat", "dog", "fox", "owl", "hen"]
    deeds = ["sees", "follows", "wakes", "hides from"]
    lines = [f"The {a} {deed} the {b}.\n" for a in animals for deed in deeds for b in animals]
    return "".join(lines[n] for n in torch.randperm(len(lines)).tolist())


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.queries_keys_values = nn.Linear(WIDTH, 3 * WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            nn.Linear(4 * WIDTH, WIDTH),
            nn.Dropout(0.1),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.queries_keys_values(self.attention_norm(x)).unflatten(2, (3, HEADS, -1))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)  # each (batch, head, time, channel)
        heard = F.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        x = x + self.mix(heard.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self, alphabet_size: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(alphabet_size, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*[Block() for _ in range(LAYERS)])
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, alphabet_size))

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        """For each position, the logits of the character that comes next."""
        x = self.characters(codes) + self.positions.weight[: codes.size(1)]
        return self.head(self.blocks(x))


def train(model: GPT, codes: torch.Tensor, steps: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in range(1, steps + 1):
        starts = torch.randint(len(codes) - CONTEXT, (BATCH, 1))
        windows = codes[starts + torch.arange(CONTEXT + 1)]
        loss = F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step == 1 or step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")


@torch.no_grad()
def continued(model: GPT, codes: torch.Tensor, count: int) -> torch.Tensor:
    model.eval()
    for _ in range(count):
        logits = model(codes[None, -CONTEXT:])[0, -1]
        codes = torch.cat([codes, torch.multinomial((logits / 0.7).softmax(0), 1)])
    return codes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--text", type=Path, help="a UTF-8 file (default: made-up sentences)")
    parser.add_argument("--steps", type=int, default=160, help="default: %(default)s")
    options = parser.parse_args()

    torch.manual_seed(0)
    try:
        text = options.text.read_text(encoding="utf-8-sig") if options.text else small_talk()
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"cannot read {options.text}: {error}")
    if len(text) <= CONTEXT:
        parser.error(f"the text must be longer than {CONTEXT} characters")
    alphabet = sorted(set(text))
    code_of = {character: code for code, character in enumerate(alphabet)}
    codes = torch.tensor([code_of[character] for character in text])

    model = GPT(len(alphabet))
    print(f"{sum(p.numel() for p in model.parameters()):,} parameters")
    train(model, codes, options.steps)
    print("".join(alphabet[code] for code in continued(model, codes[:4], 120).tolist()))


if __name__ == "__main__":
    main()
