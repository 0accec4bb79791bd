"""Seeded random programs of views, in-place writes and backward, run under both libraries.

A program is a list of Python statements. Each is drawn to suit the tensors that PyTorch has so
far, and then run by both libraries, which must raise alike or leave alike tensors behind.
`python tests/random_programs.py FIRST LAST` tries more seeds, and prints the programs that differ.

What PyTorch leaves undefined is never drawn:
- a write whose input has gaps and shares cells with the destination, other than one to one;
- a write that reaches one cell twice, by a repeated index or through overlapping windows;
- anything after a refused backward pass, which has delivered some gradients and not others.

Nor are the corners in which the libraries differ, though neither gives a wrong gradient:
- a write to a view older than its base's history, which PyTorch refuses until grad_fn is read;
- a recorded write to an expanded tensor or a part of one, whose backward PyTorch refuses;
- a product for which PyTorch saves a private copy of an operand, and so misses a later write;
- arithmetic on a view made under no_grad, for which PyTorch saves what no gradient needs;
- relu with create_graph, whose gradient PyTorch links to the input by a derivative of zero.

Two more are rare enough to be left in: a hook upstream of a view that is both operands of a write
doesn't run, and the gradient of an empty view may require grad where PyTorch's does not.
"""

import collections
import contextlib
import itertools
import math
import random
import sys
import warnings

import numpy as np
import torch as pytorch

import reftorch
from oracle import sample

# Relative to a tensor's largest element. Errors grow along a program, so these exceed one step's.
TOLERANCES = {"float64": 1e-9, "float32": 1e-4}
LARGEST = 150  # elements in a tensor that is still used


