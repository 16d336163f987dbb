package partitioners;

import java.nio.ByteBuffer;

/** Weighted rendezvous hashing. A slot's owner is worked out when a key first falls in it, so nothing stalls. */
final class Slots {
    private static final int BITS = 20;
    private static final int COUNT = 1 << BITS;
    private static final int ROUNDS = 3;
    private static final int SHUFFLE = 0x9e377;
    private static final long WAIT_UNIT = 1L << 44;
    private static final double[] WAIT_BY_RANK = waits();

    final double[] weights;
    private final int[] roundKeys;
    /** Each slot's partition plus one, or 0 until it is known. Threads that race write the same number. */
    private final char[] owners = new char[COUNT];

    Slots(double[] weights) {
        this.weights = weights;
        roundKeys = new int[ROUNDS * weights.length];
        for (int number = 0; number < roundKeys.length; number++) {
            roundKeys[number] =
                    Hashes.murmur2(ByteBuffer.allocate(4).putInt(number).array());
        }
    }

    int ownerOf(byte[] key) {
        int slot = Hashes.murmur2(key) >>> 32 - BITS;
        char owner = owners[slot];
        if (owner == 0) owners[slot] = owner = (char) (firstToReach(slot) + 1);
        return owner - 1;
    }

    private int firstToReach(int slot) {
        int first = -1;
        double earliest = Double.POSITIVE_INFINITY;
        for (int partition = 0; partition < weights.length; partition++) {
            int rank = rank(slot, partition);
            // No step of the wait is shorter than its first, which rules out most without a read of the table.
            if ((double) rank * (WAIT_UNIT / COUNT) / weights[partition] > earliest) continue;
            double time = WAIT_BY_RANK[rank] / weights[partition];
            if (time < earliest) {
                earliest = time;
                first = partition;
            }
        }
        return first;
    }

    private int rank(int slot, int partition) {
        int rank = slot;
        for (int round = 0; round < ROUNDS; round++) {
            rank = (rank ^ roundKeys[ROUNDS * partition + round]) * SHUFFLE & COUNT - 1;
            rank ^= rank >>> BITS / 2;
        }
        return rank;
    }

    private static double[] waits() {
        double[] waits = new double[COUNT];
        long waited = 0;
        for (int rank = 0; rank < COUNT; rank++) {
            waited += WAIT_UNIT / (COUNT - rank);
            waits[rank] = waited;
        }
        return waits;
    }
}
