"""A student's file, and putting its function in the place of the library's."""

import ast
import codecs
import contextlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from reftorch.base import shapes
from reftorch.course.failure import Failure, indented
from reftorch.course.piece import Piece

MARKER = "EXERCISE"
MOST_BYTES = 1_000_000

Watch = Callable[[str | None], None]  # is told what the student's code starts on, or None after it


def parse(path: Path) -> ast.Module:
    try:
        return ast.parse(_read(path), str(path))
    except (SyntaxError, ValueError) as error:  # a null byte gives either
        shown = "".join(traceback.format_exception_only(error)).rstrip()
        raise Failure(f"{path} is not valid Python:\n{shown}") from None


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise Failure(f"Cannot read {path}: {error.strerror}") from None
    if len(data) > MOST_BYTES:
        raise Failure(f"{path} is over {MOST_BYTES:,} bytes, so it can't be an exercise")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A letter from an older code page is harmless in a comment, and a syntax error in code.
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")


def exercise_name(path: Path) -> str:
    """Which exercise the file says that it is. None of it runs."""
    for statement in parse(path).body:
        match statement:
            case ast.Assign([ast.Name(target)], ast.Constant(str(name))) if target == MARKER:
                return name
    fix = f'Put back the line {MARKER} = "NAME", or begin with: reftorch exercise start NAME'
    raise Failure(f"{path} doesn't say which exercise it is. {fix}")


class Submission:
    def __init__(self, path: Path, piece: Piece, watch: Watch = lambda doing: None) -> None:
        self.path, self.piece, self.watch = path, piece, watch
        self.calls = 0
        self.error: Exception | None = None  # what the function raised, when last in place
        self._function = self._checked(getattr(self._load(), piece.name, None))

    def _load(self) -> ModuleType:
        module = sys.modules["student"] = ModuleType("student")
        module.__file__ = str(self.path)
        self.watch(f"the top level of {self.path}")
        try:
            exec(compile(parse(self.path), self.path, "exec"), vars(module))
        except Exception as error:
            raise Failure(f"Running {self.path} raised {self.describe(error)}") from None
        self.watch(None)
        return module

    def _checked(self, function: object) -> Callable[..., Any]:
        name, wanted = self.piece.name, _parameters(self.piece.function)
        if not callable(function):
            problem = f"{self.path} has no plain function called {name}"
        elif _parameters(function) != wanted:
            problem = f"{name} in {self.path} takes ({_parameters(function)})"
        else:
            return function
        raise Failure(f"{problem}. The library calls it as {name}({wanted})")

    @contextlib.contextmanager
    def in_place(self, doing: str) -> Iterator[None]:
        """Within this, whatever calls the library's function gets the student's.

        Modules, rules and formulas already hold our function, so it is its code that changes.
        """
        ours = self.piece.function
        saved = ours.__code__, ours.__kwdefaults__
        self.error = None
        self.watch(doing)
        ours.__code__, ours.__kwdefaults__ = _forward.__code__, {"to": self._call}
        _forget()
        try:
            yield
        finally:
            ours.__code__, ours.__kwdefaults__ = saved
            _forget()
            self.watch(None)

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        self.calls += 1
        try:
            return self._function(*args, **kwargs)
        except Exception as error:
            self.error = error
            raise

    def check_called(self, stage: str) -> None:
        """A stage that went round the student's function has shown nothing about it."""
        if not self.calls:
            raise Failure(f"The {stage} never called {self.piece.name}: a fault of reftorch's")

    def describe(self, error: Exception) -> str:
        """The error, and the last line of the student's that it passed through."""
        text = f"{type(error).__name__}: {error}"
        frames = traceback.extract_tb(error.__traceback__)
        if own := [frame.lineno or 1 for frame in frames if frame.filename == str(self.path)]:
            line = _read(self.path).splitlines()[own[-1] - 1].strip()
            text += f"\n\n{self.path}, line {own[-1]}:\n{indented(line)}"
        if sum(frame.name == _forward.__name__ for frame in frames) > 1:
            text += f"\n\nYour code calls the library's {self.piece.name}, which is now your code."
        return text


def _forward(*args: Any, to: Callable[..., Any], **kwargs: Any) -> Any:
    return to(*args, **kwargs)


def _forget() -> None:
    """Empty the caches, which hold answers that came from another version of the piece."""
    for function in shapes.CACHES:
        function.cache_clear()


def _parameters(function: Callable[..., Any]) -> str:
    return ", ".join(inspect.signature(function).parameters)
