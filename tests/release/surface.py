"""The public names of docs/api.md as lines of text, and what a later version breaks of them.

    reftorch.nn:Linear class (in_features, ...) < reftorch.nn:Module     a class, and its bases
    reftorch.nn:Linear.forward (input)                                   a function or a method
    reftorch.nn:Linear.weight                                            any other name
    reftorch.nn.modules:Linear is reftorch.nn:Linear                     a class's further name

A member is listed under the first public class that has it, and is checked in the subclasses too.
"""

import enum
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import reftorch
from release import signatures
from release.records import resolve

# torchvision isn't installed with the tests, so its paths are listed.
VISION = """datasets datasets.cifar datasets.fakedata datasets.folder datasets.mnist datasets.vision
    transforms transforms.functional transforms.v2 utils"""
OUR_OWN = ["reftorch.explain", "reftorch.vision", *(f"reftorch.vision.{m}" for m in VISION.split())]
# `Backend` and the types in its signatures, in modules whose other names are not public.
FOR_BACKENDS = {
    "reftorch.compute.backend": ["Backend", "Flags", "HostArray", "NO_FLAGS"],
    "reftorch.compute.formula": ["Array", "Formula", "Namespace"],
    "reftorch.base.dtypes": ["DType", "Number"],
    "reftorch.base.layout": ["Layout"],
    "reftorch.base.window": ["Window"],
}
_BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor"
_OTHERS = """eq ne lt le gt ge neg pos abs invert bool int float complex index len iter next
    reversed contains getitem setitem delitem call enter exit array dlpack dlpack_device"""
OPERATORS = {f"__{form}{name}__" for name in _BINARY.split() for form in ("", "r", "i")}
OPERATORS |= {f"__{name}__" for name in _OTHERS.split()}

_LINE = re.compile(
    r"(?P<name>\S+)(?: is (?P<first>\S+))?(?P<is_class> class)?"
    r"(?: (?P<signature>\(.*\)))?(?: < (?P<bases>.*))?"
)


def all_modules():
    found = pkgutil.walk_packages(reftorch.__path__, "reftorch.")
    return ["reftorch", *(module.name for module in found)]


def public_modules():
    """Packages come before what is in them, so that a class is first met by its shortest name."""
    shared = [name for name in all_modules() if name in OUR_OWN or _is_pytorchs(name)]
    return [*shared, *FOR_BACKENDS]


def _is_pytorchs(module):
    site = Path(importlib.util.find_spec("torch").origin).parents[1]
    path = site.joinpath(*module.removeprefix("ref").split("."))
    return (path / "__init__.py").is_file() or path.with_suffix(".py").is_file()


def _exported(path):
    module = importlib.import_module(path)
    if path in FOR_BACKENDS or hasattr(module, "__all__"):
        return sorted(set(FOR_BACKENDS.get(path) or module.__all__))
    if path in OUR_OWN:
        return []
    # Programs import from a file such as nn/modules/linear.py what PyTorch lists for it.
    theirs = importlib.import_module(path.removeprefix("ref"))
    return sorted(set(getattr(theirs, "__all__", ())) & set(vars(module)))


def _is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("reftorch")


def _is_public(member):
    return not member.startswith("_") or member in OPERATORS


def describe(examples):
    """The lines for this version. `examples` has instances by class, to show their attributes."""
    names = [f"{module}:{name}" for module in public_modules() for name in _exported(module)]
    classes = {}
    for name in names:
        if isinstance(resolve(name), type) and _is_ours(resolve(name)):
            classes.setdefault(resolve(name), name)
    for name in names:
        value = resolve(name)
        if not isinstance(value, type) or value not in classes:
            yield _line(name)
        elif classes[value] != name:
            yield f"{name} is {classes[value]}"
        else:
            yield from _class_lines(value, classes, examples)


def _line(name):
    has_arguments = name.endswith("__call__") or name.rpartition(".")[2] not in OPERATORS
    signature = has_arguments and _is_ours(resolve(name)) and _signature(name)
    return f"{name} {signature}" if signature else name


