/* What a caller of json.h has to supply. */
#ifndef KP_JSON_PATH_H
#define KP_JSON_PATH_H

#include <stddef.h>
#include <stdint.h>

#define KP_JSON_ROOM 512 /* for a name or a result that has escapes */
#define KP_JSON_NO_INDEX (-1)
#define KP_JSON_HUGE_INDEX (-2)

/* A member's name, and the position in an array that it also spells. */
typedef struct {
    const uint8_t *name;
    ptrdiff_t size, index;
} kp_json_step;

#endif
