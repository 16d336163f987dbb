package partitioners;

import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.config.ConfigException;

/** Sends chosen keys where they are pinned, and leaves every other record to the strategy that it wraps. */
final class Pins implements Strategy {
    private static final int MOST_PINS = 10_000;
    private static final int MOST_PARTITIONS_IN_ALL = 1_000_000;

    private final Strategy wrapped;
    private final Map<Name, int[]> pins;
    private final Field subkey;
    private final String limit;

    private Pins(Strategy wrapped, Map<Name, int[]> pins, Field subkey, String limit) {
        this.wrapped = wrapped;
        this.pins = pins;
        this.subkey = subkey;
        this.limit = limit;
    }

    /** Without pins it returns the strategy itself, which so loses no speed. */
    static Strategy around(Strategy wrapped, Options options) {
        Map<Name, int[]> pins = read(options.entries("pins"));
        Name split = pins.keySet().stream()
                .filter(name -> pins.get(name).length > 1)
                .findFirst()
                .orElse(null);
        if (split != null && !options.has("pins.subkey")) {
            throw new ConfigException("partitioner.pins gives " + split + " several partitions. Give it one, or split "
                    + "it by a field, as in partitioner.pins.subkey=json:user");
        }
        if (split == null && options.has("pins.subkey")) {
            throw new ConfigException("partitioner.pins.subkey is not used, because no pin has several partitions. "
                    + "Split a key, as in acme=0-3, or remove it");
        }
        if (pins.isEmpty()) return wrapped;
        String limit = options.has("partitions") ? "partitioner.partitions is " : "the topic has only ";
        return new Pins(wrapped, pins, split == null ? null : options.subkey("pins.subkey"), limit);
    }

    @Override
    public Rule over(int partitions, Keyless keyless) {
        Rule unpinned = wrapped.over(partitions, keyless);
        pins.forEach((name, pool) -> {
            int last = pool[pool.length - 1];
            if (last >= partitions) {
                throw new ConfigException("partitioner.pins puts " + name + " on partition " + last + ", but " + limit
                        + partitions + ", numbered from 0. Pin it lower, or raise the count");
            }
        });
        return (routed, record) -> {
            int[] pool = routed == null ? null : pins.get(new Name(routed));
            if (pool == null) return unpinned.place(routed, record);
            wrapped.checkNames(record);
            byte[] part = pool.length == 1 ? null : partOf(record);
            return part == null ? pool[0] : Hashes.pick(part, pool);
        };
    }

    @Override
    public Set<Name> namedKeys() {
        Set<Name> named = new HashSet<>(wrapped.namedKeys());
        named.addAll(pins.keySet());
        return named;
    }

    /** Keys are split while producers run, so a record that could be sent before must not fail after. */
    private byte[] partOf(Outgoing record) {
        try {
            return subkey.find(record);
        } catch (Field.Unreadable unreadable) {
            return null;
        }
    }

    private static Map<Name, int[]> read(List<Entry> entries) {
        if (entries.size() > MOST_PINS) {
            throw new ConfigException("partitioner.pins has " + entries.size() + " entries, and the limit is 10,000. "
                    + "Pin only the heaviest");
        }
        Map<Name, int[]> pins = new LinkedHashMap<>();
        int listed = 0;
        for (var named : Assignments.byName(entries).entrySet()) {
            Entry entry = named.getValue();
            if (entry.isStar())
                throw entry.error("is not a key. Pin each key by name, and write the key '*' as hex:2a");
            if (entry.value == null) throw entry.error("needs a partition, as in acme=3");
            int[] pool = entry.partitions(entry.value).stream().toArray();
            pins.put(named.getKey(), pool);
            listed += pool.length;
            if (listed > MOST_PARTITIONS_IN_ALL) {
                throw new ConfigException("partitioner.pins lists over 1,000,000 partitions in all");
            }
        }
        return pins;
    }
}
