"""Continue a text with DistilGPT2, always taking the likeliest token.

    pip install huggingface_hub safetensors
    reftorch run examples/distilgpt2.py "The capital of France is"

The model is Hugging Face's distilbert/distilgpt2 (Apache 2.0). Its 350 MB are downloaded once.
"""

import argparse
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

MODEL = "distilbert/distilgpt2"
LAYERS, HEADS, CONTEXT, END_OF_TEXT = 6, 12, 1024, 50256

Memory = dict[int, torch.Tensor]  # each layer's keys and values for the tokens so far


class Tokenizer:
    """Byte-pair encoding: the bytes of each word are merged, the commonest pairs first."""

    WORDS = re.compile(r"'(?:[stmd]|re|ve|ll)| ?[^\W\d_]+| ?\d+| ?(?:[^\s\w]|_)+|\s+(?!\S)|\s+")

    def __init__(self) -> None:
        vocabulary = json.loads(Path(hf_hub_download(MODEL, "vocab.json")).read_bytes())
        # The file spells a visible byte as itself, and the others as characters from 256 up.
        visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
        hidden = [byte for byte in range(256) if byte not in visible]
        byte_of = {byte: byte for byte in visible} | dict(enumerate(hidden, start=256))
        self.pieces = {n: bytes(byte_of[ord(c)] for c in text) for text, n in vocabulary.items()}
        self.tokens = {piece: n for n, piece in self.pieces.items()}

    def encode(self, text: str) -> list[int]:
        words = [self._merged(word.encode()) for word in self.WORDS.findall(text)]
        return [self.tokens[piece] for word in words for piece in word]

    def _merged(self, word: bytes) -> list[bytes]:
        pieces = [bytes([byte]) for byte in word]
        while True:
            # Tokens are numbered in the order in which their merges were learned.
            pairs = enumerate(a + b for a, b in itertools.pairwise(pieces))
            known = [(self.tokens[pair], at) for at, pair in pairs if pair in self.tokens]
            if not known:
                return pieces
            token, at = min(known)
            pieces[at : at + 2] = [self.pieces[token]]

    def decode(self, tokens: list[int]) -> str:
        return b"".join(self.pieces[token] for token in tokens).decode(errors="replace")


class GPT2:
    """The model as functions of its weights, which keep the names that they have in the file."""

    def __init__(self, weights: dict[str, torch.Tensor]) -> None:
        self.weights = {name.removeprefix("transformer."): w for name, w in weights.items()}

    def linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.weights[f"{name}.bias"], x, self.weights[f"{name}.weight"])

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.layer_norm(x, weight.shape, weight, bias)

    def attend(self, layer: int, x: torch.Tensor, memory: Memory) -> torch.Tensor:
        parts = self.linear(f"h.{layer}.attn.c_attn", x).unflatten(1, (3, HEADS, -1))
        parts = parts.permute(1, 2, 0, 3)  # (query, key or value; head; token; channel)
        is_prompt = layer not in memory
        memory[layer] = parts[1:] if is_prompt else torch.cat([memory[layer], parts[1:]], dim=2)
        # After the prompt, tokens come one at a time and may look at everything.
        heard = F.scaled_dot_product_attention(parts[0], *memory[layer], is_causal=is_prompt)
        return self.linear(f"h.{layer}.attn.c_proj", heard.transpose(0, 1).flatten(1))

    def logits(self, tokens: list[int], start: int, memory: Memory) -> torch.Tensor:
        """The logits of the token after `tokens`, of which the first is at position `start`."""
        embeddings = self.weights["wte.weight"]
        x = embeddings[tokens] + self.weights["wpe.weight"][start : start + len(tokens)]
        for layer in range(LAYERS):
            x = x + self.attend(layer, self.norm(f"h.{layer}.ln_1", x), memory)
            wide = self.linear(f"h.{layer}.mlp.c_fc", self.norm(f"h.{layer}.ln_2", x))
            x = x + self.linear(f"h.{layer}.mlp.c_proj", F.gelu(wide, approximate="tanh"))
        return embeddings @ self.norm("ln_f", x[-1])


@torch.no_grad()
def likeliest(model: GPT2, prompt: list[int]) -> Iterator[tuple[int, float]]:
    """Token after token, with their probabilities, until the text ends or the context is full."""
    tokens, start, memory = prompt, 0, {}
    while start + len(tokens) <= CONTEXT:
        probability, token = model.logits(tokens, start, memory).softmax(0).max(0)
        if token == END_OF_TEXT:
            return
        yield token.item(), probability.item()
        tokens, start = [token.item()], start + len(tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prompt", nargs="?", default="The best way to learn a new language is")
    parser.add_argument("--tokens", type=int, default=20, help="default: %(default)s")
    options = parser.parse_args()

    tokenizer = Tokenizer()
    prompt = tokenizer.encode(options.prompt)
    if not 0 < len(prompt) <= CONTEXT or options.tokens < 0:
        parser.error(f"the prompt must have 1 to {CONTEXT} tokens, and --tokens can't be negative")
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    model = GPT2({name: weights.pop(name).to(device) for name in list(weights)})

    chosen = list(itertools.islice(likeliest(model, prompt), options.tokens))
    print(tokenizer.decode(prompt + [token for token, _ in chosen]))
    print("probabilities:", *[f"{probability:.3f}" for _, probability in chosen])


if __name__ == "__main__":
    main()
