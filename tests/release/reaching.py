"""Print how each module named on the command line can be reached. It needs a fresh process.

"at-once" is as an attribute, after `import reftorch` alone. "once-imported" is as an attribute,
after its own import. "by-import" is only through `import_module` or `from ... import`.
"""

import functools
import importlib
import sys
from types import ModuleType

import reftorch


def is_attribute(path):
    try:
        return isinstance(functools.reduce(getattr, path.split(".")[1:], reftorch), ModuleType)
    except AttributeError:
        return False


if __name__ == "__main__":
    at_once = [path for path in sys.argv[1:] if is_attribute(path)]
    for path in sys.argv[1:]:
        importlib.import_module(path)
        later = "once-imported" if is_attribute(path) else "by-import"
        print(path, "at-once" if path in at_once else later)
