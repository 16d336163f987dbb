"""The quick way to a field of JSON. What it declines goes to `JsonField`, which defines the result."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject

from .frames cimport FRAME_SIZE
from .spans cimport copy, view, view_in_place

from .spans import to_bytes


cdef extern from "kernels/json.h" nogil:
    enum:
        NO_INDEX "KP_JSON_NO_INDEX"
        HUGE_INDEX "KP_JSON_HUGE_INDEX"
    void choose_utf8_check "kp_choose_utf8_check"()
    bint find_in_json "kp_json_find"(
        const uint8_t* text, ptrdiff_t size, const Step* steps, ptrdiff_t count, uint8_t* room,
        const uint8_t** found, ptrdiff_t* found_size,
    )

cdef enum:
    MOST_INDEX_DIGITS = 9

choose_utf8_check()


@cython.final
cdef class JsonScanner:
    def __cinit__(self, definition):
        cdef tuple steps = definition.path.steps
        if not steps or not all(steps):
            raise ValueError("a path needs steps, and each step a name")
        self.definition, self.unframes, self.count = definition, definition.unframes, len(steps)
        self.names = [step.encode("utf-8", "surrogatepass") for step in steps]
        self.steps = <Step*>PyMem_Calloc(self.count, sizeof(Step))
        if self.steps == NULL:
            raise MemoryError
        for at, step in enumerate(steps):
            self.steps[at].name, self.steps[at].size = <bytes>self.names[at], len(self.names[at])
            self.steps[at].index = NO_INDEX
            if step.isdecimal():
                self.steps[at].index = int(step) if len(step) <= MOST_INDEX_DIGITS else HUGE_INDEX

    def __dealloc__(self):
        PyMem_Free(self.steps)

    def find(self, text, str part):
        """As `JsonField.find`, but the result is in bytes where the scan gave it."""
        cdef Span whole, found
        cdef uint8_t[JSON_ROOM] room
        if view_in_place(<PyObject*>text, &whole) and self.scan(whole, room, &found):
            return copy(found)
        return self.definition.find(text, part)

    cdef bint scan(self, Span text, uint8_t* room, Span* found) noexcept nogil:
        """Point `found` into the text or into `room`, of JSON_ROOM bytes. Return False to decline."""
        cdef ptrdiff_t size = 0
        if text.data == NULL:
            found[0] = text
            return True
        if self.unframes and text.size > FRAME_SIZE and text.data[0] == 0:
            text = Span(text.data + FRAME_SIZE, text.size - FRAME_SIZE)
        is_sure = find_in_json(text.data, text.size, self.steps, self.count, room, &found.data, &size)
        found.size = size
        return is_sure

    cdef object point_at(self, object value, Span* found):
        """Point `found` at the field of a record's value. It is valid for as long as the result is held."""
        cdef Span whole
        cdef uint8_t[JSON_ROOM] room
        if not view_in_place(<PyObject*>value, &whole):
            value = to_bytes(value)
        if view_in_place(<PyObject*>value, &whole) and self.scan(whole, room, found):
            return view(copy(found[0]), found) if found.data == room else value
        return view(self.definition.find(to_bytes(value), "value"), found)
