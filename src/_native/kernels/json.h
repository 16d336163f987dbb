/*
 * Finds what a path leads to in JSON, in one pass that checks the whole text and builds nothing.
 * It never refuses a text. It declines whatever is malformed or rare, and settings/paths.py then decides.
 */
#ifndef KP_JSON_H
#define KP_JSON_H

#include "json_path.h"
#include "json_tokens.h"

#define KP_JSON_DEEPEST 64

typedef struct {
    const uint8_t *end, *found, *found_end;
    const kp_json_step *last_step;
    uint8_t *room;
    unsigned holds;
} kp_json_scan;

/* `step` is the one to take within the object or array, or NULL if that lies off the path. */
static const uint8_t *kp_json_skip_object(kp_json_scan *, const uint8_t *, const kp_json_step *step, int);
static const uint8_t *kp_json_skip_array(kp_json_scan *, const uint8_t *, const kp_json_step *step, int);

KP_ALWAYS_INLINE const uint8_t *kp_json_skip_value(kp_json_scan *scan, const uint8_t *at, const uint8_t *end,
                                                   const kp_json_step *step, int depth) {
    if (*at == '"')
        return kp_json_skip_string(at, end, &scan->holds);
    if (*at <= '9')
        return *at == '-' && at[1] == 'I' ? kp_json_skip_word(at, end, "-Infinity") : kp_json_skip_number(at);
    if (*at == '{' || *at == '[') {
        if (depth == KP_JSON_DEEPEST)
            return NULL;
        at = *at == '{' ? kp_json_skip_object(scan, at, step, depth + 1)
                        : kp_json_skip_array(scan, at, step, depth + 1);
        return at == end ? NULL : at; /* the last bracket is the root's */
    }
    return kp_json_skip_constant(at, end);
}

/* Skips the value that `step` has led to. Of two members with one name, only the later counts. */
static const uint8_t *kp_json_follow(kp_json_scan *scan, const uint8_t *at, const kp_json_step *step,
                                     int depth) {
    int is_last = step == scan->last_step;
    scan->found = is_last ? at : NULL;
    at = kp_json_skip_value(scan, at, scan->end, is_last ? NULL : step + 1, depth);
    if (is_last)
        scan->found_end = at;
    return at;
}

/* Skips a member's name, and says whether it is the step's. */
KP_ALWAYS_INLINE const uint8_t *kp_json_skip_name(kp_json_scan *scan, const uint8_t *at, const uint8_t *end,
                                                  const kp_json_step *step, int *is_step) {
    const uint8_t *name = at + 1;
    at = kp_json_skip_plain(name, end);
    ptrdiff_t size = at - name;
    if (*at != '"') {
        unsigned holds = 0;
        if (!(at = kp_json_skip_rest_of_string(at, end, &holds)))
            return NULL;
        scan->holds |= holds;
        size = --at - name;
        if (step && holds & KP_JSON_ESCAPED) {
            if ((size = kp_json_unescape(name, at, scan->room, KP_JSON_ROOM)) < 0)
                return NULL;
            name = scan->room;
        }
    }
    *is_step = step && size == step->size && name[0] == step->name[0] &&
               !memcmp(name, step->name, (size_t)size);
    return at + 1;
}

/* Returns the next token, where `mark` and any spaces come before it. */
KP_ALWAYS_INLINE const uint8_t *kp_json_skip_mark(const uint8_t *at, uint8_t mark) {
    if (*at != mark && *(at = kp_json_skip_space(at)) != mark)
        return NULL;
    return kp_json_skip_space(at + 1);
}

static const uint8_t *kp_json_skip_object(kp_json_scan *scan, const uint8_t *at, const kp_json_step *step,
                                          int depth) {
    const uint8_t *end = scan->end, *next = kp_json_skip_space(at + 1);
    if (*next == '}')
        return next + 1;
    do {
        int is_step;
        if (*next != '"' || !(at = kp_json_skip_name(scan, next, end, step, &is_step)) ||
            !(at = kp_json_skip_mark(at, ':')))
            return NULL;
        at = is_step ? kp_json_follow(scan, at, step, depth) : kp_json_skip_value(scan, at, end, NULL, depth);
        if (!at)
            return NULL;
    } while ((next = kp_json_skip_mark(at, ',')));
    at = kp_json_skip_space(at);
    return *at == '}' ? at + 1 : NULL;
}

static const uint8_t *kp_json_skip_array(kp_json_scan *scan, const uint8_t *at, const kp_json_step *step,
                                         int depth) {
    const uint8_t *end = scan->end, *next = kp_json_skip_space(at + 1);
    ptrdiff_t before = step ? step->index : KP_JSON_NO_INDEX;
    if (before == KP_JSON_HUGE_INDEX)
        return NULL;
    if (*next == ']')
        return next + 1;
    do {
        at = before-- ? kp_json_skip_value(scan, next, end, NULL, depth)
                      : kp_json_follow(scan, next, step, depth);
        if (!at)
            return NULL;
    } while ((next = kp_json_skip_mark(at, ',')));
    at = kp_json_skip_space(at);
    return *at == ']' ? at + 1 : NULL;
}

/*
 * Returns 0 if it declines. Otherwise `found` points into the text or into `room`, of KP_JSON_ROOM bytes,
 * or is NULL where the path leads to null or to nothing. There must be a step, and no name may be empty.
 */
static int kp_json_find(const uint8_t *text, ptrdiff_t size, const kp_json_step *steps, ptrdiff_t count,
                        uint8_t *room, const uint8_t **found, ptrdiff_t *found_size) {
    if (size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3))
        text += 3, size -= 3;
    while (size && kp_json_is_space(text[size - 1]))
        size--;
    if (!size || (text[size - 1] != '}' && text[size - 1] != ']'))
        return 0;
    kp_json_scan scan = {.end = text + size, .last_step = steps + count - 1, .room = room};
    const uint8_t *at = kp_json_skip_space(text);
    at = *at == '{'   ? kp_json_skip_object(&scan, at, steps, 1)
         : *at == '[' ? kp_json_skip_array(&scan, at, steps, 1)
                      : NULL;
    if (at != scan.end || (scan.holds & KP_JSON_BEYOND_ASCII && !kp_is_utf8(text, (size_t)size)))
        return 0;

    *found = NULL, *found_size = 0;
    if (!scan.found || *scan.found == 'n')
        return 1;
    if (*scan.found == '{' || *scan.found == '[')
        return 0;
    int quotes = *scan.found == '"';
    *found = scan.found + quotes, *found_size = scan.found_end - quotes - *found;
    if (scan.holds & KP_JSON_ESCAPED && memchr(*found, '\\', (size_t)*found_size)) {
        *found_size = kp_json_unescape(*found, *found + *found_size, room, KP_JSON_ROOM);
        *found = room;
    }
    return *found_size >= 0;
}

#endif
