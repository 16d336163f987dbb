package partitioners;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.util.zip.CRC32;

/** The hashes that docs/placement.md names. Kafka's own murmur2 is not part of its public API. */
final class Hashes {
    private static final VarHandle WORDS = MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.LITTLE_ENDIAN);
    private static final int MASK = 0x7fffffff;
    private static final int MURMUR2_SEED = 0x9747b28c;
    private static final int MURMUR2_FACTOR = 0x5bd1e995;

    private Hashes() {}

    static int java(byte[] key) {
        return masked(murmur2(key));
    }

    static int masked(int hash) {
        return hash & MASK;
    }

    static int murmur2(byte[] key) {
        int hash = MURMUR2_SEED ^ key.length;
        int whole = key.length & ~3;
        for (int at = 0; at < whole; at += 4) {
            int word = (int) WORDS.get(key, at) * MURMUR2_FACTOR;
            hash = hash * MURMUR2_FACTOR ^ (word ^ word >>> 24) * MURMUR2_FACTOR;
        }
        if (whole < key.length) hash = (hash ^ tail(key)) * MURMUR2_FACTOR;
        hash = (hash ^ hash >>> 13) * MURMUR2_FACTOR;
        return hash ^ hash >>> 15;
    }

    /** murmur2 with two slips: it multiplies in doubles, and reads a partial last word twice. */
    static int kafkajsLegacy(byte[] key) {
        int hash = MURMUR2_SEED ^ key.length;
        for (int at = 0; at < key.length; at += 4) {
            int word = timesInDoubles(key.length - at >= 4 ? (int) WORDS.get(key, at) : tail(key));
            hash = timesInDoubles(hash) ^ timesInDoubles(word ^ word >>> 24);
        }
        if (key.length % 4 != 0) hash = timesInDoubles(hash ^ tail(key));
        hash = timesInDoubles(hash ^ hash >>> 13);
        return masked(hash ^ hash >>> 15);
    }

    static int murmur3(byte[] key) {
        int hash = 0;
        for (int at = 0; at < (key.length & ~3); at += 4) {
            hash = Integer.rotateLeft(hash ^ murmur3Word((int) WORDS.get(key, at)), 13) * 5 + 0xe6546b64;
        }
        hash ^= murmur3Word(tail(key)) ^ key.length;
        hash = (hash ^ hash >>> 16) * 0x85ebca6b;
        hash = (hash ^ hash >>> 13) * 0xc2b2ae35;
        return masked(hash ^ hash >>> 16);
    }

    static int crc32(byte[] key) {
        var checksum = new CRC32();
        checksum.update(key);
        return (int) checksum.getValue();
    }

    /** The absolute value of -2^31 is right when it is read as unsigned. */
    static int sarama(byte[] key) {
        return Math.abs(fnv1a(key));
    }

    static int saramaReference(byte[] key) {
        return masked(fnv1a(key));
    }

    static int javaHashcode(byte[] key) {
        return masked(Math.abs(new String(key, UTF_8).hashCode()));
    }

    /** Jump consistent hash (Lamping and Veach) of an unsigned number, giving what Guava's gives. */
    static int jump(int hash, int buckets) {
        long state = Integer.toUnsignedLong(hash);
        for (int bucket = 0; ; ) {
            state = state * 2862933555777941757L + 1;
            int draw = (int) (state >>> 33) + 1;
            // The largest draw overflows, as Guava's does, which ends the walk.
            double next = (bucket + 1.0) / (draw / 0x1p31);
            if (draw < 0 || next >= buckets) return bucket;
            bucket = (int) next;
        }
    }

    /** Chooses among partitions that are in rising order. */
    static int pick(byte[] bytes, int[] partitions) {
        return partitions[jump(murmur2(bytes), partitions.length)];
    }

    /** Returns the bytes after the last whole word, as a little-endian number. */
    private static int tail(byte[] key) {
        int tail = 0;
        int left = key.length & 3;
        if (left > 0) tail = key[key.length - left] & 0xff;
        if (left > 1) tail |= (key[key.length - left + 1] & 0xff) << 8;
        if (left > 2) tail |= (key[key.length - 1] & 0xff) << 16;
        return tail;
    }

    private static int timesInDoubles(int number) {
        return (int) (long) ((double) number * MURMUR2_FACTOR);
    }

    private static int murmur3Word(int word) {
        return Integer.rotateLeft(word * 0xcc9e2d51, 15) * 0x1b873593;
    }

    private static int fnv1a(byte[] key) {
        int hash = 0x811c9dc5;
        for (byte each : key) hash = (hash ^ each & 0xff) * 0x01000193;
        return hash;
    }
}
