"""Programs whose answers under torchvision are recorded, since the tests don't install it.

To record them again, with torchvision 0.28: python tests/vision/cases.py
"""

import gzip
import io
import json
import pickle
import struct
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

RECORDED = Path(__file__).with_name("recorded.json.gz")


def noise(*shape):
    return np.random.RandomState(sum(shape)).randint(0, 256, shape).astype(np.uint8)


def planes(torch, *shape):
    return torch.from_numpy(noise(*shape))


IMAGES = {
    "RGB": lambda torch: Image.fromarray(noise(7, 10, 3)),
    "L": lambda torch: Image.fromarray(noise(9, 6)),
    "bytes": lambda torch: planes(torch, 3, 7, 10),
    "floats": lambda torch: planes(torch, 3, 7, 10) / 255,
    "gray batch": lambda torch: planes(torch, 2, 1, 9, 6).double() / 255,
}

# Each is applied twice to each of IMAGES, in its older and its newer spelling.
TRANSFORMS = {
    "Resize": lambda T: T.Resize(4),
    "Resize pair": lambda T: T.Resize((9, 5), antialias=True),
    "Resize max_size": lambda T: T.Resize([5], max_size=6),
    "Resize nearest": lambda T: T.Resize(5, T.InterpolationMode.NEAREST),
    "Resize nearest-exact": lambda T: T.Resize(5, T.InterpolationMode.NEAREST_EXACT),
    "Resize bicubic": lambda T: T.Resize(8, Image.BICUBIC),
    "CenterCrop": lambda T: T.CenterCrop(4),
    "CenterCrop larger": lambda T: T.CenterCrop((10, 9)),
    "Pad": lambda T: T.Pad((1, 2), fill=1),
    "Pad edge": lambda T: T.Pad([1, 0, 2, 3], padding_mode="edge"),
    "Pad reflect": lambda T: T.Pad(2, padding_mode="reflect"),
    "Pad symmetric": lambda T: T.Pad((2, -1, -2, 1), padding_mode="symmetric"),
    "RandomCrop": lambda T: T.RandomCrop(5, padding=2, padding_mode="reflect"),
    "RandomCrop one way": lambda T: T.RandomCrop((7, 6)),
    "RandomCrop if needed": lambda T: T.RandomCrop((9, 8), pad_if_needed=True, fill=1),
    "RandomResizedCrop": lambda T: T.RandomResizedCrop(4),
    "RandomResizedCrop misfit": lambda T: T.RandomResizedCrop((3, 4), (2, 3), (0.9, 1.1)),
    "RandomHorizontalFlip": lambda T: T.RandomHorizontalFlip(),
    "RandomVerticalFlip": lambda T: T.RandomVerticalFlip(0.6),
    "RandomRotation": lambda T: T.RandomRotation(40, fill=1),
    "RandomRotation expand": lambda T: T.RandomRotation((20, 170), expand=True),
    "RandomRotation bilinear": lambda T: T.RandomRotation(
        90, T.InterpolationMode.BILINEAR, center=(2, 3), fill=1
    ),
    "Grayscale": lambda T: T.Grayscale(),
    "ColorJitter brightness": lambda T: T.ColorJitter(brightness=1.5),
    "ColorJitter contrast": lambda T: T.ColorJitter(contrast=(0.2, 2)),
    "ColorJitter saturation": lambda T: T.ColorJitter(saturation=0.9),
    "ColorJitter hue": lambda T: T.ColorJitter(hue=0.5),
    "ColorJitter": lambda T: T.ColorJitter(0.4, 0.4, 0.4, 0.1),
}


def _transformed(name, image, is_v2):
    def program(torch, vision):
        transform = TRANSFORMS[name](vision.transforms.v2 if is_v2 else vision.transforms)
        return [transform(IMAGES[image](torch)) for _ in range(2)]

    return program


CASES = {
    f"{'v2.' * is_v2}{name} of {image}": _transformed(name, image, is_v2)
    for name in TRANSFORMS
    for image in IMAGES
    for is_v2 in (False, True)
}


def picture(mode):
    return Image.fromarray(noise(3, 4, 3)).convert(mode)


