from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t


cdef extern from "send/rdkafka.h" nogil:
    enum:
        QUEUE_FULL "KP_QUEUE_FULL"

    const char* FUNCTION_NAMES "KP_FUNCTION_NAMES"

    ctypedef struct RawMessage "kp_message":
        int err
        void* topic
        int32_t partition
        void* payload
        size_t len
        void* key
        size_t key_len
        int64_t offset

    ctypedef struct Api "kp_api":
        void* (*topic_new)(void* handle, const char* name, void* conf) noexcept
        void (*topic_destroy)(void* topic) noexcept
        void* (*headers_new)(size_t count) noexcept nogil
        int (*header_add)(void*, const char* name, ptrdiff_t, const void* value, ptrdiff_t) noexcept nogil
        void (*headers_destroy)(void* headers) noexcept
        void* (*queue_get_main)(void* handle) noexcept
        size_t (*queue_length)(void* queue) noexcept
        void (*queue_destroy)(void* queue) noexcept
        const char* (*err2str)(int error) noexcept
