"""A little of everything that `--shadow` must leave alone. It prints every digit."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x * x

    @staticmethod
    def backward(ctx, grad):
        return 3 * grad * ctx.saved_tensors[0].square()


torch.manual_seed(0)
own = torch.Generator().manual_seed(1)
images, labels = torch.randn(6, 2, 5, 5), torch.randint(3, (6,), generator=own)
front = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Dropout())
head = nn.Linear(36, 3)
optimizer = torch.optim.Adam([*front.parameters(), *head.parameters()], 0.01)
for reentrant in (True, False):
    features = front(images).flatten(1) + 0
    features[:, ::2] *= 2
    left, right = features.chunk(2, dim=1)
    features = torch.cat([1 - left, Cube.apply(right)], dim=1)
    with torch.autocast("cpu", torch.bfloat16, enabled=reentrant):
        loss = F.cross_entropy(checkpoint(head, features, use_reentrant=reentrant), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())

grid = torch.arange(12.0).view(3, 4)
grid.t()[1:, 1].uniform_(generator=own)
grid[np.array([0, 2]), [1, 3]] = -torch.inf
torch.exp(grid[0], out=grid[2])
print(grid.tolist(), grid.sort(descending=True).indices.tolist(), head.weight.tolist())
print(torch.rand(2).tolist(), torch.rand(2, generator=own).tolist(), front[1].running_var.tolist())

# These lose digits on any device.
terms = torch.randn(3000)
torch.cat([terms, -terms.flip(0)]).sum()
F.layer_norm(1000 + torch.rand(4, 64), (64,))
sure = (torch.eye(4) * 15).requires_grad_()
F.cross_entropy(sure, torch.arange(4)).backward()