def _signature(name):
    """None for what can't be called, or doesn't say how."""
    value, (module, _, attributes) = resolve(name), name.partition(":")
    owner, _, member = attributes.rpartition(".")
    declared = inspect.getattr_static(resolve(f"{module}:{owner}"), member, None) if owner else None
    is_method = hasattr(declared, "__get__") and not isinstance(
        declared, (staticmethod, classmethod)
    )
    try:
        return signatures.as_text(value, is_method)
    except (TypeError, ValueError):
        return None


def _class_lines(cls, classes, examples):
    name = classes[cls]
    bases = [base for base in cls.__mro__[1:] if base in classes]
    standard = [base for base in cls.__mro__[1:-1] if base.__module__ in ("builtins", "enum")]
    base_names = [classes[b] for b in bases] + [
        f"{b.__module__}:{b.__name__}" for b in standard[:1]
    ]
    is_built_by_us = any(_is_ours(_definer(cls, step)) for step in ("__new__", "__init__"))
    signature = is_built_by_us and not issubclass(cls, enum.Enum) and _signature(name)
    yield " ".join(filter(None, [name, "class", signature, base_names and "<", *base_names]))

    members = {m for m in dir(cls) if _is_public(m) and _is_ours(_definer(cls, m))}
    members |= set(getattr(cls, "__members__", ()))
    inherited = {m for m in members for b in bases if _definer(b, m) is _definer(cls, m)}
    for member in sorted((members - inherited) | _attributes(cls, examples)):
        yield _line(f"{name}.{member}") if hasattr(cls, member) else f"{name}.{member}"


def _definer(cls, member):
    return next((base for base in cls.__mro__ if member in vars(base)), None)


def _attributes(cls, examples):
    """Those of an instance, with a layer's parameters, buffers and children."""
    if cls not in examples:
        return set()
    example = examples[cls]
    own = set(getattr(example, "__dict__", ()))
    if isinstance(example, reftorch.nn.Module):
        own |= {name for name in dir(example) if not hasattr(cls, name)}
        own -= set() if cls is reftorch.nn.Module else set(vars(reftorch.nn.Module()))
    return {name for name in own if name.isidentifier() and not name.startswith("_")}


def breaks(lines, examples):
    """All that this version has lost or changed of the recorded `lines`."""
    entries = {entry["name"]: entry for entry in map(_LINE.fullmatch, lines)}
    members = {}
    for name, entry in entries.items():
        owner, _, member = name.rpartition(".")
        if ":" in owner:
            members.setdefault(owner, {})[member] = entry["signature"]
    problems = []
    for name, entry in entries.items():
        if ":" in name.rpartition(".")[0]:
            continue
        found = _name_breaks(name, entry)
        problems += [f"{name}: {problem}" for problem in found]
        if entry["is_class"] and "is gone" not in found:
            promised = {}
            for owner in reversed([name, *(entry["bases"] or "").split()]):
                promised |= members.get(owner, {})
            problems += _member_breaks(name, promised, examples.get(resolve(name)), members)
    return problems


def _name_breaks(name, entry):
    try:
        value = resolve(name)
    except (ImportError, AttributeError):
        return ["is gone"]
    module, _, attribute = name.partition(":")
    problems = []
    exported = getattr(importlib.import_module(module), "__all__", [attribute])
    if attribute not in exported and module not in FOR_BACKENDS:
        problems.append("is not in __all__")
    if entry["first"] and value is not resolve(entry["first"]):
        problems.append(f"is not {entry['first']}")
    for base in (entry["bases"] or "").split():
        if not issubclass(value, resolve(base)):
            problems.append(f"is not a subclass of {base}")
    return problems + _signature_breaks(name, entry["signature"])


def _member_breaks(name, promised, example, members):
    cls = resolve(name)
    for member, signature in promised.items():
        if hasattr(cls, member):
            problems = _signature_breaks(f"{name}.{member}", signature)
            yield from (f"{name}.{member}: {problem}" for problem in problems)
        # Whether a subclass's instances have a base's attribute is up to the subclass.
        elif (signature or member in members.get(name, ())) and not hasattr(example, member):
            yield f"{name}.{member}: is gone"


def _signature_breaks(name, recorded):
    if recorded is None:
        return []
    current = _signature(name)
    return signatures.breaks(recorded, current) if current else ["has no signature"]
