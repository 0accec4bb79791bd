"""Classify a picture with ResNet-18, and print the likeliest of ImageNet's 1,000 classes.

    pip install huggingface_hub safetensors pillow
    reftorch run examples/resnet18.py photo.jpg

The weights are timm/resnet18.a1_in1k by Ross Wightman (Apache 2.0), 47 MB, downloaded once.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch import nn

MODEL, SIDE = "timm/resnet18.a1_in1k", 224
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]  # of ImageNet's red, green and blue


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)


class Block(nn.Module):
    """Two convolutions, added to their input. A block that widens also halves the picture."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = convolution(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([convolution(inputs, outputs, 1, 2), nn.BatchNorm2d(outputs)])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (self.downsample(x) + change).relu()


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(3, 64, 7, stride=2), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512), Block(512, 512))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))


def read(path: Path) -> torch.Tensor:
    """The middle square of a picture, as (row, column, colour) from 0 to 1."""
    with Image.open(path) as file:
        upright = ImageOps.exif_transpose(file).convert("RGB")
    return torch.tensor(np.array(ImageOps.fit(upright, (SIDE, SIDE)))) / 255


def lattice() -> torch.Tensor:
    """A made-up picture of dark bars that cross in front of a pale blue."""
    steps = torch.arange(SIDE)
    is_bar = ((steps[:, None] + steps) % 40 < 4) | ((steps[:, None] - steps) % 40 < 4)
    return torch.where(is_bar[..., None], 0.2, torch.tensor([0.6, 0.8, 0.95]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("picture", type=Path, nargs="?", help="default: a made-up lattice")
    path = parser.parse_args().picture
    try:
        pixels = read(path) if path else lattice()
    except OSError as error:
        parser.error(f"cannot read {path}: {error}")
    batch = ((pixels - torch.tensor(MEAN)) / torch.tensor(STD)).permute(2, 0, 1)[None]

    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    model = ResNet18().to(device).eval()
    print(model.load_state_dict(load_file(hf_hub_download(MODEL, "model.safetensors"))))
    with torch.inference_mode():
        logits = model(batch.to(device))[0]
    probabilities = logits.softmax(0)
    for label in logits.topk(5).indices.tolist():
        print(f"class {label}: logit {logits[label]:.3f}, probability {probabilities[label]:.3f}")


if __name__ == "__main__":
    main()
