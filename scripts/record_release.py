"""Record what a release promises, for tests/release to hold every later version to.

Run it in the release's own environment, with the `test` extra:

    python scripts/record_release.py tests/fixtures/release-VERSION
"""

import argparse
import io
import json
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import reftorch

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from release import command, pickled_names, saved, surface  # noqa: E402

Callables = list[tuple[list[str], Any]]


def write(path: Path, heading: str, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in [f"# {heading}", *lines]), encoding="utf-8")


def module_lines() -> list[str]:
    public = surface.public_modules()
    shared = [name for name in public if name not in surface.FOR_BACKENDS]
    reaching = [sys.executable, str(TESTS / "release" / "reaching.py"), *shared]
    reached = subprocess.check_output(reaching, text=True).splitlines()
    return sorted([*reached, *(name for name in surface.all_modules() if name not in shared)])


def variables() -> list[str]:
    """Those of the table of settings, and PyTorch's own that the page on checkpoints names."""
    docs = Path(reftorch.__file__).parents[1] / "docs"
    table = re.findall(r"^\| `([A-Z_]+)` \|", (docs / "backends.md").read_text("utf-8"), re.M)
    return table + re.findall(r"`(TORCH_[A-Z_]+)`", (docs / "checkpoints.md").read_text("utf-8"))


def saved_cases(failures: list[str]) -> dict[str, bytes]:
    """Each case's files and results. A file that the release itself can't use is left out."""
    files = {}
    for name in saved.CASES:
        expected = saved.use(name, saved.make(name))
        files[f"{name}.json"] = json.dumps(expected, allow_nan=False).encode()
        for suffix, (dump, load) in saved.FORMATS.items():
            try:
                data = dump(saved.make(name))
                problem = next(saved.differences(saved.use(name, load(data)), expected), None)
            except Exception as error:
                problem = f"{type(error).__name__}: {str(error).splitlines()[0]}"
            if problem:
                failures.append(f"{name}.{suffix}: {re.sub(r' at 0x[0-9a-f]+', '', problem)}")
            else:
                files[f"{name}.{suffix}"] = data
    return files


def pickled_paths(callables: Callables, failures: list[str]) -> list[str]:
    paths = [(pickled_names.path_of(value), " ".join(names)) for names, value in callables]
    failures += [f"pickle of {names}" for path, names in paths if path is None]
    return sorted(f"{path} {names}" for path, names in paths if path)


def saved_callables(callables: Callables, failures: list[str]) -> bytes:
    """`save` names functions and classes in a way of its own, mostly by PyTorch's paths."""
    dump, load = saved.FORMATS["pt"]
    kept = []
    for names, value in callables:
        try:
            is_kept = load(dump(value)) is value
        except Exception:
            is_kept = False
        if is_kept:
            kept.append((names, value))
        else:
            failures.append(f"save of {' '.join(names)}")
    return bytes(dump(kept))


def write_archive(path: Path, files: dict[str, bytes]) -> None:
    with tarfile.open(path, "w:xz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def record(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    names = list(surface.describe(saved.examples()))
    callables = pickled_names.callables(names)
    failures: list[str] = []
    files = saved_cases(failures) | {"callables": saved_callables(callables, failures)}
    paths = pickled_paths(callables, failures)

    write_archive(folder / saved.ARCHIVE, files)
    write(folder / "names.txt", "Public names. tests/release/surface.py has the format.", names)
    write(folder / "modules.txt", "Modules, and how the public ones are reached.", module_lines())
    write(folder / "pickled-names.txt", "The path in a pickle, and its public names.", paths)
    write(folder / "command.txt", "The command, and the entry points.", command.describe())
    write(folder / "variables.txt", "Environment variables.", variables())
    write(folder / "not-saved.txt", "What the release could not save and load again.", failures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if (folder / saved.ARCHIVE).exists():
        parser.error(f"{folder} already holds a release's records, which must not change")
    record(folder)
    print(f"Recorded {Path(reftorch.__file__).parent} in {folder}")