class Writer:
    """Draws statements. `names` is PyTorch's namespace, in which the earlier ones have run."""

    def __init__(self, seed, names):
        self.random = random.Random(seed)
        self.names = names
        self.serial = itertools.count()
        self.once_plain = set()  # the tensors that at some time did not require grad

    def statement(self):
        """The kind of the next statement, and its source."""
        self.once_plain.update(name for name, x in self.pool() if not x.requires_grad)
        weights = {
            self.create: 1,
            self.view: 7,
            self.cut: 1,
            self.unlink: 1,
            self.compute: 5,
            self.write: 5,
            self.set_item: 3,
            self.relayout: 0.3,
            self.flag: 0.6,
            self.backward: 2,
        }
        (draw,) = self.random.choices(list(weights), list(weights.values()))
        draw = draw if len(self.pool()) > 1 else self.create
        source = draw()
        if draw not in (self.backward, self.relayout) and self.chance(0.06):
            source = f"with torch.no_grad(): {source}"
        return draw.__name__, source

    def finale(self):
        """A backward pass from some of the tensors that have a gradient."""
        name, _ = self.pick(lambda x: x.requires_grad)
        other, _ = self.pick(lambda x: x.requires_grad)
        return "backward", f"(loss({name}) + loss({other})).backward()"

    # Statements

    def create(self):
        shape = [self.choose(*[2, 3] * 10, 1, 1, 4, 4, 0) for _ in range(self.choose(1, 2, 2, 3))]
        made = self.fresh(shape, grad=self.chance(0.7))
        return f"{self.new_name()} = {made}"

    def view(self):
        name, x = self.pick()
        a, b = self.dim(x), self.dim(x)
        size = x.shape[a] if x.ndim else 1
        start = self.random.randint(0, size)
        stretched = [self.choose(1, 2, 3) if n == 1 else -1 for n in x.shape]
        suffix = self.choose(
            *[f"[{self.basic_key(x.shape)}]"] * 6,
            f".view({self.regrouping(x)})",
            f".reshape({self.regrouping(x)})",
            f".permute({self.random.sample(range(x.ndim), x.ndim)})",
            f".transpose({a}, {b})",
            f".movedim({a}, {b})",
            f".flatten({min(a, b)}, {max(a, b)})",
            f".unsqueeze({self.random.randint(0, x.ndim)})",
            self.choose(".squeeze()", f".squeeze({a})", ".t()", ".ravel()", ".contiguous()"),
            f".expand({self.choose([], [1], [2]) + stretched})",
            f".narrow({a}, {start}, {self.random.randint(min(1, size - start), size - start)})",
            f".diagonal({self.choose(0, 0, 1, -1)}, {a}, {b})",
            f".unfold({a}, {self.choose(1, 2)}, {self.choose(1, 2)})",
            self.restriding(x),
        )
        return f"{self.new_name()} = {name}{suffix}"

    def cut(self):
        name, x = self.pick(lambda x: x.ndim)
        dim = self.dim(x)
        how = self.choose(f"split(1, {dim})", f"split(2, {dim})", f"chunk(2, {dim})")
        how = self.choose(how, f"unbind({dim})")
        return f"{self.new_name()}, {self.new_name()} = ends({name}.{how})"

    def unlink(self):
        return f"{self.new_name()} = {self.pick()[0]}.{self.choose('detach()', 'data')}"

    def compute(self):
        name, x = self.pick(lambda x: not _leads_nowhere(x))
        other = self.operand(x.shape)
        right, y = self.pick(lambda y: _multiply_as_they_are(x, y) and not _leads_nowhere(y))
        if not _multiply_as_they_are(x, y) or _leads_nowhere(y):
            right = self.fresh([*x.shape[-1:], 2], grad=True)
        function = self.choose("clone", "neg", "sin", "tanh", "sigmoid", "relu")
        expression = self.choose(
            f"{name} {self.choose('+', '-', '*', '*')} {other}",
            f"{other} {self.choose('+', '*')} {name}",
            f"{name} {self.choose('+', '*', '/')} 1.5",
            f"{name}.{function}()",
            f"{name}.{function}()",
            f"{name}.sum({self.dim(x)}, keepdim={self.chance(0.5)})",
            f"{name}.mean({self.dim(x)})" if x.numel() else f"{name}.sum()",
            f"{name}{'.contiguous()' * (x.ndim > 2 and right[0] != 't')} @ {right}",
            f"{name}[{self.advanced_key(x.shape, repeats=True)}]",
        )
        return f"{self.new_name()} = {expression}"

    def write(self):
        name, x = self.destination()
        other = self.operand(x.shape, written=x)
        call = self.choose(
            f"add_({other})",
            f"sub_({other}, alpha=2)",
            f"mul_({other})",
            f"copy_({other})",
            self.choose("add_(0.5)", "mul_(-1.5)", "neg_()"),
            self.choose("relu_()", "sigmoid_()", "tanh_()", "sin_()"),
            self.choose("fill_(0.25)", "zero_()", f"fill_({self.operand((), written=x)})"),
        )
        return f"{name}.{call}"

    def set_item(self):
        name, x = self.destination()
        is_basic = self.chance(0.5) or _repeats_cells(x)
        key = self.basic_key(x.shape) if is_basic else self.advanced_key(x.shape, repeats=False)
        target = eval(f"x[{key}]", {**self.names, "x": x.detach()})
        value = self.operand(target.shape, written=target if is_basic else x, whole=is_basic)
        if value in self.names and self.names[value].shape != target.shape:
            value += ".clone()" * _share_cells(self.names[value], target)  # broadcasting makes gaps
        assignment = self.choose("=", "=", "=", "+=", "*=")
        if x._base is not None and not x.requires_grad and target.shape == x.shape:
            assignment = "="  # the first half of `+=` would leave x older than its base's history
        return f"{name}[{key}] {assignment} {self.choose(value, value, -0.75)}"

    def relayout(self):
        name, x = self.pick(lambda x: x._base is None and not x.retains_grad)
        a, b = self.dim(x), self.dim(x)
        call = self.choose(f"unsqueeze_({a})", "squeeze_()", f"transpose_({a}, {b})")
        return f"{name}.{call}"

    def flag(self):
        name, _ = self.pick()
        return self.choose(
            f"{name}.requires_grad_()",
            # PyTorch crashes on a view whose history is out of date, unless grad_fn is read first.
            f"{name}.grad_fn, {name}.register_hook(lambda g: None if g is None else g * 2)",
            f"{name}.grad_fn, {name}.retain_grad()",
            f"answer = {name}.is_leaf",
        )

    def backward(self):
        name, _ = self.pick(lambda x: x.requires_grad)
        source, _ = self.pick(lambda x: x.requires_grad and x.numel())
        keep = self.choose("", *["retain_graph=True"] * 2, "create_graph=True")
        return self.choose(
            f"loss({name}).backward({keep})",
            f"loss({name}).backward({keep})",
            f"{self.new_name()} = derivative({name}, {source}, {keep})",
        )

    # Their parts

    def choose(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def new_name(self):
        return f"t{next(self.serial)}"

    def dim(self, x):
        return self.random.randrange(max(x.ndim, 1))

    def pool(self):
        usable = _tensors(self.names).items()
        return [(name, x) for name, x in usable if x.numel() <= LARGEST and x.ndim <= 4]

    def pick(self, suits=lambda x: True):
        """A tensor that suits, if there is one. Recent ones are likelier, so that chains form."""
        pool = [(name, x) for name, x in self.pool() if suits(x)] or self.pool()
        return self.random.choice(pool[-3:] if self.chance(0.5) else pool)

    def destination(self):
        """Mostly a tensor that may be written to, and sometimes one that must be refused."""
        anything = self.chance(0.15)

        def suits(x):
            root = x if x._base is None else x._base
            is_protected = root.requires_grad and root.is_leaf
            return _is_defined_destination(x) and (anything or not is_protected)

        name, x = self.pick(lambda x: suits(x) and x._base is not None)
        if not suits(x) or self.chance(0.4):
            name, x = self.pick(suits)
        if not suits(x):
            return f"({name} * 1)", x.detach().clone()
        if name in self.once_plain and x.requires_grad and x._base is not None:
            return f"{name}.grad_fn; {name}", x
        return name, x

    def fresh(self, shape, grad):
        return f"new({list(shape)}, {self.random.randrange(1000)}, {grad})"

    def operand(self, shape, written=None, whole=True):
        """A tensor that broadcasts to `shape`, and may be read while `written` is written."""

        def suits(x):
            pairs = zip(reversed(x.shape), reversed(shape))
            fits = x.ndim <= len(shape) and all(n in (1, wanted) for n, wanted in pairs)
            fits = fits and not _leads_nowhere(x)
            return fits and (written is None or _is_defined_source(x, written, whole))

        name, x = self.pick(suits)
        return name if suits(x) else self.choose(f"{name}.sum()", self.fresh(shape, grad=True))

    def regrouping(self, x):
        shape, left = [], x.numel()
        for _ in range(self.choose(0, 1, 1, 2)):
            shape.append(self.choose(*[n for n in (1, 2, 3, 4) if left % n == 0]))
            left //= shape[-1]
        return [*shape, self.choose(left, -1)]

    def restriding(self, x):
        """An `as_strided` call that stays within the cells of a contiguous tensor."""
        if not x.is_contiguous() or x.numel() < 6:
            return "[...]"
        offset = x.storage_offset() + self.choose(0, 1)
        return f".as_strided((2, 2), {self.choose((1, 2), (3, 1), (1, 1))}, {offset})"

    def basic_item(self, size):
        if size and self.chance(0.3):
            return str(self.random.randrange(-size, size))
        return self.choose(":", ":", "1:", ":-1", "::2", "1::2", ":2", "-2:", "1:9")

    def basic_key(self, shape):
        count = self.random.randint(min(1, len(shape)), len(shape))
        if self.chance(0.2):
            items = ["...", *[self.basic_item(size) for size in shape[len(shape) - count :]]]
        else:
            items = [self.basic_item(size) for size in shape[:count]]
        if not items or self.chance(0.1):
            items.insert(self.random.randint(0, len(items)), "None")
        return ", ".join(items)

    def advanced_key(self, shape, repeats):
        if not shape or 0 in shape:
            return self.choose("True", "False")
        first = self.random.randrange(len(shape))
        items = [self.basic_item(size) for size in shape[:first]]
        if self.chance(0.4):
            covered = shape[first : self.random.randint(first + 1, len(shape))]
            flags = [self.chance(0.6) for _ in range(math.prod(covered))]
            return ", ".join([*items, f"torch.tensor({flags}).view({list(covered)})"])
        size = shape[first]
        count = self.random.randint(1, size)
        draw = self.random.choices if repeats else self.random.sample
        positions = [n - self.choose(0, size) for n in draw(range(size), k=count)]
        items.append(self.choose(f"{positions}", f"torch.tensor({positions})"))
        for size in shape[first + 1 :]:
            more = self.random.choices(range(size), k=count)
            items.append(self.choose(self.basic_item(size), f"torch.tensor({more})"))
        return ", ".join(items)


def _leads_nowhere(x):
    """Whether it is a view, made under no_grad, that claims to require grad."""
    if x._base is None or not x.requires_grad:
        return False
    return pytorch._C._autograd._get_creation_meta(x).name == "NO_GRAD_MODE"


def _multiply_as_they_are(x, y):
    """Whether PyTorch's `x @ y` needs no private copy of an operand."""
    if x.shape[-1:] != y.shape[-2:][:1]:
        return False
    if y.ndim <= 2:
        return x.ndim <= 2 or x.is_contiguous()
    return x.ndim == y.ndim == 3 and len(x) == len(y) > 1


def _cells(x):
    steps = [np.arange(size) * stride for size, stride in zip(x.shape, x.stride())]
    return np.ravel(sum(np.ix_(*steps), x.storage_offset())).tolist()


def _repeats_cells(x):
    return len(set(_cells(x))) < x.numel()


def _share_cells(a, b):
    same_storage = a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()
    return same_storage and not set(_cells(a)).isdisjoint(_cells(b))


def _is_dense(x):
    return sorted(_cells(x)) == list(range(x.storage_offset(), x.storage_offset() + x.numel()))


def _is_defined_destination(x):
    """An expanded tensor counts, since writing to it is refused."""
    if _repeats_cells(x if x._base is None else x._base):
        return False
    if x.requires_grad and _repeats_cells(x):
        return False
    return not _repeats_cells(_unexpanded(x))


def _unexpanded(x):
    return x.detach()[tuple(slice(None if step else 1) for step in x.stride())]


def _is_defined_source(source, written, whole):
    """Unless the `whole` of `written` is written, its layout doesn't say which cells are."""
    if not _share_cells(source, written):
        return True
    one_to_one = source.shape == written.shape and _cells(source) == _cells(written)
    return whole and (one_to_one or (_is_dense(source) and _is_dense(written)))


def _namespace(torch, dtype):
    """What a program's statements may use."""

    def new(shape, seed, grad):
        return sample(torch, *shape, dtype=dtype, seed=seed, grad=grad)

    def loss(x):
        return (x * sample(torch, *x.shape, dtype=dtype, seed=99, low=0.5)).sum()

    def derivative(y, x, **options):
        # A copy, since PyTorch promises neither a gradient's strides nor what it shares.
        (grad,) = torch.autograd.grad(loss(y), x, materialize_grads=True, **options)
        return grad.clone(memory_format=torch.contiguous_format)

    def ends(pieces):
        return pieces[0], pieces[-1]

    helpers = {"new": new, "loss": loss, "derivative": derivative, "ends": ends}
    return {"torch": torch, "answer": None, **helpers}


def _tensors(names):
    return {name: x for name, x in names.items() if name[0] == "t" and name[1:].isdigit()}


def _error_of(source, names):
    try:
        exec(source, names)
    except (RuntimeError, IndexError) as error:
        return error
    return None


def _compare_values(ours, theirs, tolerance, what):
    assert ours.shape == theirs.shape, f"{what}: shape {ours.shape} != {theirs.shape}"
    assert ours.requires_grad == theirs.requires_grad, f"{what}: requires_grad"
    a, b = np.array(ours.tolist()), np.array(theirs.tolist())
    limit = tolerance * np.abs(b).max(initial=1)
    assert np.abs(a - b).max(initial=0) <= limit, f"{what}: values\n{a}\n!=\n{b}"


def _compare(ours, theirs, tolerance):
    assert ours["answer"] == theirs["answer"], "the answer"
    for name, expected in _tensors(theirs).items():
        x = ours[name]
        _compare_values(x, expected, tolerance, name)
        if x.numel():
            assert x.stride() == expected.stride(), f"{name}: {x.stride()} != {expected.stride()}"
            assert x.storage_offset() == expected.storage_offset(), f"{name}: offset"
        assert (x.grad is None) == (expected.grad is None), f"{name}.grad: None in only one"
        if x.grad is not None:
            _compare_values(x.grad, expected.grad, tolerance, f"{name}.grad")


@contextlib.contextmanager
def _noting_rewritten_views(counts):
    """Count the times that backward passes through a write to a view."""
    erase = reftorch.core.regions.erase

    def counted(*args):
        counts["through a rewritten view"] += 1
        return erase(*args)

    reftorch.core.regions.erase = counted
    try:
        yield
    finally:
        reftorch.core.regions.erase = erase


def run_program(seed, dtype="float64"):
    """Check one program. Returns a count of what happened in it."""
    ours, theirs = _namespace(reftorch, dtype), _namespace(pytorch, dtype)
    writer, counts, listing = Writer(seed, theirs), collections.Counter(), []
    # Reading a view flattens its storage, so some programs are left alone until they end.
    is_watched = seed % 2 == 0
    with warnings.catch_warnings(), _noting_rewritten_views(counts):
        warnings.simplefilter("ignore", UserWarning)
        try:
            for draw in [writer.statement] * writer.random.randint(6, 24) + [writer.finale]:
                kind, source = draw()
                listing.append(source)
                expected, error = _error_of(source, theirs), _error_of(source, ours)
                assert type(error) is type(expected), f"ours: {error!r}\nPyTorch: {expected!r}"
                counts[f"{kind} refused" if error else kind] += 1
                counts["overwritten"] += "modified by an inplace" in str(error)
                if error and kind == "backward":
                    return counts
                if is_watched:
                    _compare(ours, theirs, TOLERANCES[dtype])
            _compare(ours, theirs, TOLERANCES[dtype])
        except Exception as difference:
            difference.add_note("\n    ".join([f"in program {seed}:", *listing]))
            raise
    return counts


def run_programs(seeds, dtype="float64"):
    return sum((run_program(seed, dtype) for seed in seeds), collections.Counter())


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            run_program(seed)
        except AssertionError as difference:
            print(difference, *difference.__notes__, sep="\n", end="\n\n")
