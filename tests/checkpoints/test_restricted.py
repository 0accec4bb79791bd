"""What a file may not do, and how the user allows more."""

import argparse
import io
import pickle
import sys
from collections import OrderedDict, defaultdict

import numpy as np
import pytest
import torch as pytorch

import reftorch
from checkpoint_files import FORMATS, literal, loaded, saved, tagged, zipped
from reftorch import serialization


def program(instructions):
    """A checkpoint with this pickle, and one storage of four float32."""
    return zipped({"data.pkl": b"\x80\x02" + instructions + b".", "data/0": bytes(16)})


def storage(length=4, key="0"):
    fields = literal("storage") + b"ctorch\nFloatStorage\n" + literal(key) + literal("cpu")
    return b"(" + fields + literal(length) + b"tQ"


def tensor(offset=0, shape=(4,), strides=(1,), **options):
    arguments = b"".join(map(literal, (offset, shape, strides, False, None)))
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage(**options) + arguments + b"tR"


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("options", FORMATS.values(), ids=FORMATS)
def test_a_file_runs_code_only_when_it_is_trusted(tmp_path, options):
    data = saved(reftorch, Touching(mark := tmp_path / "mark"), **options)
    with pytest.raises(pickle.UnpicklingError, match="weights_only=False"):
        loaded(reftorch, data)
    assert not mark.exists()
    loaded(reftorch, data, weights_only=False).close()
    assert mark.exists()


def test_the_environment_can_insist_or_relent(monkeypatch):
    data = saved(reftorch, argparse.Namespace(a=1))
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    assert loaded(reftorch, data).a == 1
    with pytest.raises(pickle.UnpicklingError):
        loaded(reftorch, data, weights_only=True)
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(pickle.UnpicklingError):
        loaded(reftorch, data, weights_only=False)


def test_a_file_imports_nothing():
    plain = saved(reftorch, reftorch.ones(1))
    for data in (program(b"ccolorsys\nx\n"), tagged(plain, "array-api:colorsys")):
        with pytest.MonkeyPatch.context() as patch:
            patch.delitem(sys.modules, "colorsys", raising=False)
            with pytest.raises(RuntimeError, match="colorsys"):
                loaded(reftorch, data)
            assert "colorsys" not in sys.modules


def test_the_well_formed_tensor_loads():
    assert loaded(reftorch, program(tensor(1, (3, 10**12), (1, 0)))).shape == (3, 10**12)


HUGE = tensor(shape=(10**12,), strides=(0,))
FORBIDDEN = {
    "past the end": tensor(offset=1),
    "a long stride": tensor(strides=(2,)),
    "a large size": tensor(shape=(10**12,)),
    "a negative stride": tensor(offset=3, strides=(-1,)),
    "a negative offset": tensor(offset=-1),
    "a negative size": tensor(shape=(-1,)),
    "a fractional size": tensor(shape=(2.0,)),
    "too few strides": tensor(shape=(2, 2)),
    "too many dimensions": tensor(shape=(1,) * 65, strides=(1,) * 65),
    "too many elements": tensor(shape=(2**40, 2**40), strides=(0, 0)),
    "too many, of none": tensor(shape=(0, 2**40, 2**40), strides=(0, 0, 0)),
    "a storage larger than its data": tensor(length=10**12),
    "a missing storage": tensor(key="1"),
    "a large bytearray": b"c__builtin__\nbytearray\n" + literal((10**12,)) + b"R",
    "large bytes": b"c__builtin__\nbytes\n" + literal((10**12,)) + b"R",
    "a large tensor": b"ctorch\nTensor\n" + literal((10**12,)) + b"R",
    "a large new tensor": b"ctorch\nFloatTensor\n" + literal((10**12,)) + b"\x81",
    "a large storage": b"ctorch.storage\nUntypedStorage\n" + literal((10**12,)) + b"R",
    "a long string": b"\x8e" + (10**12).to_bytes(8, "little"),
    "a set of a tensor": b"c__builtin__\nset\n" + HUGE + b"\x85R",
    "a dict of a tensor": b"ccollections\nOrderedDict\n]" + HUGE + b"a\x85R",
    "items for a tensor": HUGE + b"K\x00K\x01s",
    "a device that imports": b"ctorch\ndevice\n" + literal(("array-api:colorsys",)) + b"R",
    "another codec": b"c_codecs\nencode\n" + literal(("a", "rot13")) + b"R",
    "altering a dtype": b"ctorch\nfloat32\n" + literal({"itemsize": 1}) + b"b",
    "altering a class": b"ctorch\nTensor\n" + literal((None, {"numel": 1})) + b"b",
    "altering a tensor": tensor() + literal((None, {"_offset": 99})) + b"b",
    "hiding a method": b"ccollections\nOrderedDict\n)R" + literal({"items": 1}) + b"b",
    "a function of ours": b"ctorch\nzeros\n" + literal((10**12,)) + b"R",
    "a module that ours import": b"creftorch.serialization.files\nos\n",
    "a deep key": b"})" + b"\x85" * 5000 + b"Ns",
    "a key that doubles": b"})" + b"q\x00h\x00\x86" * 100 + b"Ns",
}


