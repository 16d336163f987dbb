package partitioners;

import java.util.function.ToIntFunction;

/** "java" and the other clients' strategies: a hash, read as unsigned, modulo the count. */
final class Modular implements Strategy {
    /** The keys that are not hashed. Under NONE, an absent key is hashed as an empty one. */
    enum Spread {
        NONE,
        ABSENT,
        ABSENT_OR_EMPTY
    }

    private static final byte[] EMPTY = {};

    private final ToIntFunction<byte[]> hash;
    private final Spread spread;

    Modular(ToIntFunction<byte[]> hash, Spread spread) {
        this.hash = hash;
        this.spread = spread;
    }

    @Override
    public Rule over(int partitions, Keyless keyless) {
        Keyless.Turns anywhere = keyless.anywhere();
        return (routed, record) -> {
            if (routed != null && routed.length > 0) return reduce(routed, partitions);
            boolean isSpread = routed == null ? spread != Spread.NONE : spread == Spread.ABSENT_OR_EMPTY;
            return isSpread ? anywhere.take(record) : reduce(EMPTY, partitions);
        };
    }

    private int reduce(byte[] key, int partitions) {
        return Integer.remainderUnsigned(hash.applyAsInt(key), partitions);
    }
}
