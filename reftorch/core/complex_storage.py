"""One memory seen in two ways: as complex numbers, and as twice as many real ones.

    complex cells     a+bi    c+di
    real cells        a  b    c  d

These storages hold nothing. They translate each read and write for the storage that does.
"""

from reftorch.base.layout import Layout, contiguous
from reftorch.compute.formula import Array
from reftorch.core.storage import Borrowed, Storage


class RealCells(Borrowed):
    """The parts of a storage's complex numbers."""

    def size(self) -> int:
        return 2 * self.source.size()

    def cells(self) -> Array:
        return self.backend.flatten(self.backend.split_complex(self.source.cells()))

    def replace(self, array: Array) -> None:
        pairs = self.backend.xp.reshape(array, (self.source.size(), 2))
        self.source.replace(self.backend.join_complex(pairs))


class ComplexCells(Borrowed):
    """A storage's real numbers, taken in pairs. An odd one at the end is left out."""

    def size(self) -> int:
        return self.source.size() // 2

    def cells(self) -> Array:
        return self.read(contiguous((self.size(),)))

    def read(self, layout: Layout) -> Array:
        return self.backend.join_complex(self.source.read(layout.in_parts()))

    def replace(self, array: Array) -> None:
        self.write(contiguous((self.size(),)), array)

    def write(self, layout: Layout, values: Array) -> None:
        self.source.write(layout.in_parts(), self.backend.split_complex(values))


def translated(storage: Storage, kind: type[Borrowed]) -> Storage:
    """`storage` seen the other way. Translating twice leads back to the original."""
    return storage.source if isinstance(storage, (RealCells, ComplexCells)) else kind(storage)
