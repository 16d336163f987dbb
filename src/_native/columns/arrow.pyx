"""Opens whatever speaks the Arrow PyCapsule interface as chunks of strings or numbers, without copying it."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport memcpy, memset, strcmp

cdef dict FORMS = {
    "n": NULLS, "u": OFFSETS, "z": OFFSETS, "U": LARGE_OFFSETS, "Z": LARGE_OFFSETS, "vu": VIEWS, "vz": VIEWS,
    "w": FIXED,
}
cdef dict TYPE_NAMES = {
    **dict.fromkeys("cCsSiIlL", "integers"), **dict.fromkeys("efgd", "decimals"),
    "b": "booleans", "t": "times", "+": "nested values", "w": "UUIDs or another extension type",
    **dict.fromkeys("uUzZv", "strings"),
    "+r": "run-end encoded values", "_pli128": "128-bit numbers", "_plu128": "128-bit numbers",
}
cdef dict TICKS_PER_SECOND = {
    **dict.fromkeys("cCsSiIlL", 1000), "tss": 1, "tsm": 10**3, "tsu": 10**6, "tsn": 10**9,
}
#: As `what`, which names a column in errors, these ask for times and integers. Any other asks for strings.
TIMES, INTEGERS = "timestamps", "keys with a key_type"
cdef str NOT_TEXT = (
    "A key's partition depends on how it is serialized. For integers, give key_type='int64', 'int32', "
    "'int16' or 'text'. Else cast numbers to text if the topic's keys are text, or pass the values "
    "through partitioners.keys, as in map(keys.uuid, values)"
)


cdef str name_of(str kind):
    return TYPE_NAMES.get(kind) or TYPE_NAMES.get(kind[0], kind)


cdef bint is_extension(const char* metadata) except -1:
    cdef int32_t pairs = 0, size
    if metadata != NULL:
        memcpy(&pairs, metadata, 4)
        metadata += 4
    for position in range(2 * pairs):
        memcpy(&size, metadata, 4)
        if position % 2 == 0 and metadata[4:4 + size] == b"ARROW:extension:name":
            return True
        metadata += 4 + size
    return False


def not_strings(what, found):
    cure = NOT_TEXT if what == "keys" else "Serialize them first, or cast them to text"
    return TypeError(f"{what} must be strings or bytes, not {found}. {cure}")


def not_times(found):
    return TypeError(
        f"timestamps must be dates with a time, or whole milliseconds since 1970, not {found}. Cast them"
    )


def not_integers(found):
    return TypeError(
        f"key_type is for a column of integers, not of {found}. Cast it to integers, or leave key_type out"
    )


def not_one_column(what):
    return TypeError(f"{what} must be one column, not a table. Select it, as in table['name']")


cdef Column numbers_for(const Schema* schema, bint are_times) except *:
    cdef Column column
    kind = schema.format.decode().partition(":")[0]
    memset(&column, 0, sizeof(Column))
    column.strings.form, column.is_numbers = NULLS, True
    refusal = not_times if are_times else not_integers
    if schema.dictionary != NULL:
        raise refusal("a dictionary")
    # Such as periods and booleans, whose integers stand for something else.
    if not are_times and is_extension(schema.metadata):
        raise refusal("an extension type")
    if kind in TICKS_PER_SECOND and (are_times or kind[0] != "t"):
        column.index_format = c"l" if kind[0] == "t" else schema.format[0]
        column.ticks_per_second = TICKS_PER_SECOND[kind]
    elif kind != "n":
        is_other_time = are_times and kind[0] == "t"
        raise refusal("days, hours or durations" if is_other_time else name_of(kind))
    return column


cdef Column column_for(const Schema* schema, what) except *:
    """Return an empty column of the schema's type."""
    cdef Column column
    if strcmp(schema.format, b"+s") == 0:
        raise not_one_column(what)
    if what == TIMES or what == INTEGERS:
        return numbers_for(schema, what == TIMES)
    memset(&column, 0, sizeof(Column))
    if schema.dictionary != NULL:
        column.index_format = schema.format[0]
        schema = schema.dictionary
    cdef str kind = schema.format.decode(), width = ""
    if ":" in kind:
        kind, _, width = kind.partition(":")
    # Fixed-size extensions, such as arrow.uuid, hold other bytes than a serializer would write.
    if kind not in FORMS or (kind == "w" and is_extension(schema.metadata)):
        raise not_strings(what, name_of(kind))
    column.strings.form, column.strings.width = FORMS[kind], int(width or 0)
    return column


