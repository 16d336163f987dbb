"""A shorter way into `Rule.partition` for the usual call. Getting in costs more than the hash does."""

from cpython.object cimport PyObject, PyTypeObject
from cpython.tuple cimport PyTuple_GET_ITEM

from .rule cimport Rule, place_span
from .spans cimport Span, absent, view_in_place


cdef extern from "rules/fastcall.h":
    ctypedef struct PyMethodDef:
        pass
    ctypedef void* FastMethod "kp_fast_method"

    int small_count "kp_small_count"(PyObject* number)
    void define_method "kp_define_method"(PyMethodDef*, const char* name, FastMethod, const char* doc)
    object PyDescr_NewMethod(PyTypeObject* owner, PyMethodDef* definition)
    object PyObject_Vectorcall(object function, PyObject** arguments, size_t count, PyObject* keywords)


cdef enum:
    READY_MADE = 1024

cdef tuple ready_made = tuple(range(READY_MADE))
cdef object general_partition = Rule.partition


cdef object partition(PyObject* self, PyObject** arguments, Py_ssize_t count, PyObject* keywords):
    cdef Span key
    cdef int chosen, partitions = small_count(arguments[1]) if count == 2 and keywords == NULL else 0
    if partitions > 0:
        if view_in_place(arguments[0], &key):
            chosen = place_span(<Rule>self, key, None, None, partitions, absent())
        else:
            chosen = (<Rule>self).place(<object>arguments[0], None, None, partitions, absent())
        return <object>PyTuple_GET_ITEM(ready_made, chosen) if chosen < READY_MADE else chosen
    return PyObject_Vectorcall(general_partition.__get__(<object>self), arguments, count, keywords)


cdef PyMethodDef definition
define_method(
    &definition, "partition", <FastMethod>partition,
    "partition($self, key, partitions, *, value=None, headers=None)\n--\n\n"
    "Return the partition of one record, on a topic with this many partitions.",
)


def method_for(type strategy not None):
    """Return `partition` as a method of exactly this class, which the interpreter then calls directly."""
    if not issubclass(strategy, Rule):
        raise TypeError(f"{strategy.__name__} is not a Rule")
    return PyDescr_NewMethod(<PyTypeObject*>strategy, &definition)
