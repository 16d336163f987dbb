package partitioners;

import org.apache.kafka.common.config.ConfigException;

/** Is "java" at {@code base} partitions, and moves keys only onto new ones when the topic grows. */
final class Stable implements Strategy {
    private final int base;

    Stable(Options options) {
        if (!options.has("base")) {
            throw new ConfigException(
                    "stable needs partitioner.base: the topic's partition count today. Keep it when the topic grows");
        }
        base = options.integer("base", 1, 0);
    }

    @Override
    public Rule over(int partitions, Keyless keyless) {
        if (partitions < base) {
            throw new ConfigException("partitioner.base is " + base + ", but the topic has only " + partitions
                    + " partitions. Set it to the count that the topic's keys were first placed over");
        }
        Keyless.Turns anywhere = keyless.anywhere();
        return (routed, record) -> {
            if (routed == null) return anywhere.take(record);
            int hash = Hashes.murmur2(routed);
            int jumped = Hashes.jump(hash, partitions);
            return jumped >= base ? jumped : Hashes.masked(hash) % base;
        };
    }
}
