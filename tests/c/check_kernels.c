/*
 * Runs every kernel on the Java fixture (standard input), with the last key ending at a page that cannot be read.
 * Java's answers judge murmur2 and the modulo. The scalar kernels, which the Python tests hold to real clients,
 * judge the rest.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels.h"

enum { MOST_ROWS = 4000, MOST_RUN = 150, COUNTS = 7, ROOM = 1 << 20 };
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

static long differences(const kp_kernels *kernels, const kp_keys *run, uint32_t partitions, const int32_t *java) {
    const kp_kernels *scalar = kp_scalar_kernels();
    uint32_t ours[MOST_RUN], theirs[MOST_RUN];
    int32_t found[MOST_RUN], jumped[MOST_RUN], buckets[MOST_RUN];
    size_t size = (size_t)run->count * sizeof *ours;
    long wrong = 0;
    for (int kind = KP_KAFKAJS; kind >= KP_MURMUR2; kind--) {
        kernels->hash((kp_hash_kind)kind, run, ours), scalar->hash((kp_hash_kind)kind, run, theirs);
        wrong += memcmp(ours, theirs, size) != 0;
    }
    kernels->modulo(ours, run->count, 0x7fffffffu, partitions, found);
    wrong += memcmp(found, java, size) != 0;
    for (int i = 0; i < run->count; i++)
        buckets[i] = (int32_t)counts[i % COUNTS];
    kernels->jump(ours, buckets, run->count, found), scalar->jump(ours, buckets, run->count, jumped);
    wrong += memcmp(found, jumped, size) != 0;
    kernels->cut(run, '-', ours), scalar->cut(run, '-', theirs);
    return wrong + (memcmp(ours, theirs, size) != 0);
}

static int check(const kp_kernels *kernels, int rows, uint8_t *end) {
    long cases = 0, wrong = 0;
    /* Every row is the last one once, and the run before it falls differently on the lanes each time. */
    for (int last = 1; last <= rows; last++) {
        int count = last % 2 ? 128 : MOST_RUN, column = last % COUNTS;
        int first = last > count ? last - count : 0;
        uint32_t size = starts[last] - starts[first], relative[MOST_RUN];
        memcpy(end - size, keys + starts[first], size);
        for (int row = first; row < last; row++)
            relative[row - first] = starts[row] - starts[first];
        kp_keys run = {end - size, size, relative, sizes + first, last - first};
        wrong += differences(kernels, &run, counts[column], expected[column] + first);
        cases += run.count;
    }
    printf("%s: %ld cases, %ld wrong runs\n", kernels->name, cases, wrong);
    return wrong > 0 || cases < 10000;
}

int main(void) {
    const kp_kernels *usable[KP_MOST_KERNELS];
    int rows = read_fixture(), count = kp_usable_kernels(usable), failed = 0;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *room = mmap(NULL, ROOM + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED || mprotect(room + ROOM, page, PROT_NONE) || count < 2) {
        puts("cannot check: no guard page, or no vector kernel");
        return 1;
    }
    for (int i = 0; i < count; i++)
        failed |= check(usable[i], rows, room + ROOM);
    return failed;
}
