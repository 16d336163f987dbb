"""Sends chosen keys where they are pinned, and leaves every other record to the rule that it wraps."""

cimport cython
from libc.stdint cimport uint32_t

from .batch cimport Batch, Found, find_names, place_in_pools
from .hashes cimport murmur2
from .key_rule cimport Needs
from .layout cimport jump_within, member
from .record cimport NEEDS_SUBKEY, REFUSED
from .spans cimport absent

from partitioners.errors import ConfigError


@cython.final
cdef class PinRule(KeyRule):
    def __cinit__(self, KeyRule wrapped not None, dict pins not None, Field subkey):
        """`pins` gives each name's partitions in rising order. With several, it needs a `subkey`."""
        if subkey is None and any([len(pool) > 1 for pool in pins.values()]):
            raise ValueError("a key with several partitions needs a subkey")
        self.wrapped, self.field, self.layouts = wrapped, wrapped.field, wrapped.layouts
        self.names, self.subkey = Names(pins), subkey
        self.places = Layout(max([pool[-1] for pool in pins.values()]) + 1, list(pins.values()))
        self.reads_path = subkey is not None and subkey.name.startswith(("json:", "key:"))

    cdef Needs needs(self) noexcept:
        return self.wrapped.needs()

    cdef int choose(self, Record* record) noexcept nogil:
        if record.partitions < self.places.partitions:
            return REFUSED
        cdef int pin = -1
        if record.routed.data != NULL:
            pin = self.names.find(record.routed, murmur2(record.routed.data, record.routed.size))
        if pin < 0:
            return self.wrapped.choose(record)
        record.pool = &self.places.pools[pin]
        return member(record.pool, 0) if record.pool.size == 1 else NEEDS_SUBKEY

    cdef void choose_many(self, Batch* batch) noexcept nogil:
        cdef Found pinned
        cdef int position
        if batch.partitions < self.places.partitions:
            KeyRule.choose_many(self, batch)
            return
        self.wrapped.choose_many(batch)
        find_names(batch, &batch.routed, self.names, &pinned)
        place_in_pools(batch, &pinned, self.places.pools, self.subkey)
        for position in range(pinned.count):
            batch.marks[pinned.rows[position]] = 0

    cdef void count_many(self, const uint32_t* marks, int count, int partitions) noexcept nogil:
        self.wrapped.count_many(marks, count, partitions)

    cdef int ask(self, Record* record, object value, object headers) except -1:
        return self.wrapped.ask(record, value, headers)

    cdef int split(self, Span key, Record* record, object value, object headers) except -1:
        """Keys are split while producers run, so a record that was sent before must not fail after."""
        cdef Span subkey
        try:
            _subkey = self.subkey.find(key, value, headers, &subkey)
        except ValueError as error:
            if not self.reads_path or isinstance(error, ConfigError):
                raise
            subkey = absent()
        if subkey.data == NULL:
            return member(record.pool, 0)
        return jump_within(record.pool, murmur2(subkey.data, subkey.size))
