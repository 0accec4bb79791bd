"""The paths under which pickle names public functions, methods and classes.

They are often internal ones, but they stand in users' files.
"""

import io
import pickle

from release.records import resolve


class _Noting(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.paths = []

    def find_class(self, module, name):
        self.paths.append(f"{module}:{name}")
        return super().find_class(module, name)


def callables(surface_lines):
    """Each public function, method and class, once, after all its public names."""
    found = {}
    for name in (line.split()[0] for line in surface_lines):
        try:
            value = resolve(name)
        except AttributeError:  # only instances have it
            continue
        is_ours = str(getattr(value, "__module__", "")).startswith("reftorch")
        if callable(value) and is_ours and not hasattr(value, "__self__"):
            found.setdefault(id(value), ([], value))[0].append(name)
    return list(found.values())


def path_of(value):
    """None if pickle can't write it as one name."""
    try:
        reader = _Noting(pickle.dumps(value, protocol=4))
        is_same = reader.load() is value
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    return reader.paths[0] if is_same and len(reader.paths) == 1 else None


def unpickle(path):
    """What a pickle that holds only this path loads as."""
    name = path.replace(":", "\n").encode()
    return pickle.loads(pickle.PROTO + bytes([4]) + pickle.GLOBAL + name + b"\n" + pickle.STOP)


def is_named(value, names):
    """Aliases such as `abs` and `absolute` may part ways, so any one of the names will do."""
    return any(value is resolve(name) for name in names)


def breaks(lines):
    problems = []
    for path, *names in map(str.split, lines):
        try:
            if not is_named(unpickle(path), names):
                problems.append(f"{path} is not {names[0]}")
        except (ImportError, AttributeError) as error:
            problems.append(f"{path}: {error}")
    return problems
