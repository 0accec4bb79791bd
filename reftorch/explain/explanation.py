"""What every explanation can do: print itself, show itself in Jupyter, and be saved."""

import os
from collections.abc import Callable
from pathlib import Path

from reftorch.base import errors
from reftorch.base.frames import entry_point


class Explanation:
    def text(self) -> str:
        raise NotImplementedError

    def _formats(self) -> dict[str, Callable[[], str]]:
        return {".txt": lambda: self.text() + "\n"}

    @entry_point
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to a file, in the format that the name ends with."""
        file, formats = Path(path), self._formats()
        if file.suffix.lower() not in formats:
            problem = f"the file's name must end with {' or '.join(formats)}, got {file.name!r}"
            raise errors.value("save", problem)
        file.write_text(formats[file.suffix.lower()](), encoding="utf-8")

    def __repr__(self) -> str:
        return self.text()


class Picture(Explanation):
    def svg(self) -> str:
        raise NotImplementedError

    def _formats(self) -> dict[str, Callable[[], str]]:
        return {".svg": self.svg, **super()._formats()}

    def _repr_svg_(self) -> str:
        return self.svg()
