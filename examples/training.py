"""The options and the training loop of the Fashion-MNIST examples."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import fashion_mnist
from tqdm import tqdm

import reftorch as torch
from reftorch import nn
from reftorch.utils.data import DataLoader, TensorDataset

MEAN, STD = 0.286, 0.353  # of the training pixels, on a scale from 0 to 1


def positive(text: str) -> int:
    if int(text) <= 0:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options(description: str | None, epochs: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FOLDER",
        help=f"where the four idx files are, gzipped or not (default: "
        f"{fashion_mnist.SYSTEM_FOLDER}, or else a download to {fashion_mnist.DOWNLOAD_FOLDER})",
    )
    parser.add_argument("--epochs", type=positive, default=epochs, help="default: %(default)s")
    parser.add_argument("--batch-size", type=positive, default=128, help="default: %(default)s")
    parser.add_argument("--limit", type=positive, help="use only this many images of each part")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    return parser.parse_args()


def dataset(folder: Path | None, train: bool, limit: int | None) -> TensorDataset:
    images, labels = fashion_mnist.load(folder, train)
    return TensorDataset((images[:limit].unsqueeze(1) / 255 - MEAN) / STD, labels[:limit])


def train(
    model: nn.Module,
    train_set: TensorDataset,
    test_set: TensorDataset,
    options: argparse.Namespace,
    lr: float,
) -> None:
    device = torch.accelerator.current_accelerator() or torch.device("cpu")
    print(f"Device: {device}", flush=True)
    model.to(device)
    loader = DataLoader(train_set, options.batch_size, shuffle=True)
    optimizer = torch.optim.Adam(model.parameters(), lr)
    loss_function = nn.CrossEntropyLoss()
    for epoch in range(options.epochs):
        start, total_loss = time.perf_counter(), torch.zeros((), device=device)
        model.train()
        for step, (images, labels) in enumerate(tqdm(loader, leave=False, disable=None)):
            # The learning rate falls in a straight line, so that training ends settled.
            done = (epoch + step / len(loader)) / options.epochs
            optimizer.param_groups[0]["lr"] = lr * (1 - done)
            loss = loss_function(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total_loss += loss.detach()  # reading each loss would make the device wait
        mean_loss, seconds = total_loss.item() / len(loader), time.perf_counter() - start
        score = accuracy(model, DataLoader(test_set, options.batch_size), device)
        summary = f"loss {mean_loss:.4f}, test accuracy {score:.2%}, {seconds:.1f} s"
        print(f"Epoch {epoch + 1}: {summary}", flush=True)


@torch.no_grad()
def accuracy(model: nn.Module, loader: DataLoader, device: torch.device) -> float:
    model.eval()
    correct = 0
    for images, labels in loader:
        correct += (model(images.to(device)).argmax(dim=1) == labels.to(device)).sum().item()
    return correct / len(loader.dataset)


def main(
    description: str | None, make_model: Callable[[], nn.Module], epochs: int, lr: float
) -> None:
    options = parse_options(description, epochs)
    try:
        train_set = dataset(options.data, train=True, limit=options.limit)
        test_set = dataset(options.data, train=False, limit=options.limit)
    except (RuntimeError, OSError) as error:
        sys.exit(f"error: {error}")
    torch.manual_seed(options.seed)
    train(make_model(), train_set, test_set, options, lr)
