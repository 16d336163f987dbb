"""Chooses the class of each new confluent-kafka producer.

Replacing the name `confluent_kafka.Producer` would miss whoever has imported or subclassed it already. So
this replaces the allocator of the class itself, which every one of them ends up calling.
"""

from cpython.object cimport PyObject

from confluent_kafka.cimpl import Producer


cdef extern from "Python.h":
    ctypedef struct RawType "PyTypeObject"

    ctypedef object (*Allocator "newfunc")(RawType* kind, PyObject* args, PyObject* keywords)

    ctypedef struct RawType "PyTypeObject":
        Allocator tp_new


cdef Allocator stock_allocator = (<RawType*>Producer).tp_new
cdef list choosers = [None]


cdef object allocate(RawType* asked, PyObject* args, PyObject* keywords):
    kind, choose = <object><PyObject*>asked, choosers[0]
    chosen = kind if choose is None else choose(kind)
    if not issubclass(chosen, kind):
        raise TypeError(f"{chosen!r} cannot stand in for {kind!r}")
    return stock_allocator(<RawType*>chosen, args, keywords)


cdef int swap(kind, Allocator before, Allocator after) except -1:
    """Each subclass has a copy of the pointer, unless it has a `__new__`, which leads to its base's."""
    if (<RawType*>kind).tp_new == before:
        (<RawType*>kind).tp_new = after
    for subclass in type.__subclasses__(kind):
        swap(subclass, before, after)
    return 0


def substitute(choose):
    """From now on, calling a producer class builds its subclass `choose(class)`. None ends that."""
    choosers[0] = choose
    if choose is None:
        swap(Producer, allocate, stock_allocator)
    else:
        swap(Producer, stock_allocator, allocate)