# Each is given torch, the transforms and their functional forms.
CALLS = {
    "to_tensor": lambda t, T, F: [
        [F.to_tensor(picture(mode)), T.PILToTensor()(picture(mode))]
        for mode in ("1", "L", "P", "I", "F", "LA", "RGB", "RGBA", "CMYK")
    ],
    "to_tensor of arrays": lambda t, T, F: [
        T.ToTensor()(array) for array in (noise(2, 3), noise(2, 3, 4), noise(2, 3, 1) / 2)
    ],
    "to_pil_image": lambda t, T, F: [
        *(T.ToPILImage()(planes(t, channels, 2, 3)) for channels in (1, 2, 3, 4)),
        *(F.to_pil_image(planes(t, 2, 3).to(dtype)) for dtype in (t.int16, t.int32)),
        *(F.to_pil_image(planes(t, 1, 2, 3) / 256, mode) for mode in (None, "F")),
        F.to_pil_image(noise(2, 4, 3), "HSV"),
    ],
    "convert_image_dtype": lambda t, T, F: [
        T.ConvertImageDtype(new)(F.convert_image_dtype(planes(t, 1, 2, 3), old))
        for old in (t.uint8, t.int16, t.float32, t.float64)
        for new in (t.uint8, t.int8, t.int16, t.float16, t.float32)
    ],
    "Normalize": lambda t, T, F: [
        T.Normalize(mean, std, inplace)(planes(t, 2, 3, 2, 2) / 255)
        for mean, std, inplace in [
            ((0.5,), (0.2,), False),
            (0.5, 2, True),
            ((1, 2, 3), [4, 5, 6], 0),
        ]
    ],
    "a tutorial's pipeline": lambda t, T, F: T.v2.Compose(
        [
            T.v2.ToImage(),
            T.v2.RandomHorizontalFlip(),
            T.v2.ToDtype(t.float32, scale=True),
            T.v2.Normalize([0.5], [0.25]),
            T.v2.Lambda(lambda image: image.flatten()),
        ]
    )(picture("RGB")),
    "ToImage and ToDtype": lambda t, T, F: [
        T.v2.ToDtype(t.int32)(T.v2.ToImage()(image))
        for image in (noise(2, 3), noise(2, 3, 3), planes(t, 2, 3))
    ],
    "three gray channels": lambda t, T, F: [
        T.Grayscale(3)(image) for image in (picture("RGB"), picture("L"), planes(t, 3, 2, 2))
    ],
    "crop outside": lambda t, T, F: [
        F.crop(image, *box)
        for image in (picture("L"), planes(t, 1, 3, 4))
        for box in [(-1, -2, 3, 4), (2, 3, 3, 3), (-1, 1, 6, 2)]
    ],
    "pad other modes": lambda t, T, F: [
        F.pad(picture("RGB"), 1, (1, 2, 3)),
        F.pad(picture("P"), 1, padding_mode="edge").convert("RGB"),
        F.pad(picture("P"), 1, 7).convert("RGB"),
        F.pad(picture("1"), 1, padding_mode="edge"),
        T.v2.Pad(1, (1, 2, 3))(planes(t, 3, 2, 2)),
    ],
    "rotate by right angles": lambda t, T, F: [
        F.rotate(planes(t, 1, 3, 5), angle, expand=True) for angle in (0, 90, 180, -90)
    ],
    "rotate with no fill": lambda t, T, F: F.rotate(
        planes(t, 1, 4, 5) / 255, 33, T.InterpolationMode.BILINEAR
    ),
    "resize with no antialias": lambda t, T, F: F.resized_crop(
        planes(t, 1, 9, 9) / 255, 1, 2, 8, 7, [3, 2], antialias=False
    ),
    "sizes": lambda t, T, F: [
        [F.get_image_size(image), F.get_dimensions(image)]
        for image in (picture("RGBA"), planes(t, 2, 3))
    ],
    "reprs": lambda t, T, F: repr(
        T.Compose(
            [T.ToTensor(), T.PILToTensor(), T.ToPILImage(), T.ToPILImage("L"), T.Lambda(abs)]
            + [T.Normalize((0.5,), [1]), T.ConvertImageDtype(t.uint8)]
            + [make(T) for make in TRANSFORMS.values()]
        )
    ),
    "refuses a tensor to to_tensor": lambda t, T, F: F.to_tensor(t.ones(1, 2, 2)),
    "refuses a batch to to_tensor": lambda t, T, F: F.to_tensor(noise(2, 2, 2, 2)),
    "refuses channels last": lambda t, T, F: F.to_pil_image(t.ones(8, 8, 3)),
    "refuses a picture of int64": lambda t, T, F: F.to_pil_image(t.ones(1, 2, 2).long()),
    "refuses a wrong mode": lambda t, T, F: F.to_pil_image(t.ones(3, 2, 2), "L"),
    "refuses floats to int32": lambda t, T, F: F.convert_image_dtype(t.ones(1), t.int32),
    "refuses to normalize a picture": lambda t, T, F: F.normalize(picture("L"), [0], [1]),
    "refuses to normalize bytes": lambda t, T, F: F.normalize(planes(t, 1, 2, 2), [0], [1]),
    "refuses a std of zero": lambda t, T, F: F.normalize(t.ones(1, 2, 2), [0], [0]),
    "refuses three means for gray": lambda t, T, F: F.normalize(t.ones(1, 2, 2), [0] * 3, [1]),
    "refuses to resize an array": lambda t, T, F: F.resize(noise(2, 2), 3),
    "refuses three sizes": lambda t, T, F: T.Resize((1, 2, 3)),
    "refuses a small max_size": lambda t, T, F: F.resize(picture("L"), 3, max_size=3),
    "refuses three paddings": lambda t, T, F: F.pad(picture("L"), (1, 2, 3)),
    "refuses a wide hue": lambda t, T, F: T.ColorJitter(hue=0.6),
    "refuses a negative spread": lambda t, T, F: T.ColorJitter(-1),
    "refuses negative degrees": lambda t, T, F: T.RandomRotation(-1),
    "refuses two channels": lambda t, T, F: F.adjust_contrast(t.ones(2, 2, 2), 1),
}


