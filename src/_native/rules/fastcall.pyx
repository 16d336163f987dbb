"""A shorter way into `Rule.partition` for the usual call. Getting in costs more than the hash does."""

from cpython.object cimport PyObject, PyTypeObject
from cpython.tuple cimport PyTuple_GET_ITEM

from .hints cimport likely, unlikely
from .rule cimport Rule, place_key
from .spans cimport absent


cdef extern from "rules/fastcall.h":
    ctypedef struct PyMethodDef:
        pass
    ctypedef void* FastMethod "kp_fast_method"

    int small_count "kp_small_count"(PyObject* number)
    void define_method "kp_define_method"(PyMethodDef*, const char* name, FastMethod, const char* doc)
    object PyDescr_NewMethod(PyTypeObject* owner, PyMethodDef* definition)
    object call_method "kp_call_method"(PyObject* method, PyObject* self, PyObject**, Py_ssize_t, PyObject*)


cdef enum:
    READY_MADE = 1024

cdef tuple ready_made = tuple(range(READY_MADE))
cdef object general_partition = Rule.partition


cdef object partition(PyObject* self, PyObject** arguments, Py_ssize_t count, PyObject* keywords):
    cdef bint is_usual = count == 2 and keywords == NULL
    cdef int partitions = small_count(arguments[1]) if likely(is_usual) else 0
    if unlikely(partitions <= 0):
        return call_method(<PyObject*>general_partition, self, arguments, count, keywords)
    cdef int chosen = place_key(<Rule>self, arguments[0], None, None, partitions, absent())
    return <object>PyTuple_GET_ITEM(ready_made, chosen) if likely(chosen < READY_MADE) else chosen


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
