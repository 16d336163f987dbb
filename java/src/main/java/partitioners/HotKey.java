package partitioners;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.config.ConfigException;

/** Gives each listed key partitions of its own, or splits it among shared ones. Other keys stay as in "java". */
final class HotKey implements Strategy {
    private static final int MOST_LISTED_PARTITIONS = 2_000_000;

    private final Map<Name, Entry> entries;
    /** An empty set stands for all partitions. */
    private final Map<Name, BitSet> listed = new HashMap<>();
    private final boolean isolates;
    /** Null if no key is split. */
    private final Field subkey;

    HotKey(Options options) {
        String mode = mode(options.get("hot.mode", null));
        isolates = mode.equals("isolate");
        entries = Assignments.byName(options.entries("hot.keys"));
        if (entries.containsKey(Name.STAR))
            throw entries.get(Name.STAR).error("is not a key. List each hot key by name");
        if (entries.isEmpty()) {
            throw new ConfigException("hot.mode=" + mode + " needs partitioner.hot.keys, such as 'acme=0; globex=1'");
        }
        List<Map.Entry<BitSet, Entry>> claims = new ArrayList<>();
        entries.forEach((name, entry) -> {
            BitSet own = entry.value == null ? new BitSet() : entry.partitions(entry.value);
            if (isolates && own.isEmpty()) {
                throw entry.error("needs its partitions under hot.mode=isolate, as in acme=0 or acme=0-3");
            }
            if (isolates && own.cardinality() > 1 && !options.has("hot.subkey")) {
                throw entry.error("has several partitions. Give it exactly one partition, or split it by a field, "
                        + "as in partitioner.hot.subkey=json:user");
            }
            listed.put(name, own);
            claims.add(Map.entry(own, entry));
        });
        if (isolates) Assignments.refuseOverlaps(claims, "Each key needs partitions of its own");
        if (new HashSet<>(listed.values())
                        .stream().mapToLong(BitSet::cardinality).sum()
                > MOST_LISTED_PARTITIONS) {
            throw new ConfigException("partitioner.hot.keys lists over 2,000,000 partitions in all");
        }
        boolean splits = !isolates || listed.values().stream().anyMatch(own -> own.cardinality() > 1);
        if (splits != options.has("hot.subkey")) {
            throw new ConfigException(
                    isolates
                            ? "partitioner.hot.subkey is not used by hot.mode=isolate, because no key has "
                                    + "several partitions. Split a key, as in acme=0-3, or remove it"
                            : "hot.mode=subkey needs partitioner.hot.subkey: a field such as json:user");
        }
        subkey = splits ? options.subkey("hot.subkey") : null;
    }

    @Override
    public Rule over(int partitions, Keyless keyless) {
        Assignments.checkSize("hot_key", partitions);
        entries.forEach((name, entry) -> entry.checkWithin(listed.get(name), partitions));
        return isolates ? isolating(partitions, keyless) : splitting(partitions, keyless);
    }

    @Override
    public Set<Name> namedKeys() {
        return entries.keySet();
    }

    private Rule isolating(int partitions, Keyless keyless) {
        BitSet free = Assignments.all(partitions);
        Map<Name, Keyless.Turns> reserved = new HashMap<>();
        listed.forEach((name, own) -> reserved.put(name, keyless.among(own)));
        listed.values().forEach(free::andNot);
        if (free.isEmpty()) {
            throw new ConfigException(
                    "partitioner.hot.keys leaves none of the topic's " + partitions + " partitions to other keys");
        }
        Keyless.Turns unreserved = keyless.among(free);
        return (routed, record) -> {
            if (routed == null) return unreserved.take(record);
            Keyless.Turns own = reserved.get(new Name(routed));
            if (own != null) return own.members.length == 1 ? own.members[0] : split(own, record);
            int home = Hashes.java(routed) % partitions;
            return free.get(home) ? home : Hashes.pick(routed, unreserved.members);
        };
    }

    private Rule splitting(int partitions, Keyless keyless) {
        Keyless.Turns anywhere = keyless.anywhere();
        Map<BitSet, Keyless.Turns> shared = new HashMap<>();
        Map<Name, Keyless.Turns> pools = new HashMap<>();
        listed.forEach(
                (name, own) -> pools.put(name, own.isEmpty() ? anywhere : shared.computeIfAbsent(own, keyless::among)));
        return (routed, record) -> {
            if (routed == null) return anywhere.take(record);
            Keyless.Turns pool = pools.get(new Name(routed));
            return pool == null ? Hashes.java(routed) % partitions : split(pool, record);
        };
    }

    private int split(Keyless.Turns pool, Outgoing record) {
        byte[] part = subkey.require(record);
        return part == null ? pool.take(record) : Hashes.pick(part, pool.members);
    }

    private static String mode(Object given) {
        String mode = Values.word(given);
        if (mode.equals("isolate") || mode.equals("subkey")) return mode;
        String problem = given == null ? " is required" : " cannot be " + Values.quote(given);
        if (mode.equals("spread")) problem = "=spread fixes no key's partition, so Java does not serve it";
        throw new ConfigException("partitioner.hot.mode" + problem + ". 'isolate' gives each listed key partitions of "
                + "its own; 'subkey' spreads listed keys by a field, and keeps their order only within that field");
    }
}
