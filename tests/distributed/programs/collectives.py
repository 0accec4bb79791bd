"""For three ranks. Each can work out what the others hold, and so what it must receive."""

import functools
import operator
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from asserting import RANK, SIZE, refused, run_checks, same
from torch.distributed import ReduceOp

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [torch.bool, *INTEGERS, *FLOATS, torch.complex64, torch.complex128]
RANKS = range(SIZE)


def held_by(rank, dtype=torch.float32, shape=(2, 3)):
    values = torch.randint(4, shape, generator=torch.Generator().manual_seed(rank), device="cpu")
    return (values + 1j * (values == 2) if dtype.is_complex else values).to(dtype)


def strided(tensor):
    """The same values on the default device, transposed in memory and with gaps."""
    base = torch.zeros(*reversed(tensor.shape), 2, dtype=tensor.dtype)
    return base[..., 1].permute(tuple(reversed(range(tensor.ndim)))).copy_(tensor)


def combined(function, dtype, shape=(2, 3), offset=0):
    return functools.reduce(function, [held_by(offset + rank, dtype, shape) for rank in RANKS])


def every_operation(dtype, shape, laid_out):
    def of(rank):
        return held_by(rank, dtype, shape)

    def blank():
        return laid_out(of(99))

    total = combined(operator.add, dtype, shape)
    dist.all_reduce(x := laid_out(of(RANK)))
    same(x, total)
    dist.reduce(x := laid_out(of(RANK)), dst=2)
    same(x, total if RANK == 2 else of(RANK))
    dist.broadcast(x := laid_out(of(RANK)), src=1)
    same(x, of(1))
    dist.all_gather(parts := [blank() for _ in RANKS], laid_out(of(RANK)))
    same(torch.stack(parts), torch.stack([of(rank) for rank in RANKS]))
    dist.reduce_scatter(x := blank(), [laid_out(of(10 * rank + RANK)) for rank in RANKS])
    same(x, combined(operator.add, dtype, shape, offset=10 * RANK))
    sending = dist.isend(laid_out(of(RANK)), (RANK + 1) % SIZE)
    sender = dist.recv(x := blank(), (RANK - 1) % SIZE)
    assert sender == (RANK - 1) % SIZE
    same(x, of(sender))
    assert sending.wait()


def check_every_dtype_and_layout():
    for dtype in DTYPES:
        every_operation(dtype, (2, 3), strided)
    for shape in [(), (0, 3), (300, 1001)]:
        every_operation(torch.float32, shape, lambda x: x.to(torch.get_default_device()))


def check_tensors_on_a_device():
    """Each dtype and layout costs kernels there, so this takes only the awkward ones."""
    for dtype in (torch.bool, torch.bfloat16):
        dist.all_reduce(x := held_by(RANK, dtype).to(torch.get_default_device()))
        same(x, combined(operator.add, dtype))
    every_operation(torch.float32, (2, 3), strided)


def check_every_reduction():
    real = [torch.bool, *INTEGERS, *FLOATS]
    cases = [(ReduceOp.PRODUCT, operator.mul, real)]
    cases += [
        (ReduceOp.MIN, torch.minimum, real),
        (ReduceOp.MAX, torch.maximum, real),
    ]
    for name, function in [("BAND", operator.and_), ("BOR", operator.or_), ("BXOR", operator.xor)]:
        cases.append((ReduceOp[name], function, [torch.bool, *INTEGERS]))
    for op, function, dtypes in cases:
        for dtype in dtypes:
            dist.all_reduce(x := held_by(RANK, dtype), op)
            same(x, combined(function, dtype))
    dist.all_reduce(x := held_by(RANK, torch.complex64), ReduceOp.AVG)
    same(x, combined(operator.add, torch.complex64) / SIZE, 1e-6)
    dist.all_reduce(x := torch.tensor(60000.0, dtype=torch.float16, device="cpu"), ReduceOp.AVG)
    assert x == 60000  # though the sum is too large for float16


