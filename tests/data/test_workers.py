import copy
import itertools
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

import reftorch
from oracle import agree, both_refuse
from reftorch.utils.data import DataLoader, messages

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


class Calls:
    """A dataset whose sample i is `function(i)`."""

    def __init__(self, function, size=8):
        self.function, self.size = function, size

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.size


def draws(torch, index):
    info = torch.utils.data.get_worker_info()
    numbers = torch.randint(10**6, ()), random.randrange(10**6), np.random.randint(10**6)
    return index, info.id, info.num_workers, info.seed, torch.initial_seed(), numbers


def noisy(torch):
    return Calls(lambda index: draws(torch, index), 11)


def shards(torch):
    class Shards(torch.utils.data.IterableDataset):
        def __iter__(self):
            size = (7, 0, 3)[torch.utils.data.get_worker_info().id]
            return (draws(torch, index) for index in range(size))

    return Shards()


class Eager:
    """A sampler that draws as soon as it is asked for an iterator."""

    def __init__(self, torch):
        self.torch = torch

    def __iter__(self):
        return iter(self.torch.randperm(5).tolist())


def lazy(torch):
    """A sampler that draws for each index, which shows how far ahead the loader asks."""

    class Lazy:
        def __iter__(self):
            return (int(torch.randint(11, ())) for _ in range(9))

    return Lazy()


OPTIONS = {
    "shuffled": lambda t: {"dataset": noisy(t), "batch_size": 2, "shuffle": True},
    "generator": lambda t: {"dataset": noisy(t), "generator": t.Generator().manual_seed(1)},
    "persistent": lambda t: {"dataset": noisy(t), "shuffle": True, "persistent_workers": True},
    "eager sampler": lambda t: {"dataset": noisy(t), "batch_size": None, "sampler": Eager(t)},
    "lazy sampler": lambda t: {"dataset": noisy(t), "sampler": lazy(t)},
    "prefetch": lambda t: {"dataset": noisy(t), "sampler": lazy(t), "prefetch_factor": 1},
    "init": lambda t: {"dataset": noisy(t), "worker_init_fn": lambda id: np.random.seed(id)},
    "stream": lambda t: {"dataset": shards(t), "batch_size": 2},
    "stream drop_last": lambda t: {"dataset": shards(t), "batch_size": 2, "drop_last": True},
    "stream persistent": lambda t: {
        "dataset": shards(t),
        "batch_size": None,
        "persistent_workers": 1,
    },
}


@pytest.mark.parametrize("name", OPTIONS)
def test_order_and_seeds(name):
    def program(torch):
        torch.manual_seed(3)
        loader = torch.utils.data.DataLoader(num_workers=3, **OPTIONS[name](torch))
        first = [(batch, torch.rand(1)) for batch in loader]
        return first, list(loader), torch.rand(1), loader.prefetch_factor

    agree(program)


@pytest.mark.parametrize("persistent", [False, True])
def test_the_epoch_after_a_break(persistent):
    def program(torch):
        torch.manual_seed(3)
        loader = torch.utils.data.DataLoader(
            noisy(torch), shuffle=True, num_workers=2, persistent_workers=persistent
        )
        return next(iter(loader)), list(loader)

    agree(program)


def test_the_init_function_is_given_the_workers_own_dataset():
    def resize(id):
        reftorch.utils.data.get_worker_info().dataset[id] = -1

    dataset = [0, 1, 2]
    assert list(DataLoader(dataset, None, num_workers=2, worker_init_fn=resize)) == [-1, -1, 2]
    assert dataset == [0, 1, 2] and reftorch.utils.data.get_worker_info() is None


def test_out_of_order_batches_overtake_a_slow_one():
    go = multiprocessing.Event()
    dataset = Calls(lambda index: index if index or go.wait() else None, 6)
    epoch = iter(DataLoader(dataset, None, num_workers=2, prefetch_factor=1, in_order=False))
    assert list(itertools.islice(epoch, 5)) == [1, 2, 3, 4, 5]
    go.set()
    assert list(epoch) == [0]


def test_keys_and_batches_larger_than_a_pipe():
    batches = DataLoader(range(900_000), 300_000, num_workers=1, collate_fn=np.array)
    assert np.array_equal(np.concatenate(list(batches)), np.arange(900_000))


def test_a_row_travels_without_the_rest_of_its_storage():
    row = reftorch.arange(100_000).view(-1, 4)[3]
    message = messages.pack(messages.Kind.BATCH, row)
    assert len(message) < 1000 and messages.unpack(message)[1].tolist() == [12, 13, 14, 15]


def test_a_copy_of_a_loader_has_its_own_workers():
    loader = DataLoader(Calls(lambda _: os.getpid(), 1), num_workers=1, persistent_workers=True)
    assert list(loader) == list(loader) != list(copy.deepcopy(loader))


