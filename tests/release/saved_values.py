"""The other things to save: tensors and their kin, distributions, datasets and transforms."""

import functools

import numpy as np

import reftorch as torch
from reftorch import distributions, nn, vision
from reftorch.utils import data
from reftorch.vision import transforms
from reftorch.vision.transforms import v2
from release import user_code

DTYPES = """bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64
    complex64 complex128"""
FORMATS = "contiguous_format channels_last channels_last_3d preserve_format"


def _grid():
    return torch.tensor([[3.0, -1.0, 2.0], [0.5, 4.0, -2.0]])


def _as_it_is(value):
    return value


def _constants(names):
    """They must load as the very objects, since programs compare them with `is`."""
    return (
        lambda: {name: getattr(torch, name) for name in names.split()},
        lambda loaded: {name: value is getattr(torch, name) for name, value in loaded.items()},
    )


def _views():
    base = _grid()
    return [base, base.t(), base[1, ::2], base[:1].expand(2, 3), base[:0], base[0, 1]]


def _write_through(views):
    views[0].mul_(2)
    return [(view, view.stride(), view.storage_offset()) for view in views]


def _noted(tensor):
    tensor.note = "kept"
    return tensor


def _drawn_from():
    generator = torch.Generator().manual_seed(5)
    torch.randn(3, generator=generator)
    return generator


def _packed():
    return nn.utils.rnn.pack_sequence([_grid()[:1], _grid()], enforce_sorted=False)


def _result(name, *arguments):
    fields = ("values", "indices")
    return (
        lambda: getattr(torch, name)(_grid(), *arguments),
        lambda result: [result, *(getattr(result, field) for field in fields)],
    )


VALUES = {
    "tensors": (
        lambda: [_grid().abs().to(getattr(torch, name)) for name in DTYPES.split()],
        _as_it_is,
    ),
    "views": (_views, _write_through),
    "a conjugate": (lambda: torch.complex(_grid(), _grid() + 1).conj(), _as_it_is),
    "a leaf with a note": (lambda: _noted(_grid().requires_grad_()), lambda x: [x, x.note]),
    "Parameter": (lambda: _noted(nn.Parameter(_grid())), lambda x: [x, x.note]),
    "Buffer": (lambda: nn.Buffer(_grid(), persistent=False), lambda x: [x.tolist(), x.persistent]),
    "a subclass": (lambda: user_code.Tagged([1.0, 2.0]), _as_it_is),
    "channels last": (
        lambda: torch.rand(1, 2, 2, 3).to(memory_format=torch.channels_last),
        lambda x: [x, x.stride()],
    ),
    "dtypes": _constants(DTYPES),
    "memory formats": _constants(FORMATS),
    "layout": _constants("strided"),
    "tensor types": _constants("FloatTensor LongTensor"),
    "device": (lambda: torch.device("cpu"), lambda device: str(torch.ones(1).to(device).device)),
    "an indexed device": (lambda: torch.device("cuda", 1), lambda device: device.index),
    "Size": (lambda: _grid().shape, lambda size: [size, size.numel()]),
    "finfo": (lambda: torch.finfo(torch.float16), lambda info: [info.eps, info.max]),
    "iinfo": (lambda: torch.iinfo(torch.int8), lambda info: [info.min, info.max]),
    "version": (lambda: torch.__version__, lambda version: str(version)),
    "UntypedStorage": (
        lambda: _grid().untyped_storage(),
        lambda storage: [storage.nbytes(), storage.tolist()],
    ),
    "Generator": (_drawn_from, lambda g: [g.initial_seed(), torch.randn(3, generator=g)]),
    "the state of a Generator": (
        lambda: _drawn_from().get_state(),
        lambda state: torch.randn(3, generator=torch.Generator().set_state(state)),
    ),
    "PackedSequence": (_packed, lambda x: [x, nn.utils.rnn.pad_packed_sequence(x)]),
    **{f"result of {name}": _result(name, 1) for name in ("max", "min", "sort", "topk", "median")},
    **{f"result of {name}": _result(name, 1) for name in ("mode", "kthvalue", "cummax", "cummin")},
    "result of aminmax": (lambda: _grid().aminmax(), lambda result: [result.min, result.max]),
    "result of slogdet": (lambda: torch.linalg.slogdet(_grid()[:, :2]), lambda r: [r, r.sign]),
    "result of qr": (lambda: torch.linalg.qr(_grid()), lambda result: [result.Q, result.R]),
    "result of svd": (lambda: torch.linalg.svd(_grid()), lambda result: result.S),
    "result of load_state_dict": (
        lambda: nn.Linear(1, 1).load_state_dict({}, strict=False),
        lambda result: [result.missing_keys, result.unexpected_keys],
    ),
}

