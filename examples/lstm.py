"""Teach an LSTM to remember the largest digit in a sequence of any length.

reftorch run examples/lstm.py
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader

Batch = tuple[torch.Tensor, list[int], torch.Tensor]  # padded digits, lengths and answers


def made_up_sequences(count: int) -> list[torch.Tensor]:
    return [torch.randint(10, (length,)) for length in torch.randint(1, 9, (count,)).tolist()]


def collate(sequences: list[torch.Tensor]) -> Batch:
    """Longest first, as packing wants them."""
    sequences = sorted(sequences, key=len, reverse=True)
    digits = pad_sequence(sequences, batch_first=True)
    return digits, [len(sequence) for sequence in sequences], digits.amax(1)


class Reader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(10, 16)
        self.lstm = nn.LSTM(16, 32, num_layers=2, batch_first=True)
        self.head = nn.Linear(32, 10)

    def forward(self, digits: torch.Tensor, lengths: list[int]) -> torch.Tensor:
        # Packing stops each sequence at its own end, so the padding is never read.
        packed = pack_padded_sequence(self.embedding(digits), lengths, batch_first=True)
        _, (hidden, _) = self.lstm(packed)
        return self.head(hidden[-1])


@torch.no_grad()
def accuracy(model: Reader, batch: Batch) -> float:
    digits, lengths, answers = batch
    return (model(digits, lengths).argmax(1) == answers).float().mean().item()


def main() -> None:
    torch.manual_seed(0)
    loader = DataLoader(made_up_sequences(640), batch_size=32, shuffle=True, collate_fn=collate)
    test_batch = collate(made_up_sequences(200))
    model = Reader()
    print(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(1, 6):
        total = 0.0
        for digits, lengths, answers in loader:
            loss = F.cross_entropy(model(digits, lengths), answers)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        score = accuracy(model, test_batch)
        print(f"epoch {epoch}: loss {total / len(loader):.3f}, test accuracy {score:.1%}")


if __name__ == "__main__":
    main()
