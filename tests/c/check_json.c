/*
 * Checks the JSON scanner against the cases that tests/support/json_texts.py writes. Each text has an
 * allocation of exactly its size, so that a sanitizer sees a read of even one byte beyond it.
 */
#include <stdio.h>
#include <stdlib.h>

#include "json.h"

#define MOST_STEPS 8

/* Reads an "x" and the hexadecimal digits after it. */
static uint8_t *from_hex(const char *field, ptrdiff_t *size) {
    const uint8_t *digits = (const uint8_t *)field + 1;
    *size = (ptrdiff_t)strlen(field + 1) / 2;
    uint8_t *bytes = malloc((size_t)*size);
    for (ptrdiff_t at = 0; at < *size; at++)
        bytes[at] = (uint8_t)(kp_hex_digits[digits[2 * at]] << 4 | (kp_hex_digits[digits[2 * at + 1]] & 15));
    return bytes;
}

static int is_expected(const char *expected, const uint8_t *found, ptrdiff_t found_size) {
    if (expected[0] != 'x')
        return !found && !strcmp(expected, "absent");
    ptrdiff_t size;
    uint8_t *bytes = from_hex(expected, &size);
    int is_same = found && size == found_size && !memcmp(bytes, found, (size_t)size);
    free(bytes);
    return is_same;
}

int main(void) {
    char *line = NULL;
    size_t capacity = 0;
    long cases = 0, answered = 0;
    uint8_t room[KP_JSON_ROOM];
    for (; getline(&line, &capacity, stdin) > 0; cases++) {
        kp_utf8_is_wide = 0;
        if (cases % 2)
            kp_choose_utf8_check();
        kp_json_step steps[MOST_STEPS];
        ptrdiff_t size, found_size, count = 0;
        const char *expected = strtok(line, " ");
        uint8_t *text = from_hex(strtok(NULL, " "), &size);
        for (const char *name; count < MOST_STEPS && (name = strtok(NULL, " \n")); count++) {
            steps[count].name = from_hex(name, &steps[count].size);
            steps[count].index = atol(strtok(NULL, " \n"));
        }
        const uint8_t *found;
        if (kp_json_find(text, size, steps, count, room, &found, &found_size)) {
            answered++;
            if (!is_expected(expected, found, found_size))
                return printf("line %ld should give %s\n", cases + 1, expected), 1;
        }
        free(text);
        while (count--)
            free((void *)steps[count].name);
    }
    free(line);
    printf("%ld texts, of which the scanner answered %ld\n", cases, answered);
    return answered <= cases / 10;
}