class Picky(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


@pytest.mark.parametrize(
    "error, caught",
    [
        (ValueError("bad one"), ValueError),
        (KeyError("bad one"), KeyError),
        (Picky("bad", "one"), RuntimeError),
    ],
)
def test_an_error_arrives_in_its_turn_and_the_epoch_goes_on(error, caught):
    def spoil_one(index):
        if index == 1:
            raise error
        return index

    epoch = iter(DataLoader(Calls(spoil_one, 4), None, num_workers=2))
    assert next(epoch) == 0
    with pytest.raises(caught, match=r"(?s)worker process 1:\n.*in spoil_one\n.*bad one"):
        next(epoch)
    assert list(epoch) == [2, 3]


class Unopenable(reftorch.utils.data.IterableDataset):
    def __iter__(self):
        raise FileNotFoundError("no shard")


@pytest.mark.parametrize(
    "options, caught, text",
    [
        ({"dataset": range(3), "worker_init_fn": lambda id: 1 / 0}, ZeroDivisionError, "by zero"),
        ({"dataset": Unopenable()}, FileNotFoundError, "no shard"),
        ({"dataset": range(3), "collate_fn": lambda _: threading.Lock()}, TypeError, "pickle"),
        ({"dataset": [[1], [1, 2]], "batch_size": 2}, RuntimeError, "equal size"),
        ({"dataset": reftorch.ones(2, requires_grad=True)}, RuntimeError, "detach"),
        ({"dataset": Calls(lambda _: os._exit(3))}, RuntimeError, "unexpectedly: status 3"),
        ({"dataset": Calls(lambda _: sys.exit())}, RuntimeError, "unexpectedly: status 0"),
        ({"dataset": Calls(lambda _: signal.raise_signal(9))}, RuntimeError, "signal 9"),
    ],
)
def test_a_failure_reaches_the_loop(options, caught, text):
    with pytest.raises(caught, match=text):
        for _ in DataLoader(num_workers=2, **options):
            pass


@pytest.fixture
def little_patience(monkeypatch):
    monkeypatch.setattr("reftorch.utils.data.pool._SECONDS_TO_FINISH", 0.1)


def test_a_death_is_noticed_while_another_worker_is_awaited(little_patience):
    dataset = Calls(lambda index: os._exit(1) if index else threading.Event().wait())
    epoch = iter(DataLoader(dataset, num_workers=2))
    with pytest.raises(RuntimeError, match=r"worker 1 .* exited"):
        next(epoch)
    with pytest.raises(RuntimeError, match="were stopped"):
        next(epoch)


def test_persistent_workers_are_replaced_after_a_death():
    loader = DataLoader(Calls(lambda _: os.getpid()), None, num_workers=1, persistent_workers=True)
    (first,) = set(loader)
    os.kill(first, signal.SIGKILL)
    with pytest.raises(RuntimeError, match="exited"):
        list(loader)
    assert len(list(loader)) == 8


def test_a_stuck_worker_times_out_and_is_killed(little_patience):
    with pytest.raises(RuntimeError, match=r"timed out after 0.05 seconds"):
        list(DataLoader(Calls(lambda _: threading.Event().wait()), num_workers=1, timeout=0.05))


def test_workers_stop_after_a_break():
    for _ in DataLoader(range(100), num_workers=2):
        workers = multiprocessing.active_children()
        break
    assert [worker.exitcode for worker in workers] == [0, 0]


@pytest.mark.parametrize(
    "options",
    [
        {"timeout": 1},
        {"num_workers": 1, "prefetch_factor": 0},
        {"num_workers": 1, "prefetch_factor": -1},
        {"multiprocessing_context": "fork"},
        {"num_workers": 1, "multiprocessing_context": "thread"},
        {"num_workers": 1, "multiprocessing_context": 3},
    ],
)
@pytest.mark.filterwarnings("ignore:Exception ignored.*_MultiProcessingDataLoaderIter")  # PyTorch's
def test_refusals(options):
    both_refuse(lambda torch: iter(torch.utils.data.DataLoader(range(3), **options)))


def start_script(tmp_path, source, **environment):
    (tmp_path / "script.py").write_text(textwrap.dedent(source))
    return subprocess.Popen(
        [sys.executable, tmp_path / "script.py"],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


@pytest.mark.parametrize("ending", ["Ctrl-C", "killed"])
def test_no_worker_outlives_the_program(tmp_path, ending):
    source = """
        import os, signal, threading
        import reftorch as torch

        def stuck(batch):
            os.write(1, b"stuck\\n")
            threading.Event().wait()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        list(torch.utils.data.DataLoader(range(9), num_workers=2, collate_fn=stuck))
    """
    script = start_script(tmp_path, source)
    assert [script.stdout.readline() for _ in range(2)] == ["stuck\n"] * 2
    if ending == "Ctrl-C":
        os.killpg(script.pid, signal.SIGINT)
    else:
        script.kill()
    # The workers hold the same pipes, so this returns only once they have gone too.
    _, complaints = script.communicate(timeout=60)
    assert complaints.count("Traceback") == (ending == "Ctrl-C")


def test_fresh_workers_give_the_same_batches_and_start_no_device(tmp_path):
    source = """
        import sys
        import reftorch as torch

        def collate(batch):
            started = "array_api_strict" in sys.modules
            return (torch.stack(batch) + torch.rand(1)).tolist(), started

        if __name__ == "__main__":
            results = []
            for method in ("fork", "spawn", "forkserver"):
                torch.manual_seed(0)
                loader = torch.utils.data.DataLoader(
                    torch.arange(5.0), 2, True, num_workers=1, collate_fn=collate,
                    multiprocessing_context=method, persistent_workers=True,
                )
                results.append(list(zip(*loader)))
            print(len({str(batches) for batches, _ in results}), [any(s) for _, s in results])
    """
    script = start_script(tmp_path, source, REFTORCH_BACKEND="strict")
    assert script.communicate(timeout=120) == ("1 [True, False, False]\n", "")
