/* The few calls of CPython's that let `partition` skip generic argument parsing. */
#ifndef KP_FASTCALL_H
#define KP_FASTCALL_H

#include <Python.h>

typedef PyObject *(*kp_fast_method)(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);

/* The value of an int from 1 to 2^30 - 1, read without a call; for anything else, 0 or less. */
static inline int kp_small_count(PyObject *number) {
    if (!PyLong_CheckExact(number))
        return 0;
#if PY_VERSION_HEX >= 0x030C0000
    PyLongObject *integer = (PyLongObject *)number;
    return PyUnstable_Long_IsCompact(integer) ? (int)PyUnstable_Long_CompactValue(integer) : 0;
#else
    return Py_SIZE(number) == 1 ? (int)((PyLongObject *)number)->ob_digit[0] : 0;
#endif
}

/* Binds a method descriptor and calls it. Not inline: it would make the usual call save more registers. */
static Py_NO_INLINE PyObject *kp_call_method(PyObject *method, PyObject *self, PyObject *const *arguments,
                                             Py_ssize_t count, PyObject *keywords) {
    PyObject *bound = Py_TYPE(method)->tp_descr_get(method, self, (PyObject *)Py_TYPE(self));
    PyObject *result = bound ? PyObject_Vectorcall(bound, arguments, (size_t)count, keywords) : NULL;
    Py_XDECREF(bound);
    return result;
}

static inline void kp_define_method(PyMethodDef *definition, const char *name, kp_fast_method function,
                                    const char *doc) {
    definition->ml_name = name;
    definition->ml_meth = (PyCFunction)(void (*)(void))function;
    definition->ml_flags = METH_FASTCALL | METH_KEYWORDS;
    definition->ml_doc = doc;
}

#endif
