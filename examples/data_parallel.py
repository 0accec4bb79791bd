"""Train a small CNN in several processes, on made-up pictures. It is written as for torchrun.

    reftorch run --nproc 2 examples/data_parallel.py --checkpoint run.pt

Run it again with more `--epochs`, and it goes on from the checkpoint.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.data.distributed import DistributedSampler

BATCH = 48  # over all ranks


def pictures(count: int) -> TensorDataset:
    """Noise, with one brighter row. Its number is the class."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(8, (count,), generator=generator)
    bright = nn.functional.one_hot(labels, 8).view(count, 1, 8, 1)
    return TensorDataset(torch.randn(count, 1, 8, 8, generator=generator) + bright, labels)


def train(epochs: int, checkpoint: Path | None) -> None:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    torch.manual_seed(0)
    cnn = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 6 * 6, 8))
    model = DistributedDataParallel(cnn.to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

    done = 0
    if checkpoint and checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        cnn.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["epochs"]

    dataset = pictures(10 * BATCH)
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, max(1, BATCH // dist.get_world_size()), sampler=sampler)
    for epoch in range(done, epochs):
        sampler.set_epoch(epoch)
        total = torch.zeros((), device=device)
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()  # which also averages the gradients over the ranks
            optimizer.step()
            total += loss.detach()
        dist.all_reduce(total)
        if dist.get_rank() == 0:
            print(f"Epoch {epoch + 1}: loss {total / len(loader) / dist.get_world_size():.4f}")
            if checkpoint:
                state = {"model": cnn.state_dict(), "optimizer": optimizer.state_dict()}
                torch.save(state | {"epochs": epoch + 1}, checkpoint)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--epochs", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--checkpoint", type=Path, help="a file to go on from, and to save to")
    options = parser.parse_args()
    dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    train(options.epochs, options.checkpoint)
    dist.destroy_process_group()
