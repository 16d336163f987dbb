/* The hashes, with one key in each lane. It is a part of vector.h. */
#include "bulk_memory.h"

/* Not a hash, but found the same way: a key's bytes that are not ASCII leave a bit in it. */
#define KP_HIGH_BITS ((kp_hash_kind)(KP_KAFKAJS + 1))

KP_OP kp_vec kp_times(kp_vec a, uint32_t factor) { return kp_mul(a, kp_splat(factor)); }
KP_OP kp_vec kp_fold(kp_vec a, int bits) { return kp_xor(a, kp_shr(a, bits)); }
KP_OP kp_vec kp_rotate(kp_vec a, int bits) { return kp_xor(kp_shl(a, kp_splat((uint32_t)bits)), kp_shr(a, 32 - bits)); }

KP_OP kp_vec kp_murmur3_words(kp_vec words) {
    return kp_times(kp_rotate(kp_times(words, KP_MURMUR3_C1), 15), KP_MURMUR3_C2);
}

#ifdef KP_LOOKUP_BITS
/* A CRC is linear, so a word's effect is the XOR of that of its parts. */
static uint32_t kp_crc_parts[32 / KP_LOOKUP_BITS + 1][1 << KP_LOOKUP_BITS];

KP_OP kp_vec kp_crc32_words(kp_vec words) {
    kp_vec crc = kp_lookup(kp_crc_parts[0], words);
    for (int part = 1; part * KP_LOOKUP_BITS < 32; part++)
        crc = kp_xor(crc, kp_lookup(kp_crc_parts[part], kp_shr(words, part * KP_LOOKUP_BITS)));
    return crc;
}
#endif

static void kp_prepare_hashes(void) {
    kp_crc32_prepare();
#ifdef KP_LOOKUP_BITS
    for (int part = 0; part * KP_LOOKUP_BITS < 32; part++)
        for (uint32_t bits = 0; bits < 1 << KP_LOOKUP_BITS; bits++)
            kp_crc_parts[part][bits] = kp_crc32_word(bits << part * KP_LOOKUP_BITS, 0);
#endif
}

/* For the hashes that go byte by byte. Java's is right only for ASCII. */
KP_OP kp_vec kp_mix_byte(kp_hash_kind kind, kp_vec h, kp_vec words, int byte) {
    kp_vec bytes = kp_and(kp_shr(words, 8 * byte), kp_splat(255));
    return kind == KP_FNV1A ? kp_times(kp_xor(h, bytes), KP_FNV1A_PRIME) : kp_add(kp_times(h, 31), bytes);
}

KP_OP kp_vec kp_times_m(kp_hash_kind kind, kp_vec a) {
    return kind == KP_KAFKAJS ? kp_times_rounded(a, KP_MURMUR2_M) : kp_times(a, KP_MURMUR2_M);
}

KP_OP kp_vec kp_begin(kp_hash_kind kind, kp_vec sizes) {
    if (kind == KP_MURMUR2 || kind == KP_KAFKAJS)
        return kp_xor(kp_splat(KP_MURMUR2_SEED), sizes);
    return kp_splat(kind == KP_FNV1A ? KP_FNV1A_SEED : kind == KP_CRC32 ? UINT32_MAX : 0);
}

KP_OP kp_vec kp_mix(kp_hash_kind kind, kp_vec h, kp_vec words) {
    if (kind == KP_MURMUR2 || kind == KP_KAFKAJS)
        return kp_xor(kp_times_m(kind, h), kp_times_m(kind, kp_fold(kp_times_m(kind, words), 24)));
    if (kind == KP_MURMUR3)
        return kp_add(kp_times(kp_rotate(kp_xor(h, kp_murmur3_words(words)), 13), 5), kp_splat(KP_MURMUR3_STEP));
    if (kind == KP_HIGH_BITS)
        return kp_select(kp_equal(h, kp_splat(0)), kp_and(words, kp_splat(0x80808080u)), h);
#ifdef KP_LOOKUP_BITS
    if (kind == KP_CRC32)
        return kp_crc32_words(kp_xor(h, words));
#endif
    for (int byte = 0; byte < 4; byte++)
        h = kp_mix_byte(kind, h, words, byte);
    return h;
}

