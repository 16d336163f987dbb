"""Turns a column of times into blocks of milliseconds since 1970, with 0 where a row has none."""

from cpython cimport array
from libc.stdint cimport int64_t

from .arrow cimport Chunk, Column, index_at, is_null

import array
from datetime import UTC, datetime, timedelta
from operator import index

from .arrow import not_times

cdef enum:
    BLOCK_ROWS = 4096

# The end of the year 9999. A larger number is a count of microseconds or nanoseconds.
cdef int64_t LATEST = 253_402_300_799_999
cdef array.array NO_TIMES = array.array("q")
cdef object EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
cdef object MILLISECOND = timedelta(milliseconds=1)


cdef object out_of_range(int64_t row):
    return ValueError(f"the timestamp of row {row} is before 1970, or too large to be milliseconds")


cdef inline int64_t milliseconds_at(const Column* column, int64_t row) noexcept:
    """A time before 1970, or one that would overflow, gives -1."""
    if not column.index_format or is_null(column.index_validity, column.index_offset + row):
        return 0
    cdef int64_t ticks = index_at(column, row)
    if column.ticks_per_second == 1:
        return ticks * 1000 if 0 <= ticks <= LATEST else -1
    return ticks // (column.ticks_per_second // 1000) if ticks >= 0 else -1


def from_chunks(chunks):
    cdef Chunk chunk
    cdef array.array block
    cdef int64_t base = 0, first, position
    for chunk in chunks:
        for first in range(0, chunk.column.length, BLOCK_ROWS):
            block = array.clone(NO_TIMES, min(chunk.column.length - first, <int64_t>BLOCK_ROWS), False)
            for position in range(len(block)):
                block.data.as_longlongs[position] = milliseconds_at(&chunk.column, first + position)
                if not 0 <= block.data.as_longlongs[position] <= LATEST:
                    raise out_of_range(base + first + position)
            yield block
        base += chunk.column.length


cdef object milliseconds_of(time, int64_t row):
    if time is None:
        return 0
    if isinstance(time, datetime):
        if time != time:  # pandas' NaT
            return 0
        if time.utcoffset() is None:
            raise ValueError(f"the timestamp of row {row} is a datetime with no time zone. Give it one")
        return (time - EPOCH) // MILLISECOND
    if isinstance(time, bool) or not hasattr(time, "__index__"):
        raise not_times(f"{type(time).__name__}, as in row {row}")
    return index(time)


def from_objects(times):
    cdef array.array block = array.clone(NO_TIMES, BLOCK_ROWS, False)
    cdef int64_t row = 0
    cdef object most = LATEST
    for time in times:
        if type(time) is not int:
            time = milliseconds_of(time, row)
        if not 0 <= time <= most:
            raise out_of_range(row)
        block.data.as_longlongs[row % BLOCK_ROWS] = time
        row += 1
        if row % BLOCK_ROWS == 0:
            yield block
            block = array.clone(NO_TIMES, BLOCK_ROWS, False)
    yield block[:row % BLOCK_ROWS]
