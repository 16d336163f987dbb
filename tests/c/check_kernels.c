/* Runs every kernel on the Java fixture (standard input), with the last key ending at a page that cannot be read. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels.h"

enum { MOST_ROWS = 4000, COUNTS = 7, ROOM = 1 << 20 };
static uint32_t counts[COUNTS], starts[MOST_ROWS + 1], sizes[MOST_ROWS];
static int32_t expected[COUNTS][MOST_ROWS];
static uint8_t keys[ROOM];

static int read_fixture(void) {
    static char line[20000];
    int rows = -1;
    while (fgets(line, sizeof line, stdin)) {
        if (line[0] == '#')
            continue;
        char *rest = line, *fields[4 + COUNTS];
        for (int i = 0; i < 4 + COUNTS; i++)
            fields[i] = strsep(&rest, "\t");
        for (int i = 0; i < COUNTS; i++)
            *(rows < 0 ? (int32_t *)&counts[i] : &expected[i][rows]) = atoi(fields[4 + i]);
        if (rows >= 0) {
            sizes[rows] = (uint32_t)strlen(fields[2]) / 2;
            starts[rows + 1] = starts[rows] + sizes[rows];
            for (uint32_t i = 0; i < sizes[rows]; i++)
                sscanf(fields[2] + 2 * i, "%2hhx", &keys[starts[rows] + i]);
        }
        rows++;
    }
    return rows;
}

static int check(const char *name, kp_kernel kernel, int rows, uint8_t *end) {
    long cases = 0, wrong = 0;
    /* Every row is the last one once, and the run before it falls differently on the lanes each time. */
    for (int last = 1; last <= rows; last++) {
        int count = last % 2 ? 128 : 150, column = last % COUNTS;
        int first = last > count ? last - count : 0;
        uint32_t size = starts[last] - starts[first], relative[150];
        int32_t found[150];
        memcpy(end - size, keys + starts[first], size);
        for (int row = first; row < last; row++)
            relative[row - first] = starts[row] - starts[first];
        kernel((kp_keys){end - size, size, relative, sizes + first, last - first}, kp_divisor_for(counts[column]), found);
        for (int row = first; row < last; row++, cases++)
            wrong += found[row - first] != expected[column][row];
    }
    printf("%s: %ld cases, %ld wrong\n", name, cases, wrong);
    return wrong > 0 || cases < 10000;
}

int main(void) {
    int rows = read_fixture();
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *room = mmap(NULL, ROOM + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED || mprotect(room + ROOM, page, PROT_NONE) || kp_best_kernel() == kp_scalar_kernel) {
        puts("cannot check: no guard page, or no vector kernel");
        return 1;
    }
    return check("scalar", kp_scalar_kernel, rows, room + ROOM) | check(KP_VECTOR_NAME, kp_best_kernel(), rows, room + ROOM);
}