def check_joined_forms_and_rooted_lists():
    everything = torch.cat([held_by(rank) for rank in RANKS])
    dist.all_gather_into_tensor(x := torch.empty(2 * SIZE, 3), held_by(RANK))
    same(x, everything)
    dist.reduce_scatter_tensor(x := torch.empty(2, 3), everything)
    same(x, SIZE * held_by(RANK))
    parts = [torch.empty(2, 3) for _ in RANKS] if RANK == 1 else None
    dist.gather(held_by(RANK), parts, dst=1)
    dist.scatter(x, parts and parts[::-1], src=1)
    same(x, held_by(SIZE - 1 - RANK))


def check_views_and_parameters_are_written_in_place():
    base = torch.ones(4)
    dist.all_reduce(base[1::2])
    assert base.tolist() == [1, SIZE, 1, SIZE]
    dist.broadcast(weight := torch.nn.Parameter(torch.full((2,), float(RANK))), 2)
    assert weight.tolist() == [2, 2] and weight.is_leaf


def check_objects():
    dist.all_gather_object(found := [None] * SIZE, {"text": "x" * 50000 * RANK})
    assert [len(entry["text"]) for entry in found] == [0, 50000, 100000]
    dist.broadcast_object_list(items := [RANK, held_by(RANK)], src=2)
    assert items[0] == 2
    same(items[1], held_by(2))


def check_async_operations_end_in_any_order():
    tensors = [torch.full((n,), float(RANK)) for n in range(1, 6)]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    works.append(dist.barrier(async_op=True))
    while RANK == 0 and not works[2].is_completed():
        time.sleep(0.001)
    for work in reversed(works) if RANK else works:
        assert work.wait() and work.is_completed()
    assert [tensor.tolist() for tensor in tensors] == [[3] * n for n in range(1, 6)]


def check_async_returns_before_the_others_come():
    if RANK == 0:
        work = dist.barrier(async_op=True)
        assert not work.is_completed()
        dist.send(torch.ones(1), 1)
        work.wait()
        return
    if RANK == 1:
        dist.recv(torch.empty(1), 0)
    dist.barrier()


