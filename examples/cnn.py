"""Train a small convolutional network on Fashion-MNIST."""

import training

import reftorch as torch
from reftorch import nn


def stage(channels_in: int, channels_out: int) -> nn.Module:
    """Find local patterns, and halve the image."""
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, kernel_size=3, padding=1, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.MaxPool2d(2),
        nn.ReLU(),
    )


class CNN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(stage(1, 16), stage(16, 32))
        self.classifier = nn.Sequential(nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.features(images).flatten(start_dim=1))


if __name__ == "__main__":
    training.main(__doc__, CNN, epochs=2, lr=2e-3)
