"""What one eager training step of a 12-layer GPT asks of a GPU."""

import pytest

import reftorch as torch
from reftorch import nn
from reftorch.nn import functional as F

pytestmark = pytest.mark.parametrize("tally", ["gpu"], indirect=True)
WIDTH, HEADS, LAYERS, VOCABULARY, BATCH, LENGTH = 768, 12, 12, 50257, 4, 1024


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.mix = nn.Linear(WIDTH, WIDTH)
        up, down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), up, nn.GELU(), down)

    def forward(self, x):
        parts = self.qkv(x).split(WIDTH, dim=2)
        q, k, v = (part.view(BATCH, LENGTH, HEADS, -1).transpose(1, 2) for part in parts)
        seen = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(seen.transpose(1, 2).contiguous().view(x.shape))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.body = nn.Sequential(*[Block() for _ in range(LAYERS)], nn.LayerNorm(WIDTH))

    def forward(self, tokens):
        x = self.tokens(tokens) + self.positions(torch.arange(LENGTH))
        return F.linear(self.body(x), self.tokens.weight)


class Traffic:
    """Counts a driver's uploads and waits. Its buffers are only names, and take no memory."""

    def __init__(self, tally):
        self.tally, self.uploads, self.waits = tally, 0, 0
        driver = tally.backend.device.driver
        driver.allocate = lambda size: object()
        driver.upload, driver.download, driver.synchronize = self.upload, self.wait, self.wait

    def upload(self, host):
        self.uploads += 1
        return object()

    def wait(self, *arguments):
        self.waits += 1

    def of(self, function):
        """The launches, uploads and waits of a call."""
        self.tally.launches.clear()
        self.uploads = self.waits = 0
        function()
        return len(self.tally.launches), self.uploads, self.waits


def model_without_values():
    with torch.device("meta"):
        model = GPT()
    return model.to_empty(device=torch.get_default_device())


def test_a_whole_step(tally):
    traffic, model = Traffic(tally), model_without_values()
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        batch = torch.randint(VOCABULARY, (BATCH, LENGTH + 1))
        optimizer.zero_grad()
        F.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    step()
    launches, uploads, waits = traffic.of(step)
    assert 12 * LAYERS < launches <= 1200 and uploads <= 40 and waits == 0


def test_a_bad_token_is_refused_by_its_own_call(tally):
    driver, embedding = tally.backend.device.driver, nn.Embedding(10, 4)
    del driver.compile, driver.launch, driver.download  # so that the device really runs
    embedding(torch.tensor([3, 9]))
    with pytest.raises(IndexError, match="10 is out of bounds"):
        embedding(torch.tensor([3, 10]))


@pytest.mark.parametrize("name", ["SGD", "AdamW", "RMSprop"])
def test_an_optimizer_and_clipping_take_few_launches(tally, name):
    traffic, parameters = Traffic(tally), list(model_without_values().parameters())
    optimizer = getattr(torch.optim, name)(parameters, lr=0.1)
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    optimizer.step()
    assert traffic.of(optimizer.step)[0] <= len(parameters) / 7
    assert traffic.of(lambda: nn.utils.clip_grad_norm_(parameters, 1.0))[0] <= len(parameters) / 7


@pytest.mark.parametrize(
    "expression",
    [
        *("torch.arange(9)", "torch.arange(9, -9, -2)", "torch.arange(0.0, 64, 2)", "torch.eye(4)"),
        *("torch.arange(9, dtype=torch.int32)", "torch.tensor(0.5)", "torch.ones(4, 4).tril()"),
        *("torch.ones(4) * torch.tensor(2.0, device='cpu')", "torch.full((3,), 7)"),
    ],
)
def test_constants_are_made_on_the_device(tally, expression):
    assert Traffic(tally).of(lambda: eval(expression))[1:] == (0, 0)