DISTRIBUTIONS = {
    "Bernoulli": lambda: distributions.Bernoulli(logits=_grid()),
    "Categorical": lambda: distributions.Categorical(logits=_grid()),
    "Independent": lambda: distributions.Independent(distributions.Normal(_grid(), 2.0), 1),
    "Multinomial": lambda: distributions.Multinomial(4, _grid().abs()),
    "MultivariateNormal": lambda: distributions.MultivariateNormal(_grid(), torch.eye(3) + 0.5),
    "Normal": lambda: distributions.Normal(_grid(), 2.0),
    "Uniform": lambda: distributions.Uniform(_grid(), 5.0),
}


def _sample(distribution):
    drawn = distribution.sample((2,))
    return [drawn, distribution.log_prob(drawn), distribution.batch_shape]


def _rows():
    return data.TensorDataset(torch.rand(4, 2), torch.arange(4))


DATA = {
    "TensorDataset": _rows,
    "Subset": lambda: data.Subset(_rows(), [2, 0]),
    "random_split": lambda: data.random_split(_rows(), [3, 1])[0],
    "ConcatDataset": lambda: data.ConcatDataset([_rows(), _rows()]),
    "ChainDataset": lambda: data.ChainDataset([user_code.Counting(), user_code.Counting()]),
    "DataLoader": lambda: data.DataLoader(_rows(), 2, shuffle=True, generator=_drawn_from()),
    "SequentialSampler": lambda: data.SequentialSampler(_rows()),
    "RandomSampler": lambda: data.RandomSampler(_rows()),
    "SubsetRandomSampler": lambda: data.SubsetRandomSampler([1, 3, 5]),
    "WeightedRandomSampler": lambda: data.WeightedRandomSampler([0.2, 0.3, 0.5], 4),
    "BatchSampler": lambda: data.BatchSampler(data.SequentialSampler(_rows()), 3, False),
    "DistributedSampler": lambda: data.DistributedSampler(_rows(), num_replicas=2, rank=1),
    "FakeData": lambda: vision.datasets.FakeData(2, (3, 2, 2), transform=transforms.ToTensor()),
}


def _items(source):
    return list(source) if hasattr(source, "__iter__") else [source[i] for i in range(len(source))]


TRANSFORMS = {
    "CenterCrop": (2,),
    "ColorJitter": (0.3, 0.3, 0.3, 0.1),
    "ConvertImageDtype": (torch.float64,),
    "Grayscale": (),
    "Lambda": (torch.sqrt,),
    "Normalize": ([0.5] * 3, [0.2] * 3),
    "Pad": (1,),
    "RandomCrop": (2,),
    "RandomHorizontalFlip": (1.0,),
    "RandomResizedCrop": (2,),
    "RandomRotation": (30, transforms.InterpolationMode.BILINEAR),
    "RandomVerticalFlip": (1.0,),
    "Resize": (2, transforms.InterpolationMode.BICUBIC),
    "ToPILImage": (),
}
FROM_PICTURES = ("PILToTensor", "ToTensor")


def _transform(transform, as_picture=False):
    image = torch.rand(3, 3, 3)
    out = transform(transforms.functional.to_pil_image(image) if as_picture else image)
    return out if isinstance(out, torch.Tensor) else np.array(out).tolist()


def _pipeline(package):
    return package.Compose([package.CenterCrop(2), package.ToTensor()])


def cases():
    yield from VALUES.items()
    yield from ((name, (build, _sample)) for name, build in DISTRIBUTIONS.items())
    yield from ((name, (build, _items)) for name, build in DATA.items())
    on_picture = functools.partial(_transform, as_picture=True)
    for prefix, package in (("transforms", transforms), ("v2", v2)):
        for name, arguments in TRANSFORMS.items():
            build = functools.partial(getattr(package, name), *arguments)
            yield f"{prefix}.{name}", (build, _transform)
        yield from ((f"{prefix}.{n}", (getattr(package, n), on_picture)) for n in FROM_PICTURES)
        yield f"{prefix}.Compose", (functools.partial(_pipeline, package), on_picture)
    yield "v2.ToImage", (v2.ToImage, on_picture)
    yield "v2.ToDtype", (lambda: v2.ToDtype(torch.uint8, scale=True), _transform)
