"""What the tests of checkpoints save, and ways to make files that no `save` would write."""

import io
import pickle
import zipfile
from collections import Counter, OrderedDict

from oracle import sample

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32"]
DTYPES += ["float64", "complex64", "complex128"]
FORMATS = {"zip": {}, "legacy": {"_use_new_zipfile_serialization": False}}


def assortment(torch):
    """The checkpoints in tests/fixtures hold exactly this, so it can't change."""
    block = torch.arange(24.0, device="cpu").reshape(2, 3, 4)
    weight = torch.nn.Parameter(block[0].clone().t())
    weight.note = "kept"
    weights = OrderedDict(weight=block[1])
    weights._metadata = OrderedDict({"": {"version": 1}})
    return {
        "views": [block, block.permute(2, 0, 1), block[1, :, 1::2], block[0, 2].expand(3, 4)],
        "edges": [block[:0], torch.zeros(0, 2, device="cpu"), block[1, 1, 1]],
        "dtypes": [block[0, 0].to(getattr(torch, name)) for name in DTYPES],
        "leaves": [weight, block[0].clone().requires_grad_()],
        "weights": weights,
        "plain": [
            None,
            True,
            2**70,
            0.5,
            1j,
            "é",
            b"\xff",
            bytearray(b"a"),
            {(1, 2)},
            Counter("aa"),
        ],
        "torch": [torch.Size([2, 3]), torch.bfloat16, torch.device("cuda:1"), torch.strided],
    }


def check_assortment(torch, loaded):
    """`loaded` is `assortment(torch)`, down to strides, classes and sharing."""
    expected = assortment(torch)
    assert list(loaded) == list(expected)
    for group in ("views", "edges", "dtypes", "leaves"):
        assert list(map(_facts, loaded[group])) == list(map(_facts, expected[group]))
    for group in ("plain", "torch"):
        assert [(type(x), x) for x in loaded[group]] == [(type(x), x) for x in expected[group]]
    assert type(loaded["weights"]) is OrderedDict
    assert loaded["weights"]._metadata == {"": {"version": 1}}
    loaded["views"][0][1, 0, 1] = -1
    assert loaded["views"][2][0, 0] == loaded["weights"]["weight"][0, 1] == -1


def _facts(x):
    layout = (x.shape, x.stride(), x.storage_offset())
    return type(x), x.dtype, x.device, layout, x.requires_grad, x.tolist(), vars(x)


def trained(torch, model, optimizer, steps):
    for step in range(steps):
        optimizer.zero_grad()
        model(sample(torch, 5, 3, seed=step)).square().sum().backward()
        optimizer.step()
    return model.state_dict()


def saved(torch, value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def loaded(torch, data, *args, **options):
    return torch.load(io.BytesIO(data), *args, **options)


def entries(data):
    """A zip checkpoint's entries, by their names within its folder."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def zipped(named, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in named.items():
            archive.writestr(f"folder/{name}", data)
    return file.getvalue()


def edited(data, old, new):
    """A zip checkpoint with a change in its pickle, and the right checksums."""
    named = entries(data)
    assert old in named["data.pkl"]
    return zipped({**named, "data.pkl": named["data.pkl"].replace(old, new)})


def literal(value):
    """The instructions that make a plain value."""
    return pickle.dumps(value, 2)[2:-1]


def tagged(data, location):
    """A zip checkpoint, as if it had been saved from another device."""
    return edited(data, b"X\x03\x00\x00\x00cpu", literal(location).removesuffix(b"q\x00"))