def _called(call):
    return lambda torch, vision: call(torch, vision.transforms, vision.transforms.functional)


CASES |= {name: _called(call) for name, call in CALLS.items()}


def case(program):
    CASES[program.__name__] = program
    return program


@case
def grids(torch, vision):
    batch, grid = planes(torch, 5, 1, 2, 3) / 100 - 1, vision.utils.make_grid
    return [
        *(grid(batch), grid(list(batch), 2, 1, pad_value=0.5), grid(batch[0]), grid(batch[0, 0])),
        *(grid(batch, 3, 0, normalize=True, scale_each=each) for each in (False, True)),
        grid(batch.clone().requires_grad_(), normalize=True, value_range=(0, 1)).numpy().tolist(),
        grid(planes(torch, 2, 4, 1, 2)),
    ]


@case
def saved_image(torch, vision):
    file = io.BytesIO()
    vision.utils.save_image(planes(torch, 3, 3, 2, 3) / 199 - 0.1, file, "png", nrow=2)
    return Image.open(file)


@case
def fake_data(torch, vision):
    plain = vision.datasets.FakeData(3, (3, 4, 5), 7, random_offset=2)
    changed = vision.datasets.FakeData(
        2, (1, 2, 2), 5, vision.transforms.Compose([np.asarray, np.sum, int]), abs
    )
    return list(plain), list(changed), repr(plain)


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + bytes(array)
    )


def mnist_files():
    return {
        f"{part}-{name}-ubyte": idx(array)
        for part, count in [("train", 3), ("t10k", 2)]
        for name, array in [("images-idx3", noise(count, 4, 5)), ("labels-idx1", noise(count) % 10)]
    }


def cifar_files(protocol=2):
    names = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    contents = {
        name: {"data": noise(1, 3072) + np.uint8(label), "labels": [label]}
        for label, name in enumerate(names)
    }
    contents["batches.meta"] = {"label_names": list("abcdefghij")}
    return {name: pickle.dumps(content, protocol) for name, content in contents.items()}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def described(dataset, root):
    classes = dataset.classes, list(dataset.class_to_idx.items())
    return dataset.targets, classes, repr(dataset).replace(root, "ROOT")


@case
def mnist(torch, vision):
    transform = vision.transforms.Compose([vision.transforms.ToTensor()])
    with tempfile.TemporaryDirectory() as root:
        write(Path(root, "MNIST", "raw"), mnist_files())
        write(Path(root, "FashionMNIST", "raw"), mnist_files())
        sets = (
            vision.datasets.MNIST(root),
            vision.datasets.FashionMNIST(root, False, transform, abs),
        )
    return [[list(each), each.data, described(each, root)] for each in sets]


@case
def cifar(torch, vision):
    # torchvision takes only the real files, which it knows by their checksums.
    unchecked = mock.patch.object(
        vision.datasets.cifar, "check_integrity", lambda *_: True, create=True
    )
    with tempfile.TemporaryDirectory() as root, unchecked:
        write(Path(root, "cifar-10-batches-py"), cifar_files())
        sets = [vision.datasets.CIFAR10(root, train) for train in (True, False)]
    return [
        [
            [(image.crop((0, 0, 3, 2)), label) for image, label in each],
            each.data.shape,
            described(each, root),
        ]
        for each in sets
    ]


@case
def image_folder(torch, vision):
    file = io.BytesIO()
    picture("L").save(file, "png")
    names = "dog/2.png", "dog/10.PNG", "dog/a/1.png", "dog/notes.txt", "Zebra/1.png", "cat/1.png"
    with tempfile.TemporaryDirectory() as root:
        write(Path(root), dict.fromkeys([*names, "loose.png"], file.getvalue()))
        whole = vision.datasets.ImageFolder(root)
        some = vision.datasets.ImageFolder(
            root, loader=len, is_valid_file=lambda path: path.endswith(".txt"), allow_empty=True
        )
        paths = [
            [Path(path).relative_to(root).as_posix() for path, _ in d.imgs] for d in (whole, some)
        ]
        return whole[0], paths, described(whole, root)


def answer(name, torch, vision):
    """What a case gives, and the next random number, as plain data."""
    torch.manual_seed(0)
    try:
        return plain([CASES[name](torch, vision), torch.rand(1)], torch)
    except (TypeError, ValueError, RuntimeError) as error:
        return {"raises": type(error).__name__}


def plain(value, torch):
    if isinstance(value, torch.Tensor):
        return {"kind": str(value.dtype), "values": value.tolist()}
    if isinstance(value, Image.Image):
        return {"kind": value.mode, "values": np.asarray(value).tolist()}
    if isinstance(value, (list, tuple)):
        return [plain(item, torch) for item in value]
    return value


if __name__ == "__main__":
    import torch
    import torchvision
    import torchvision.transforms.v2

    answers = {name: answer(name, torch, torchvision) for name in CASES}
    RECORDED.write_bytes(gzip.compress(json.dumps(answers).encode(), mtime=0))