@pytest.mark.parametrize("instructions", FORBIDDEN.values(), ids=FORBIDDEN)
def test_a_hostile_pickle_is_refused(instructions):
    with pytest.raises(pickle.UnpicklingError, match=r"^load: the file") as caught:
        loaded(reftorch, program(instructions))
    assert not isinstance(caught.value.__cause__, MemoryError)


def test_a_trusted_file_has_its_layouts_checked_too():
    with pytest.raises(RuntimeError, match="reaches outside"):
        loaded(reftorch, program(tensor(offset=1)), weights_only=False)


def test_a_class_that_is_not_defined_here():
    with pytest.raises(AttributeError, match=r"__main__\.Net must exist first"):
        loaded(reftorch, program(b"c__main__\nNet\n"), weights_only=False)


def test_a_far_place_in_the_memo_costs_nothing():
    assert loaded(reftorch, program(b"K\x07r\xff\xff\xff\x7f")) == 7


def test_safe_globals_lasts_for_its_block():
    data = saved(pytorch, [argparse.Namespace(x=pytorch.ones(1)), defaultdict(list, a=[1])])
    needed = ["argparse.Namespace", "collections.defaultdict", "builtins.list"]
    assert serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data)) == needed
    with serialization.safe_globals([argparse.Namespace, defaultdict, list]):
        with serialization.safe_globals([list]):
            pass
        options, lists = loaded(reftorch, data)
    assert options.x.tolist() == [1] and lists == {"a": [1]} and lists.default_factory is list
    with pytest.raises(pickle.UnpicklingError) as caught:
        loaded(reftorch, data)
    assert all(path in str(caught.value) for path in needed)


def test_add_safe_globals_lasts_and_takes_other_paths():
    class Moved:
        __slots__ = ("a",)

    data = program(b"cold\nName\n)\x81" + literal((None, {"a": 1})) + b"b")
    serialization.add_safe_globals([(Moved, "old.Name")])
    try:
        assert serialization.get_safe_globals() == [(Moved, "old.Name")]
        assert loaded(reftorch, data).a == 1
    finally:
        serialization.clear_safe_globals()
    assert serialization.get_safe_globals() == []
    with pytest.raises(TypeError, match="a class, a function"):
        serialization.add_safe_globals(["old.Name"])


def test_numpy_values_load_once_they_are_listed():
    data = saved(pytorch, {"best": np.float64(0.5), "counts": np.arange(3)})
    with pytest.raises(pickle.UnpicklingError, match="numpy"):
        loaded(reftorch, data)
    makers = [np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0], np.ndarray, np.dtype]
    with serialization.safe_globals(makers):
        values = loaded(reftorch, data)
    assert values["best"] == 0.5 and values["counts"].tolist() == [0, 1, 2]


class Marked(reftorch.Tensor):
    pass


def test_a_subclass_of_tensor_must_be_listed():
    data = saved(reftorch, OrderedDict(x=Marked([1.0])))
    with pytest.raises(pickle.UnpicklingError, match="Marked"):
        loaded(reftorch, data)
    with serialization.safe_globals([Marked]):
        assert type(loaded(reftorch, data)["x"]) is Marked
