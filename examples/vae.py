"""Train a variational autoencoder on pictures of a spot, and draw new ones.

reftorch run examples/vae.py
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.utils.data import DataLoader

SIDE, LATENT = 12, 2  # two numbers say where a spot is


def spots(count: int) -> torch.Tensor:
    """Pictures of shape (1, SIDE, SIDE), each with a soft spot somewhere."""
    row, column = 2 + (SIDE - 5) * torch.rand(2, count, 1, 1, 1)
    steps = torch.arange(SIDE)
    return torch.exp(-((steps[:, None] - row) ** 2 + (steps - column) ** 2) / 8)


class VAE(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        half = SIDE // 2
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 8, 4, stride=2, padding=1),
            nn.SiLU(),
            nn.Flatten(),
            nn.Linear(8 * half * half, 2 * LATENT),
        )
        self.decoder = nn.Sequential(
            nn.Linear(LATENT, 8 * half * half),
            nn.SiLU(),
            nn.Unflatten(1, (8, half, half)),
            nn.ConvTranspose2d(8, 1, 4, stride=2, padding=1),
        )

    def forward(self, pictures: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The loss's two terms, per picture: how badly it is redrawn, and its code's cost."""
        mean, log_spread = self.encoder(pictures).chunk(2, dim=1)
        code = Normal(mean, log_spread.exp())
        logits = self.decoder(code.rsample())
        error = F.binary_cross_entropy_with_logits(logits, pictures, reduction="sum")
        cost = kl_divergence(code, Normal(0.0, 1.0)).sum()
        return error / len(pictures), cost / len(pictures)


def show(pictures: torch.Tensor) -> None:
    """Print pictures side by side, in four shades."""
    shades = (pictures[:, 0] * 4).long().clamp(max=3)
    for rows in shades.transpose(0, 1).tolist():
        print("  ".join("".join(".:o#"[shade] * 2 for shade in row) for row in rows))


def main() -> None:
    torch.manual_seed(0)
    loader = DataLoader(spots(1024), batch_size=32, shuffle=True)
    model = VAE()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for epoch in range(1, 7):
        totals = torch.zeros(2)
        for pictures in loader:
            error, cost = model(pictures)
            optimizer.zero_grad()
            (error + cost).backward()
            optimizer.step()
            totals += torch.stack([error, cost]).detach()
        error, cost = totals / len(loader)
        print(f"epoch {epoch}: reconstruction {error:.2f}, divergence {cost:.2f}")
    with torch.no_grad():
        show(model.decoder(torch.randn(3, LATENT)).sigmoid())


if __name__ == "__main__":
    main()