/* `tail` begins with the key's last 0 to 3 bytes. */
KP_OP kp_vec kp_end(kp_hash_kind kind, kp_vec h, kp_vec tail, kp_vec sizes) {
    kp_vec tail_size = kp_and(sizes, kp_splat(3)), tail_bits = kp_shl(tail_size, kp_splat(3));
    tail = kp_and(tail, kp_add(kp_shl(kp_splat(1), tail_bits), kp_splat(UINT32_MAX)));
    if (kind == KP_MURMUR2 || kind == KP_KAFKAJS) {
        kp_vec last = kp_xor(kind == KP_KAFKAJS ? kp_mix(kind, h, tail) : h, tail);
        h = kp_select(kp_equal(tail_size, kp_splat(0)), h, kp_times_m(kind, last));
        return kp_fold(kp_times_m(kind, kp_fold(h, 13)), 15);
    }
    if (kind == KP_MURMUR3) {
        h = kp_xor(kp_xor(h, kp_murmur3_words(tail)), sizes);
        return kp_fold(kp_times(kp_fold(kp_times(kp_fold(h, 16), KP_MURMUR3_END1), 13), KP_MURMUR3_END2), 16);
    }
    if (kind == KP_HIGH_BITS)
        return kp_mix(kind, h, tail);
#ifdef KP_LOOKUP_BITS
    if (kind == KP_CRC32) {
        kp_vec spare_bits = kp_add(kp_xor(tail_bits, kp_splat(24)), kp_splat(8));
        h = kp_xor(kp_shr_each(h, tail_bits), kp_crc32_words(kp_shl(kp_xor(h, tail), spare_bits)));
        return kp_xor(h, kp_splat(UINT32_MAX));
    }
#endif
    for (int byte = 0; byte < 3; byte++)
        h = kp_select(kp_greater(tail_size, kp_splat((uint32_t)byte)), kp_mix_byte(kind, h, tail, byte), h);
    return h;
}

/* One key in each lane. All lanes run for the longest key; a lane that is done keeps its hash. */
KP_OP kp_vec kp_hash_lanes(kp_hash_kind kind, const uint8_t *data, const uint32_t *starts, kp_vec sizes,
                           uint32_t shortest, uint32_t longest, size_t ahead) {
    kp_vec h = kp_begin(kind, sizes), whole_words = kp_shr(sizes, 2), tail = kp_splat(0);
    for (uint32_t at = 0; at < longest;) {
        kp_vec words[4];
        kp_load_words(data + at, starts, words);
        for (uint32_t line = 0; line < KP_LANES / 4; line++)
            kp_prefetch_after(data + starts[0], ahead + (size_t)at * KP_LANES + 64 * line);
        for (int i = 0; i < 4 && at < longest; i++, at += 4) {
            kp_vec mixed = kp_mix(kind, h, words[i]);
            if (at + 4 <= shortest) {
                h = mixed;
            } else {
                kp_vec position = kp_splat(at / 4);
                h = kp_select(kp_greater(whole_words, position), mixed, h);
                tail = kp_select(kp_equal(whole_words, position), words[i], tail);
            }
        }
    }
    return kp_end(kind, h, tail, sizes);
}

KP_OP void kp_hash_run(kp_hash_kind kind, const kp_keys *keys, int first, int end, uint32_t *hashes) {
    uint32_t shortest = UINT32_MAX, longest = 0, last_start = 0, total = 0;
    for (int i = first; i < end; i++) {
        shortest = keys->sizes[i] < shortest ? keys->sizes[i] : shortest;
        longest = keys->sizes[i] > longest ? keys->sizes[i] : longest;
        last_start = keys->starts[i] > last_start ? keys->starts[i] : last_start;
        total += keys->sizes[i];
    }
    /* Lanes read past their own key, which the buffer's last keys cannot afford. */
    int fits = (uint64_t)last_start + longest + 15 <= keys->data_size;
    int is_lopsided = longest > 64 + 3 * (total / KP_RUN);
    if (!fits || is_lopsided || end - first < KP_LANES) {
        kp_hash_rows(kind, keys, first, end, hashes);
        return;
    }
    size_t ahead = kp_ahead(keys);
    for (int i = first; i < end; i += KP_LANES) {
        int at = i + KP_LANES <= end ? i : end - KP_LANES;
        kp_vec sizes = kp_load(keys->sizes + at);
        const uint32_t *starts = keys->starts + at;
        kp_store(hashes + at, kp_hash_lanes(kind, keys->data, starts, sizes, shortest, longest, ahead));
        if (kind == KP_HASHCODE) {
            uint32_t high[KP_LANES];
            kp_store(high, kp_hash_lanes(KP_HIGH_BITS, keys->data, starts, sizes, shortest, longest, ahead));
            for (int lane = 0; lane < KP_LANES; lane++)
                if (high[lane])
                    kp_hash_rows(kind, keys, at + lane, at + lane + 1, hashes);
        }
    }
}

KP_TARGET static void kp_hash(kp_hash_kind kind, const kp_keys *keys, uint32_t *hashes) {
    for (int first = 0; first < keys->count; first += KP_RUN) {
        int end = first + KP_RUN < keys->count ? first + KP_RUN : keys->count;
        /* Each call is compiled for its own hash. */
        if (kind == KP_MURMUR2)
            kp_hash_run(KP_MURMUR2, keys, first, end, hashes);
        else if (kind == KP_MURMUR3)
            kp_hash_run(KP_MURMUR3, keys, first, end, hashes);
        else if (kind == KP_FNV1A)
            kp_hash_run(KP_FNV1A, keys, first, end, hashes);
        else if (kind == KP_HASHCODE)
            kp_hash_run(KP_HASHCODE, keys, first, end, hashes);
        else if (kind == KP_KAFKAJS)
            kp_hash_run(KP_KAFKAJS, keys, first, end, hashes);
#ifdef KP_LOOKUP_BITS
        else if (kind == KP_CRC32)
            kp_hash_run(KP_CRC32, keys, first, end, hashes);
#endif
        else
            kp_hash_rows(kind, keys, first, end, hashes);
    }
}
