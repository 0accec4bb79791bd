"""The functions that WGSL lacks or gets wrong. A kernel is given only those that it uses.

Each paragraph of the .wgsl files defines one name. The dialect finds the function for a primitive
by its name, such as `float_exp` or `long_add`.
"""

import functools
import re
from importlib import resources

_DEFINITION = re.compile(r"^(?:fn|const|alias|struct) (\w+)", re.MULTILINE)


@functools.cache
def definitions() -> dict[str, str]:
    found = {}
    for file in resources.files(__name__).iterdir():
        if file.name.endswith(".wgsl"):
            for paragraph in file.read_text("utf-8").split("\n\n"):
                if defined := _DEFINITION.search(paragraph):
                    found[defined[1]] = re.sub(r" *//.*", "", paragraph).strip()
    return found


def needed_by(source: str) -> list[str]:
    """The definitions that `source` uses, directly or not. WGSL takes them in any order."""
    known, needed, waiting = definitions(), {}, [source]
    while waiting:
        for name in re.findall(r"\w+", waiting.pop()):
            if name in known and name not in needed:
                needed[name] = known[name]
                waiting.append(known[name])
    return list(needed.values())