def check_tags_order_and_any_source():
    if RANK:
        works = [dist.isend(torch.tensor([RANK, n]), 0, tag=n // 2) for n in range(4)]
        assert all(work.wait() for work in works)
        return
    x, y = torch.tensor([0, 0]), torch.tensor([0, 0])
    for rank in (2, 1):
        first, second = dist.irecv(x, rank, tag=1), dist.irecv(y, rank, tag=1)
        assert second.wait() and first.wait()
        assert (x.tolist(), y.tolist()) == ([rank, 2], [rank, 3])
    found = [(dist.recv(x), *x.tolist()) for _ in range(4)]
    assert sorted(found) == [(1, 1, 0), (1, 1, 1), (2, 2, 0), (2, 2, 1)]


def check_groups():
    ends, backward = dist.new_group([2, 0]), dist.new_group([2, 1, 0], sort_ranks=False)
    assert (dist.get_rank(ends), dist.get_world_size(ends)) == [(0, 2), (-1, -1), (1, 2)][RANK]
    dist.broadcast(x := torch.tensor(RANK), group=backward, group_src=0)
    assert x == 2 and dist.get_process_group_ranks(backward) == [2, 1, 0]
    dist.all_reduce(x := torch.tensor(RANK + 1), group=ends)
    assert x == [4, 2, 4][RANK]
    if RANK != 1:
        assert (dist.get_global_rank(ends, 1), dist.get_group_rank(ends, 2)) == (2, 1)
        dist.broadcast(x := torch.tensor(RANK), 2, ends)
        assert x == 2
        with refused(ValueError, r"src is 1, but the group has \[0, 2\]"):
            dist.broadcast(x, 1, ends)
        dist.destroy_process_group(ends)
        with refused(ValueError, "destroyed"):
            dist.barrier(ends)


def check_disagreements_name_the_ranks_and_change_nothing():
    x = torch.ones(3 if RANK == 1 else 2)
    with refused(RuntimeError, r"disagree\n  ranks 0 and 2: .*\(2,\)\n  rank 1: .*\(3,\)"):
        dist.all_reduce(x)
    assert x.eq(1).all()
    with refused(RuntimeError, r"ranks 0 and 1: .*float32.*rank 2: .*int32"):
        dist.broadcast(torch.ones(2, dtype=torch.int32 if RANK == 2 else None), 0)
    with refused(RuntimeError, r"rank 0: barrier\n  ranks 1 and 2: all_reduce"):
        dist.all_reduce(torch.ones(1)) if RANK else dist.barrier()
    with refused(RuntimeError, r"rank 0: .*SUM.*ranks 1 and 2: .*MAX"):
        dist.all_reduce(torch.ones(1), ReduceOp.MAX if RANK else ReduceOp.SUM, async_op=True).wait()
    with refused(RuntimeError, r"rank 2: broadcast from rank 2"):
        dist.broadcast(torch.ones(1), RANK)
    with refused(RuntimeError, r"rank 1: new_group of \[1\]"):
        dist.new_group([RANK])
    if RANK < 2:
        with refused(RuntimeError, r"rank 0: .*\(2,\)\n  rank 1: .*\(3,\)"):
            dist.recv(x, 0) if RANK else dist.send(x, 1)
    dist.all_reduce(x := torch.ones(1))
    assert x == SIZE


def check_bad_arguments():
    x = torch.ones(2)
    for kind, pattern, call in [
        (TypeError, "must be a Tensor", lambda: dist.all_reduce([1.0])),
        (TypeError, "ReduceOp", lambda: dist.all_reduce(x, "sum")),
        (RuntimeError, "BAND", lambda: dist.all_reduce(x, ReduceOp.BAND)),
        (RuntimeError, "AVG", lambda: dist.all_reduce(x.long(), ReduceOp.AVG)),
        (ValueError, "MAX", lambda: dist.all_reduce(x.cpu() * 1j, ReduceOp.MAX)),
        (RuntimeError, "single memory location", lambda: dist.all_reduce(x.expand(2, 2))),
        (ValueError, "either src or group_src", lambda: dist.broadcast(x)),
        (ValueError, "1 tensors, for 3 ranks", lambda: dist.all_gather([x], x)),
        (RuntimeError, r"tensor_list\[1\]", lambda: dist.all_gather([x, x[:1], x], x)),
        (RuntimeError, "3 times", lambda: dist.all_gather_into_tensor(x, x)),
        (ValueError, "itself", lambda: dist.send(x, RANK)),
        (ValueError, "different ranks", lambda: dist.new_group([0, 3])),
        (ValueError, "twice", dist.init_process_group),
    ]:
        with refused(kind, pattern):
            call()


def check_a_missing_rank_runs_into_the_timeout():
    hasty = dist.new_group([0, 2], timeout=timedelta(seconds=0.2))
    if RANK == 0:
        with refused(dist.DistBackendError, "timed out after 0.2 s, waiting for rank 2"):
            dist.recv(torch.ones(1), 2, hasty)
        with refused(dist.DistBackendError, "timed out after 0.2 s, waiting for rank 2"):
            dist.all_reduce(torch.ones(1), group=hasty)
        with refused(dist.DistBackendError, "an earlier all_reduce did not finish"):
            dist.barrier(hasty)
    dist.barrier()


def check_starting_again():
    dist.destroy_process_group()
    assert not dist.is_initialized() and dist.group.WORLD is None
    with refused(ValueError, "world_size is 4, but .* it is 3"):
        dist.init_process_group(world_size=4)
    dist.init_process_group("MPI", "env://", rank=RANK, world_size=SIZE)
    dist.all_reduce(x := torch.ones(1), group=dist.group.WORLD)
    assert x == SIZE and dist.get_backend() == "mpi"


dist.init_process_group("gloo")
assert (dist.get_rank(), dist.get_world_size(), dist.get_backend()) == (RANK, 3, "gloo")
run_checks(globals())
# What is never waited for must not keep the job from ending.
dist.irecv(torch.ones(1), tag=7)
dist.all_reduce(torch.ones(1), async_op=True)
