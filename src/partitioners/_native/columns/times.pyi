from array import array
from collections.abc import Iterable, Iterator

from partitioners._native.columns.arrow import Chunk

def from_chunks(chunks: Iterable[Chunk]) -> Iterator[array[int]]: ...
def from_objects(times: Iterable[object]) -> Iterator[array[int]]: ...
