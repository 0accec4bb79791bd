"""Ctrl-C comes out as KeyboardInterrupt and leaves the library usable, wherever it lands.

A real SIGINT is raised at each place in turn where Python would handle one: as a function
starts, and after a call into C.
"""

import gc
import inspect
import io
import itertools
import os
import signal
import sys

import pytest

import reftorch as torch
from reftorch import nn
from reftorch.autograd.gradients import running
from reftorch.core.modes import modes
from reftorch.utils.checkpoint import checkpoint
from reftorch.utils.data import DataLoader, TensorDataset

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")
MOST_RUNS = int(os.environ.get("INTERRUPTS", "150"))


@pytest.fixture(autouse=True)
def python_handles_sigint():
    """A shell ignores it for what it runs in the background. Other tests' garbage must wait."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.collect()
    gc.freeze()
    gc.disable()
    yield
    gc.enable()
    gc.unfreeze()
    signal.signal(signal.SIGINT, previous)


def run(program, stop_at):
    """The number of places that were passed, and the interrupt, if one came out."""
    places, process = 0, os.getpid()

    def profile(frame, event, argument):
        nonlocal places
        is_start = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if (is_start or event == "c_return") and os.getpid() == process:
            places += 1
            if places == stop_at:
                signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(profile)
        program()
    except KeyboardInterrupt as interrupt:
        return places, interrupt
    finally:
        sys.setprofile(None)
    return places, None


def state():
    return (
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_autocast_dtype("cpu"),
        torch.get_default_device(),
        (modes.stack, modes.waiting),
        (running.is_selective, running.accumulates, running.at_end),
    )


def sweep(program, check=lambda: None, most_runs=MOST_RUNS):
    """Interrupt at each of the first and last places, and at a spread of those between."""
    program()
    before, (count, _) = state(), run(program, stop_at=0)
    ends = min(most_runs // 4, count // 2)
    between = range(ends, count - ends, max(1, count // (most_runs // 2)))
    for place in itertools.chain(range(1, ends), between, range(count - ends, count + 1)):
        passed, interrupt = run(program, place)
        assert interrupt is not None or passed < place, f"swallowed at {place}"
        assert state() == before, f"at {place}, while the traceback is held, as in a notebook"
        check()
        del interrupt
        gc.collect()
        assert state() == before, f"at {place}, once the traceback is dropped"


def small_model():
    return nn.Sequential(nn.Linear(2, 2), nn.Dropout(), nn.Tanh())


def test_a_training_step():
    model, x = small_model(), torch.ones(2, 2)
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        optimizer.zero_grad()
        model(x).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    sweep(step)
    step()
    assert all(parameter.isfinite().all() for parameter in model.parameters())


def test_no_launch_is_lost_or_repeated():
    x = torch.zeros(2)

    def add_and_read():
        x.zero_()
        x.add_(1)
        x.tolist()

    def check():
        assert x.tolist() in ([0.0, 0.0], [1.0, 1.0])

    sweep(add_and_read, check)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpointed_backward(use_reentrant):
    model, x = small_model(), torch.ones(2, 2, requires_grad=True)

    @torch.autocast("cpu")
    def forward():
        return checkpoint(model, x, use_reentrant=use_reentrant)

    sweep(lambda: forward().sum().backward())


def test_decorated_functions():
    model, x = nn.MultiheadAttention(2, 1), torch.ones(2, 2)

    @torch.no_grad()
    def outputs():
        yield torch.autocast("cpu", torch.float16)(model)(x, x, x)

    sweep(lambda: list(outputs()))


@pytest.mark.parametrize("block", [torch.no_grad(), torch.autocast("cpu", torch.float16)])
def test_a_users_own_block_is_missed_only_before_its_exit_starts(block):
    def program():
        with block:
            pass

    before, (count, _), missed = state(), run(program, stop_at=0), []
    for place in range(1, count + 1):
        _, interrupt = run(program, place)
        if state() != before:
            frames = inspect.getinnerframes(interrupt.__traceback__)
            missed.append(frames[-2].function)  # the last is the profiler's
            block.__exit__(None, None, None)
    assert missed == ["__exit__"]


def test_converting_and_loading_a_model():
    model = small_model()
    weights = model.state_dict()
    sweep(lambda: model.float().load_state_dict(weights))


@pytest.mark.parametrize("is_zip", [True, False])
def test_save(tmp_path, is_zip):
    path, weights = tmp_path / "a.pt", {"w": torch.ones(2)}

    def check():
        assert os.listdir(tmp_path) == ["a.pt"] and torch.load(path)["w"].tolist() == [1, 1]

    sweep(lambda: torch.save(weights, path, _use_new_zipfile_serialization=is_zip), check)


def test_an_interrupted_save_writes_nothing_later():
    count, _ = run(lambda: torch.save(1, io.BytesIO()), stop_at=0)
    for place in range(1, count, 3):
        file = io.BytesIO()
        _, interrupt = run(lambda file=file: torch.save(1, file), place)
        written = file.getvalue()
        del interrupt
        gc.collect()
        assert file.getvalue() == written


def test_load(tmp_path):
    torch.save({"w": torch.ones(2)}, tmp_path / "a.pt")
    sweep(lambda: torch.load(tmp_path / "a.pt"))


def test_a_data_loader():
    loader = DataLoader(TensorDataset(torch.arange(2)), batch_size=2, shuffle=True)
    with torch.device("meta"):  # so that the loader's own default device would show
        sweep(lambda: list(loader))


def test_persistent_workers():
    loader = DataLoader(range(3), None, num_workers=1, persistent_workers=True, timeout=10)

    def check():
        assert list(loader) == [0, 1, 2]

    sweep(lambda: list(loader), check, most_runs=MOST_RUNS // 4)
