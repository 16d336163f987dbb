/* The structures of Apache Arrow's C data and stream interfaces, whose layout its specification fixes. */
#ifndef KP_ARROW_H
#define KP_ARROW_H

#include <stdint.h>

typedef struct kp_schema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct kp_schema **children, *dictionary;
    void (*release)(struct kp_schema *);
    void *private_data;
} kp_schema;

typedef struct kp_array {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct kp_array **children, *dictionary;
    void (*release)(struct kp_array *);
    void *private_data;
} kp_array;

typedef struct kp_stream {
    int (*get_schema)(struct kp_stream *, kp_schema *);
    int (*get_next)(struct kp_stream *, kp_array *);
    const char *(*get_last_error)(struct kp_stream *);
    void (*release)(struct kp_stream *);
    void *private_data;
} kp_stream;

#endif