cdef const uint8_t* validity_of(const Array* array) noexcept:
    if array.null_count == 0:
        return NULL
    return <const uint8_t*>array.buffers[0]


cdef bint open_strings(Strings* strings, const Array* array) noexcept:
    strings.length, strings.offset, strings.validity = array.length, array.offset, NULL
    if array.length < 0 or array.offset < 0 or strings.width < 0:
        return False
    if strings.form == NULLS or array.length == 0:
        return True
    if array.n_buffers < (2 if strings.form == FIXED else 3):
        return False
    strings.validity, strings.rows = validity_of(array), array.buffers[1]
    if strings.form != FIXED and strings.rows == NULL:
        return False
    if strings.form == VIEWS:
        strings.view_buffers, strings.view_buffer_count = array.buffers + 2, array.n_buffers - 3
        strings.view_buffer_sizes = <const int64_t*>array.buffers[array.n_buffers - 1]
        return True
    # The interface gives no size for the data, so the last offset stands for it.
    strings.data_size = start_of(strings, array.length)
    strings.data = <const uint8_t*>array.buffers[1 if strings.form == FIXED else 2]
    if strings.data == NULL:
        strings.data = <const uint8_t*>b""
        return strings.data_size == 0
    return strings.data_size >= 0


@cython.final
cdef class Chunk:
    def __len__(self):
        return self.column.length

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)


cdef Chunk opened(Chunk chunk, Column column):
    cdef const Array* array = &chunk.array
    cdef bint is_sound = array.length >= 0 and array.offset >= 0
    column.length = array.length
    if column.index_format and array.length:
        is_sound = is_sound and array.n_buffers == 2 and array.buffers[1] != NULL
        is_sound = is_sound and (column.is_numbers or array.dictionary != NULL)
        if is_sound:
            column.index_offset, column.index_validity = array.offset, validity_of(array)
            column.indices = array.buffers[1]
            array = array if column.is_numbers else array.dictionary
    if not (is_sound and open_strings(&column.strings, array)):
        raise ValueError("the Arrow column is malformed: it has a missing buffer or bad offsets")
    chunk.column = column
    return chunk


def array_chunks(schema_capsule, array_capsule, what):
    cdef Schema* schema = <Schema*>PyCapsule_GetPointer(schema_capsule, "arrow_schema")
    cdef Array* array = <Array*>PyCapsule_GetPointer(array_capsule, "arrow_array")
    if schema.release == NULL or array.release == NULL:
        raise ValueError("the Arrow array has been read already")
    cdef Chunk chunk = Chunk()
    chunk.array, array.release = array[0], NULL
    return [opened(chunk, column_for(schema, what))]


cdef int check(Stream* stream, int status) except -1:
    cdef const char* problem
    if status != 0:
        problem = stream.get_last_error(stream)
        raise OSError(status, "the stream failed" if problem == NULL else problem.decode(errors="replace"))
    return 0


def stream_chunks(capsule, what):
    cdef Stream* stream = <Stream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
    cdef Schema schema
    cdef Column column
    cdef Chunk chunk
    cdef int status
    if stream.release == NULL:
        raise ValueError("the Arrow stream has been read already")
    check(stream, stream.get_schema(stream, &schema))
    try:
        column = column_for(&schema, what)
    finally:
        schema.release(&schema)
    while True:
        chunk = Chunk()
        with nogil:
            status = stream.get_next(stream, &chunk.array)
        check(stream, status)
        if chunk.array.release == NULL:
            return
        yield opened(chunk, column)
